"""Building the feature rows of new nodes without making them dense."""

import numpy as np
import scipy.sparse as sp
from jaxtyping import Array, Float, Int

from jgraphatk.graph import Graph


def rarest_columns(graph: Graph, count: int) -> Int[np.ndarray, "count"]:
    """The columns that the fewest nodes use, rarest first; ties go to the lower index."""
    uses = np.bincount(graph.features.indices, minlength=graph.num_features)
    return np.argsort(uses, kind="stable")[:count]


def feature_rows(
    graph: Graph, columns: Int[np.ndarray, "*nodes slots"], values: Float[np.ndarray, "*nodes slots"]
) -> sp.csr_array:
    """A row of the graph's width per node, with those values in those columns. Zeros are left out."""
    offsets = np.arange(0, columns.size + 1, columns.shape[-1])
    shape = (len(offsets) - 1, graph.num_features)
    rows = sp.csr_array((values.ravel(), columns.ravel(), offsets), shape, np.float32, copy=True)
    rows.eliminate_zeros()
    return rows


def within_range(graph: Graph, rows: Float[Array | np.ndarray, "nodes d"] | sp.csr_array) -> sp.csr_array:
    """The rows clipped to the graph's range. If that excludes 0, absent features take its nearer end."""
    low, high = graph.feature_range
    matrix = sp.csr_array(rows if sp.issparse(rows) else np.asarray(rows), dtype=np.float32, copy=True)
    if not low <= 0 <= high:
        return sp.csr_array(matrix.toarray().clip(low, high))
    matrix.data = matrix.data.clip(low, high)
    return matrix


def largest_entries(
    matrix: sp.csr_array, priorities: Float[np.ndarray, "entries"], counts: Int[np.ndarray, "rows"]
) -> sp.csr_array:
    """Of each row's stored entries, the `counts` of highest priority, or all if it has fewer."""
    rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    ranks = np.arange(matrix.nnz) - matrix.indptr[rows]
    kept = np.lexsort((-priorities, rows))[ranks < counts[rows]]
    return sp.csr_array((matrix.data[kept], (rows[kept], matrix.indices[kept])), matrix.shape)
