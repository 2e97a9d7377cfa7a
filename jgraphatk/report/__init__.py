"""From a result folder to one HTML page, with its tables and figures as files for a paper.

Nothing here imports JAX.
"""

from jgraphatk.report.audits import rauc
from jgraphatk.report.intervals import compare
from jgraphatk.report.page import write_report

__all__ = ["compare", "rauc", "write_report"]
