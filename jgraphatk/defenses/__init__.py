"""Purifiers and detectors, one file per method, and the defended pipeline."""

from jgraphatk.defenses.defense import Defense, chain
from jgraphatk.defenses.detectors import suspicion
from jgraphatk.defenses.pipeline import Pipeline, fit_pipeline
from jgraphatk.defenses.pruning import jaccard, prune
from jgraphatk.defenses.purifier import Purifier, reweighted
from jgraphatk.defenses.suspects import rank_suspects

__all__ = [
    "Defense",
    "Pipeline",
    "Purifier",
    "chain",
    "fit_pipeline",
    "jaccard",
    "prune",
    "rank_suspects",
    "reweighted",
    "suspicion",
]
