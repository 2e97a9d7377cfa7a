"""From a result folder to one HTML page, with its tables and figures as files for a paper.

Nothing here imports JAX.
"""

from jgraphatk.report.page import write_report

__all__ = ["write_report"]
