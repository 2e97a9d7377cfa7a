"""A few weighted sums of a feature matrix's rows."""

import functools

import jax.numpy as jnp
from jaxtyping import Array, Float

from jgraphatk.sparse.blocks import DenseMatrix
from jgraphatk.sparse.kernels import fold_tiles, gather
from jgraphatk.sparse.matrix import SparseMatrix
from jgraphatk.sparse.operator import Operator

_SLACK, _SPARE_ROWS = 1.5, 1024
_TILE_ENTRIES = 2**17


def mix_rows(weights: Operator, matrix: Operator) -> Float[Array, "few columns"]:
    """weights @ matrix as a dense array, differentiable in `weights`. No n × few array is made for it.

    Where both are sparse, the work needs a fixed size. It holds every row that `weights` names if those
    are on average at most 1.5 times as long as the matrix's, as a random sample's are, and drops the
    excess otherwise. So it serves objectives; reported figures are computed on the host.
    """
    if isinstance(weights, DenseMatrix):
        return (matrix.T @ weights.array.T).T
    if isinstance(matrix, DenseMatrix):
        return weights @ matrix.array
    if not isinstance(matrix, SparseMatrix):
        raise TypeError(f"cannot mix the rows of a {type(matrix).__name__}")
    zeros = jnp.zeros((weights.shape[0], matrix.shape[1]))
    return fold_tiles(functools.partial(_add_rows, matrix), zeros, weights.entries(), _TILE_ENTRIES)


def _add_rows(matrix: SparseMatrix, total: Array, mixes: Array, rows: Array, shares: Array) -> Array:
    starts, stops = matrix.pattern.row_slots()
    lengths = (stops - starts)[rows]
    size = int((_SLACK * len(rows) + _SPARE_ROWS) * len(matrix.values) / matrix.shape[0])
    places = jnp.arange(size)
    is_used = places < lengths.sum()
    # Unused places add zeros all over, as a GPU's scatters to one index take turns.
    entry = jnp.repeat(jnp.arange(len(rows)), lengths, total_repeat_length=size)
    entry = jnp.where(is_used, entry, places % len(rows))
    slots = jnp.where(is_used, places + gather(stops[rows] - jnp.cumsum(lengths), entry), 0)
    values = jnp.where(is_used, gather(matrix.values, slots), 0)
    cells = gather(mixes, entry), gather(matrix.pattern.columns, slots)
    return total.at[cells].add(gather(shares, entry) * values)
