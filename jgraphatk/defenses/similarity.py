"""Arithmetic on sparse feature rows: their lengths, their rarity, and how alike linked nodes are."""

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float

from jgraphatk.graph import Graph
from jgraphatk.graph.pairs import Pairs

_ENTRIES_AT_ONCE = 2**21


def quotient(numerator: np.ndarray | float, denominator: np.ndarray) -> np.ndarray:
    """numerator / denominator, and 0 where the denominator is 0."""
    return numerator / np.where(denominator == 0, np.inf, denominator)


def column_rarity(matrix: sp.csr_array) -> Float[np.ndarray, "d"]:
    """log(1 + n / n_l) for each column l, which has n_l non-zeros."""
    holders = np.bincount(matrix.indices, minlength=matrix.shape[1])
    return np.log1p(quotient(matrix.shape[0], holders), dtype=np.float32)


def row_lengths(matrix: sp.csr_array) -> Float[np.ndarray, "n"]:
    """‖x‖ of each row, in double precision so that no square overflows."""
    return np.sqrt(matrix.power(2, dtype=np.float64).sum(1))


def unit_rows(matrix: sp.csr_array) -> sp.csr_array:
    """Each row scaled to length 1. Empty rows stay empty."""
    values = quotient(matrix.data, np.repeat(row_lengths(matrix), np.diff(matrix.indptr)))
    return sp.csr_array((values.astype(np.float32), matrix.indices, matrix.indptr), matrix.shape)


def edge_cosines(graph: Graph) -> Float[np.ndarray, "edges"]:
    """cos(x_u, x_v) for each edge, and 0 where either end has no features."""
    return _row_dots(unit_rows(graph.features), graph.edges)


def edge_jaccards(graph: Graph) -> Float[np.ndarray, "edges"]:
    """|x_u ∩ x_v| / |x_u ∪ x_v| over the non-zero features, and 0 where the union is empty."""
    shared = _row_dots(abs(graph.features.sign()), graph.edges)
    return quotient(shared, graph.feature_counts[graph.edges].sum(1) - shared)


def _row_dots(matrix: sp.csr_array, pairs: Pairs) -> Float[np.ndarray, "pairs"]:
    gathered = np.cumsum(np.diff(matrix.indptr)[pairs].sum(1))
    parts = np.split(pairs, np.flatnonzero(np.diff(gathered // _ENTRIES_AT_ONCE)) + 1)
    return np.concatenate([(matrix[part[:, 0]] * matrix[part[:, 1]]).sum(1) for part in parts])
