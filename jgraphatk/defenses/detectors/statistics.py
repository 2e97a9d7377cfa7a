"""Detectors that each read one statistic of a node."""

import numpy as np
from jaxtyping import Float

from jgraphatk.defenses.similarity import column_rarity, quotient
from jgraphatk.graph import Graph

NodeScores = Float[np.ndarray, "n"]


def feature_count(graph: Graph) -> NodeScores:
    """√(the number of non-zero features). The root shortens the long tail of real counts."""
    return np.sqrt(graph.feature_counts)


def feature_rarity(graph: Graph) -> NodeScores:
    """The mean of log(1 + n / n_l) over a node's non-zero features l, each held by n_l nodes."""
    counts = graph.feature_counts
    totals = graph.features.astype(bool) @ column_rarity(graph.features)
    return np.where(counts > 0, quotient(totals, counts), np.nan)


def degree(graph: Graph) -> NodeScores:
    """log(1 + degree)."""
    return np.log1p(graph.degrees)


def odd_homophily(graph: Graph) -> NodeScores:
    """|h − median h|: an injected node may be unlike its neighbours, or copied from them."""
    judged = (graph.degrees > 0) & (graph.feature_counts > 0)
    homophily = np.where(judged, graph.homophily, np.nan)
    return np.abs(homophily - np.nanmedian(homophily)) if judged.any() else homophily
