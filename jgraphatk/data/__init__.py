"""Named data sets, file readers and writers, and the built-in generated graph."""

from jgraphatk.data.loading import load
from jgraphatk.data.summary import summarize
from jgraphatk.data.synthetic import synthetic

__all__ = ["load", "summarize", "synthetic"]
