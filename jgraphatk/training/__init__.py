"""Trainers, the one loop that drives them, and the link and node objectives."""

from jgraphatk.training.link_pairs import link_data
from jgraphatk.training.links import LinkObjective, LinkPredictor, fit_links
from jgraphatk.training.loop import fit
from jgraphatk.training.nodes import Classifier, NodeObjective, fit_nodes, node_data
from jgraphatk.training.trained import load_trained
from jgraphatk.training.trainer import Trainer

__all__ = [
    "Classifier",
    "LinkObjective",
    "LinkPredictor",
    "NodeObjective",
    "Trainer",
    "fit",
    "fit_links",
    "fit_nodes",
    "link_data",
    "load_trained",
    "node_data",
]
