"""Detectors: pure functions from a graph to a score per node, where higher is more suspect.

They take any graph, read no label, and work under `jit` and `vmap`.
A score is NaN where a detector has nothing to judge.
"""

from jgraphatk.defenses.detectors.bridge import bridge_motif
from jgraphatk.defenses.detectors.combined import DETECTORS, combine, standard_scores, suspicion
from jgraphatk.defenses.detectors.influence import influence
from jgraphatk.defenses.detectors.statistics import (
    degree,
    feature_count,
    feature_rarity,
    odd_homophily,
    reconstruction_error,
)

__all__ = [
    "DETECTORS",
    "bridge_motif",
    "combine",
    "degree",
    "feature_count",
    "feature_rarity",
    "influence",
    "odd_homophily",
    "reconstruction_error",
    "standard_scores",
    "suspicion",
]
