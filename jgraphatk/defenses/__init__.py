"""Purifiers and detectors, one file per method, and the defended pipeline."""

from jgraphatk.defenses.defense import Defense, chain
from jgraphatk.defenses.detectors import suspicion
from jgraphatk.defenses.noise import noise
from jgraphatk.defenses.outliers import od
from jgraphatk.defenses.pipeline import Pipeline, fit_pipeline
from jgraphatk.defenses.pruning import jaccard, prune, prune_ld
from jgraphatk.defenses.purifier import Purifier, reweighted
from jgraphatk.defenses.purify import purify
from jgraphatk.defenses.rdlf import rdlf
from jgraphatk.defenses.rigbd import rigbd
from jgraphatk.defenses.robust import robust
from jgraphatk.defenses.screen import screen
from jgraphatk.defenses.suspects import rank_suspects

__all__ = [
    "Defense",
    "Pipeline",
    "Purifier",
    "chain",
    "fit_pipeline",
    "jaccard",
    "noise",
    "od",
    "prune",
    "prune_ld",
    "purify",
    "rank_suspects",
    "rdlf",
    "reweighted",
    "rigbd",
    "robust",
    "screen",
    "suspicion",
]
