"""Named data sets, file readers and writers, and the built-in generated graph."""

from jgraphatk.data.loading import load
from jgraphatk.data.named.synthetic import synthetic
from jgraphatk.data.saving import save_graph
from jgraphatk.data.summary import summarize

__all__ = ["load", "save_graph", "summarize", "synthetic"]
