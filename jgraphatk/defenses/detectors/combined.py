"""The table of detectors, and the default that combines them."""

from collections.abc import Callable, Iterable, Mapping
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jgraphatk.defenses.detectors.bridge import bridge_motif
from jgraphatk.defenses.detectors.reconstruction import reconstruction_error
from jgraphatk.defenses.detectors.statistics import (
    NodeScores,
    degree,
    feature_count,
    feature_rarity,
    odd_homophily,
)
from jgraphatk.graph import Graph

_TAIL = 0.9  # The quantile that sets the scale. Up to a tenth of the nodes can be fake and not reach it.
_LEAST_SPREAD = 0.01  # Where nearly all scores are equal, rounding errors must not stand out.


class Detector(NamedTuple):
    """A detector, its weight in the default, and what a high score means."""

    score: Callable[[Graph], NodeScores]
    weight: float
    reason: str


DETECTORS = {
    "feature_count": Detector(feature_count, 1.0, "unusually many non-zero features"),
    "feature_rarity": Detector(feature_rarity, 1.0, "features that few other nodes have"),
    "degree": Detector(degree, 0.25, "unusually many edges"),
    "homophily": Detector(odd_homophily, 0.7, "too like or too unlike its neighbours"),
    "bridge": Detector(bridge_motif, 1.5, "joins neighbours that are otherwise far apart"),
    "reconstruction": Detector(reconstruction_error, 0.5, "features that fit no common pattern"),
}


def standardize(scores: NodeScores) -> NodeScores:
    """(score − median) / spread, and 0 for NaN. On normal data the spread is the standard deviation."""
    judged = scores[~np.isnan(scores)]
    if not len(judged):
        return np.zeros(len(scores))
    median, tail = np.quantile(judged, [0.5, _TAIL])
    spread = max((tail - median) / NormalDist().inv_cdf(_TAIL), _LEAST_SPREAD)
    return np.nan_to_num((scores - median) / spread)


def standard_scores(graph: Graph, names: Iterable[str] = DETECTORS) -> dict[str, NodeScores]:
    """The standardised scores of the named detectors, or of all."""
    return {name: standardize(DETECTORS[name].score(graph)) for name in names}


def evidence(scores: Mapping[str, NodeScores]) -> Float[np.ndarray, "detectors n"]:
    """w_k max(z_k, 0), with a row per detector: looking ordinary in one way excuses nothing else."""
    return np.stack([DETECTORS[name].weight * z.clip(0) for name, z in scores.items()])


def combine(scores: Mapping[str, NodeScores]) -> NodeScores:
    """√Σ_k (w_k max(z_k, 0))² of standardised scores: one strong sign suffices, and weak ones add up."""
    return np.linalg.norm(evidence(scores), axis=0)


def suspicion(graph: Graph) -> NodeScores:
    """The default detector: all the others combined, roughly in standard deviations."""
    return combine(standard_scores(graph))
