"""One compiled training loop, and the link and node objectives that run in it."""

from jgraphatk.training.links import LinkPredictor, fit_links
from jgraphatk.training.nodes import Classifier, fit_nodes

__all__ = ["Classifier", "LinkPredictor", "fit_links", "fit_nodes"]
