"""The features of a graph that has none."""

import numpy as np
import scipy.sparse as sp

from jgraphatk.errors import InputError

MAX_NODES = 20_000_000
CODE_BLOCKS, CODE_BLOCK_WIDTH = 8, 256
CODES_NOTE = (
    f"no features given: each node has a fixed random code, {CODE_BLOCKS} ones "
    f"in {CODE_BLOCKS * CODE_BLOCK_WIDTH:,} columns"
)


def node_codes(num_nodes: int) -> sp.csr_array:
    """Features that only tell nodes apart: a 1 at a random place in each of a few blocks of columns.

    They do not depend on the edges, as degrees or spectra would leak the held-out ones. Unlike one-hot
    rows, they keep the model and the fake nodes' features from growing with the graph.

    Args:
      num_nodes: how many codes to make. A row's code is the same for any number.

    Returns:
      A binary matrix of `num_nodes` × 2,048, with 8 ones in each row.
    """
    if not isinstance(num_nodes, int | np.integer) or not 1 <= num_nodes <= MAX_NODES:
        raise InputError(
            f"a graph has from 1 to {MAX_NODES:,} nodes, not {num_nodes!r}; number them from 0 without gaps"
        )
    rng = np.random.default_rng(0)
    columns = rng.integers(CODE_BLOCK_WIDTH, size=(num_nodes, CODE_BLOCKS), dtype=np.int32)
    columns += CODE_BLOCK_WIDTH * np.arange(CODE_BLOCKS, dtype=np.int32)
    offsets = np.arange(0, columns.size + 1, CODE_BLOCKS, dtype=np.int32)
    shape = num_nodes, CODE_BLOCKS * CODE_BLOCK_WIDTH
    return sp.csr_array((np.ones(columns.size, np.float32), columns.ravel(), offsets), shape)


def are_codes(features: sp.csr_array, num_nodes: int) -> bool:
    """Whether most of the first rows have the form of `node_codes`.

    The form survives every file and library that a graph passes through. Most rows are enough, as an
    attacked graph that is read back has its fake nodes among the others.
    """
    if features.shape[1] != CODE_BLOCKS * CODE_BLOCK_WIDTH:
        return False
    rows = features[np.flatnonzero(np.diff(features.indptr[: num_nodes + 1]) == CODE_BLOCKS)]
    in_place = (rows.indices // CODE_BLOCK_WIDTH).reshape(-1, CODE_BLOCKS) == np.arange(CODE_BLOCKS)
    return bool(2 * (in_place & (rows.data == 1).reshape(in_place.shape)).all(1).sum() > num_nodes)
