"""Grids of trials, the folder that keeps their results, and the ways to run them.

Nothing here imports JAX until a trial has to run, so repeating a finished sweep is quick.
"""

from jgraphatk.sweeps.grids import grid
from jgraphatk.sweeps.run import Progress, sweep
from jgraphatk.sweeps.store import read_observations, read_results
from jgraphatk.sweeps.summary import format_mean_std, label_columns, shared_settings, summarize

__all__ = [
    "Progress",
    "format_mean_std",
    "grid",
    "label_columns",
    "read_observations",
    "read_results",
    "shared_settings",
    "summarize",
    "sweep",
]
