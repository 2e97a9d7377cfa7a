"""Triggers are built a few pairs at a time, so that only those few ever have dense feature rows."""

from collections.abc import Callable

import jax
import numpy as np
import scipy.sparse as sp
from jaxtyping import Float, Int, PyTree

from jgraphatk.graph import Graph


def in_chunks(work: Callable[[Int[np.ndarray, "size"]], PyTree], count: int, size: int) -> PyTree:
    """work(rows) for the rows 0 to `count` − 1, joined on the host. Every call gets exactly `size` rows."""
    chunks = np.resize(np.arange(count), (-(-count // size), size))
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *map(work, chunks))


def feature_rows(
    graph: Graph, columns: Int[np.ndarray, "*nodes slots"], values: Float[np.ndarray, "*nodes slots"]
) -> sp.csr_array:
    """A row of the graph's width per node, with those values in those columns. Zeros are left out."""
    offsets = np.arange(0, columns.size + 1, columns.shape[-1])
    rows = sp.csr_array(
        (values.ravel(), columns.ravel(), offsets), (len(offsets) - 1, graph.num_features), copy=True
    )
    rows.eliminate_zeros()
    return rows
