"""The exact best pairs among all n(n−1)/2, in memory that is linear in n."""

import functools
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp
from jaxtyping import Array, Float, Int

from jgraphatk.errors import InputError
from jgraphatk.sparse.blocks import DenseMatrix
from jgraphatk.sparse.devices import tile_size
from jgraphatk.sparse.kernels import gather
from jgraphatk.sparse.matrix import from_scipy
from jgraphatk.sparse.operator import Operator
from jgraphatk.tracing import is_traced

_TILE_ROWS, _TILE_COLUMNS = (256, 8192), (2048, 8192)  # Of the pass that finds each row's best score.
_READ_ROWS, _READ_FLOATS = (256, 2048), 2**27  # Whole rows that are read at a time.

Matrix: TypeAlias = Operator | Array | np.ndarray | sp.sparray | sp.spmatrix


def top_pairs(
    vectors: Matrix, count: int, excluded: Matrix, *, lowest: bool = False
) -> Int[Array, "count 2"]:
    """Finds the pairs u < v with the highest (or lowest) vectors[u] · vectors[v], without an n × n array.

    The search is exact, and runs on the device, also under `jit` and `vmap`. It reads a few rows of scores
    at a time and keeps the best pairs so far. For dense vectors, a quick first pass finds each row's best
    score, and rows that cannot beat the pairs already held are never read.

    Args:
      vectors: n × d; an array, an `Operator` or a SciPy matrix.
      count: how many pairs to return. Under `jit` it is static.
      excluded: n × n, likewise; pairs with a non-zero entry in its upper triangle are never returned.
      lowest: look for the lowest scores.

    Returns:
      The pairs, best first. Under a JAX transformation, any that do not exist are (0, 0).

    Raises:
      InputError: fewer than `count` pairs exist, or a vector is not finite.

    Examples:
      >>> excluded = np.array([[0, 0, 0], [0, 0, 1], [0, 1, 0]])
      >>> top_pairs(np.array([[1.0], [2.0], [3.0]]), 2, excluded).tolist()
      [[0, 2], [0, 1]]
    """
    vectors, excluded = _as_operator(vectors), _as_operator(excluded)
    n = vectors.shape[0]
    if excluded.shape != (n, n):
        raise InputError(f"`excluded` has the shape {excluded.shape}, and there are {n:,} `vectors`")
    if count < 0:
        raise InputError(f"`count` is {count}, and must not be negative")
    found, pairs = min(count, n * (n - 1) // 2), jnp.zeros((0, 2), jnp.int32)
    if found:
        with jax.default_matmul_precision("highest"):
            pairs, existing, finite = _search(vectors, excluded, found, lowest)
        if not is_traced():
            if not finite:
                raise InputError("pairs cannot be ranked, as a vector is not finite")
            found = int(existing)
    if found < count:
        raise InputError(f"{count:,} pairs were asked for and only {found:,} exist; ask for fewer")
    return pairs


def _as_operator(matrix: Matrix) -> Operator:
    if isinstance(matrix, Operator):
        return matrix
    if sp.issparse(matrix):
        return from_scipy(matrix, transpose=False)
    return DenseMatrix(jnp.asarray(matrix, jnp.float32))


class _Search(NamedTuple):
    reads: Int[Array, ""]
    scores: Float[Array, "count"]  # The best so far, in descending order.
    pairs: Int[Array, "count 2"]


@functools.partial(jax.jit, static_argnames=("count", "lowest"))
def _search(vectors: Operator, excluded: Operator, count: int, lowest: bool) -> tuple[Array, Array, Array]:
    """The best pairs, how many of them exist, and whether all vectors are finite."""
    vectors, excluded = jax.lax.stop_gradient((vectors, excluded))
    (n, width), sign = vectors.shape, -1.0 if lowest else 1.0
    height = min(tile_size(*_READ_ROWS), _power_of_two(min(n, _READ_FLOATS // max(n, width))))
    members = min(height, _power_of_two(int((n * height / count) ** 0.5)))
    bounds = _row_maxima(vectors.array, sign) if isinstance(vectors, DenseMatrix) else jnp.full(n, jnp.inf)
    # Padding rows have ids from n up, so no column lies to their right.
    bounds = jnp.pad(bounds, (0, -n % height), constant_values=-jnp.inf)
    order = jnp.argsort(-bounds).astype(jnp.int32)
    rank = jnp.zeros_like(order).at[order].set(jnp.arange(len(order), dtype=jnp.int32))

    def can_improve(search: _Search) -> Array:
        return jnp.take(bounds[order], search.reads * height, fill_value=-jnp.inf) > search.scores[-1]

    def read(search: _Search) -> _Search:
        first = search.reads * height
        rows = jax.lax.dynamic_slice_in_dim(order, first, height)

        def cells(matrix: Operator) -> Array:
            """Each entry's place in these rows, transposed and flattened; past the end for other entries."""
            sources, columns, values = matrix.entries()
            place = gather(rank, sources) - first
            is_read = (place >= 0) & (place < height) & (values != 0)
            return jnp.where(is_read, columns * height + place, matrix.shape[1] * height)

        if isinstance(vectors, DenseMatrix):
            block = vectors.array[rows].T
        else:
            block = jax.ops.segment_sum(vectors.entries().values, cells(vectors), width * height)
        tile = (vectors @ (sign * block.reshape(width, height))).astype(jnp.float32)
        tile = tile.ravel().at[cells(excluded)].set(-jnp.inf, mode="drop").reshape(n, -1, members)
        tile = jnp.where(jnp.arange(n)[:, None, None] > rows.reshape(1, -1, members), tile, -jnp.inf)
        # The best scores lie in the `count` groups with the best maxima, so no large array is sorted.
        peaks = jnp.maximum(tile.max(2).ravel(), search.scores[-1])  # Ties are quick to pass over.
        columns, groups = jnp.divmod(jax.lax.top_k(peaks, min(count, len(peaks)))[1], height // members)
        pairs = jnp.stack([rows.reshape(-1, members)[groups].ravel(), columns.repeat(members)], 1)
        scores = tile[columns, groups].ravel()
        scores, best = jax.lax.top_k(jnp.concatenate([search.scores, scores]), count)
        return _Search(search.reads + 1, scores, jnp.concatenate([search.pairs, pairs])[best])

    start = _Search(jnp.int32(0), jnp.full(count, -jnp.inf, jnp.float32), jnp.zeros((count, 2), jnp.int32))
    _, scores, pairs = jax.lax.while_loop(can_improve, read, start)
    return pairs, (scores > -jnp.inf).sum(), jnp.isfinite(vectors.entries().values).all()


def _row_maxima(vectors: Float[Array, "n d"], sign: float) -> Float[Array, "n"]:
    """A close upper bound on each row's scores to the right of the diagonal, found in tiles."""
    n = len(vectors)
    height, width = min(n, tile_size(*_TILE_ROWS)), min(n, tile_size(*_TILE_COLUMNS))

    def best_of_rows(start: Array) -> Array:
        rows = start + jnp.arange(height)
        block = sign * vectors[rows].T

        def raise_maxima(panel: Array, best: Array) -> Array:
            first = jnp.minimum(start + panel * width, n - width)
            tile = jax.lax.dynamic_slice_in_dim(vectors, first, width) @ block
            is_right = first + jnp.arange(width)[:, None] > rows[None]
            return jnp.maximum(best, tile.max(0, where=is_right, initial=-jnp.inf))

        panels = -((start - n) // width)
        return jax.lax.fori_loop(0, panels, raise_maxima, jnp.full(height, -jnp.inf, vectors.dtype))

    # Tensor cores round each factor to 10 bits, which moves a score by under 2⁻⁸ ‖u‖ ‖v‖.
    with jax.default_matmul_precision("high"):
        rough = jax.lax.map(best_of_rows, jnp.arange(0, n, height)).ravel()[:n]
    lengths = jnp.linalg.norm(vectors, axis=1)
    return rough + 2**-8 * lengths * lengths.max()


def _power_of_two(most: int) -> int:
    return 1 << max(0, most.bit_length() - 1)
