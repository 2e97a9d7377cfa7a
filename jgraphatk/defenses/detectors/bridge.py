"""The bridge motif: a node whose neighbours would be far apart without it."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float, Int

from jgraphatk.defenses.detectors.reconstruction import linear_codes
from jgraphatk.defenses.detectors.statistics import NodeScores
from jgraphatk.defenses.similarity import column_rarity, quotient, unit_rows
from jgraphatk.graph import Graph

_HOPS = 2
_EDGES_AT_ONCE = 8192

Vectors = Float[np.ndarray, "rows width"]


def bridge_motif(graph: Graph) -> NodeScores:
    """1 − the mean cosine between the surroundings of a node's neighbours, taken over pairs of them.

    The surroundings of u as seen from t are m(u→t) = unit(z_u + Σ_{w∈N(u)∖t} m(w→u)), two hops deep, where z
    is a short code of the features. No walk steps back to t, so a bridge cannot bring its own ends
    together. The mean over d(d − 1) pairs is (‖Σ_u m(u→t)‖² − Σ_u ‖m(u→t)‖²) / d(d − 1), so hubs cost no more
    per edge than other nodes.
    """
    codes = linear_codes(unit_rows(graph.features @ sp.diags_array(column_rarity(graph.features))))
    levels = [_unit(codes - codes.mean(0))]
    for _ in range(_HOPS):
        levels.append(levels[0] + _received(graph, levels))
    degrees = graph.degrees
    agreement = quotient(np.square(_received(graph, levels)).sum(1) - degrees, degrees * (degrees - 1))
    return np.where(degrees > 1, 1 - agreement, np.nan)


def _received(graph: Graph, levels: Sequence[Vectors]) -> Vectors:
    """Σ_u m(u→t) for each t. Messages are rebuilt from the nodes' sums, so none is stored per edge."""
    receivers, senders = graph.adjacency.nonzero()
    totals = np.zeros_like(levels[0])
    for start in range(0, len(senders), _EDGES_AT_ONCE):
        part = slice(start, start + _EDGES_AT_ONCE)
        nodes, firsts = np.unique(receivers[part], return_index=True)
        totals[nodes] += np.add.reduceat(_messages(levels, senders[part], receivers[part]), firsts)
    return totals


def _messages(
    levels: Sequence[Vectors], senders: Int[np.ndarray, "rows"], receivers: Int[np.ndarray, "rows"]
) -> Vectors:
    *earlier, sums = levels
    return _unit(sums[senders] - _messages(earlier, receivers, senders)) if earlier else sums[senders]


def _unit(vectors: Vectors) -> Vectors:
    return quotient(vectors, np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None])
