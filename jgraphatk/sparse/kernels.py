"""The kernels that all sparse work reduces to, as they run on one device."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.experimental.sparse import BCSR
from jaxtyping import Array, Float, Int, Shaped

from jgraphatk.sparse.bilinear import LEFT, VALUES

_LANES = 8  # The CPU kernel takes five times as long where the width is not a multiple of this.
_TILE_FLOATS = 2**16  # A tile's gathered rows stay in a CPU's cache.
_WARPS, _WARP_ENTRIES = 2**13, 16  # How many warps fill a large GPU, and the least work for one.
_TILE_ENTRIES = 2**13  # On a CPU, XLA stores the whole input of a scatter.


def gather(array: Array, indices: Int[Array, "..."]) -> Array:
    """array[indices] for indices that were checked on the host."""
    return array.at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)


def with_rows(array: Array, height: int) -> Array:
    """A matrix cut, or padded with zeros, to that many rows."""
    return jnp.pad(array[:height], ((0, max(0, height - len(array))), (0, 0)))


def pinned(*arrays: Any) -> Any:
    """The arrays, tied together so that no work on them leaves a loop in which any of them changes.

    XLA would lift two copies of such work out, for training and for validation, and could then no longer
    see that those two passes share their products.
    """
    return jax.lax.optimization_barrier(arrays)


def as_tiles(items: Shaped[Array, "count"], most: int) -> Shaped[Array, "tiles size"]:
    """The fewest equal tiles of at most `most` items. The last is padded with zeros."""
    tiles = max(1, -(-len(items) // most))
    return jnp.pad(items, (0, -len(items) % tiles)).reshape(tiles, -1)


def fold_tiles(add: Callable[..., Array], total: Array, lists: Sequence[Array], most: int) -> Array:
    """Folds add(total, *lists) over at most `most` places of the lists at a time, padded with zeros."""
    if len(lists[0]) <= most:
        return add(total, *lists)
    tiled = [as_tiles(each, most) for each in lists]
    return jax.lax.scan(lambda total, tile: (jax.checkpoint(add)(total, *tile), None), total, tiled)[0]


def csr_product(
    values: Float[Array, "slots"],
    rows: Int[Array, "slots"],
    columns: Int[Array, "slots"],
    offsets: Int[Array, "rows+1"],
    dense: Float[Array, "columns width"],
    on_cpu: bool,
) -> Float[Array, "rows width"]:
    """CSR @ dense. `rows` says of each slot what `offsets` says, and slots past `offsets[-1]` are ignored."""
    height, width = len(offsets) - 1, dense.shape[1]
    if on_cpu:
        # JAX takes its CPU kernel only for an unbatched, untransposed matrix of the operand's dtype.
        padded = jnp.pad(dense, ((0, 0), (0, -width % _LANES)))
        return (BCSR((values, columns, offsets), shape=(height, len(dense))) @ padded)[:, :width]
    # Told that rows are sorted, XLA sums each run in registers. On a GPU that beats cuSPARSE.
    # It starts one warp per row of the result, so spare rows spread a few long rows over the whole GPU.
    segments = max(height, min(len(rows) // _WARP_ENTRIES, _WARPS))
    runs = jnp.where(jnp.arange(len(rows)) < offsets[-1], rows, segments)
    sums = jax.ops.segment_sum(
        values[:, None] * gather(dense, columns), runs, segments, indices_are_sorted=True
    )
    # Without a barrier, XLA would drop the spare rows again.
    return jax.lax.optimization_barrier(sums)[:height]


def pair_dots(
    left: Float[Array, "rows width"],
    right: Float[Array, "columns width"],
    rows: Int[Array, "pairs"],
    columns: Int[Array, "pairs"],
    on_cpu: bool,
) -> Float[Array, "pairs"]:
    """left[rows] · right[columns], without holding a pairs × width array."""
    if not on_cpu:
        return (gather(left, rows) * gather(right, columns)).sum(1)

    def dots(tile: list[Array]) -> Array:
        # On CPUs a product with ones is three times faster than a sum.
        return (gather(left, tile[0]) * gather(right, tile[1])) @ jnp.ones(left.shape[1], left.dtype)

    most = max(1, _TILE_FLOATS // max(1, left.shape[1]))
    return jax.lax.map(dots, [as_tiles(rows, most), as_tiles(columns, most)]).ravel()[: len(rows)]


class Coordinates(NamedTuple):
    """The kernels for entries in any order; a `bilinear.Form`."""

    rows: Int[Array, "slots"]
    columns: Int[Array, "slots"]

    def kernel(self, wanted: int, height: int, first: Array, second: Array, on_cpu: bool) -> Array:
        if wanted == VALUES:
            return pair_dots(first, second, self.rows, self.columns, on_cpu)
        *entries, dense = pinned(*(self if wanted == LEFT else self[::-1]), first, second)

        def add(total: Array, targets: Array, sources: Array, values: Array) -> Array:
            return total.at[targets].add(values[:, None] * dense[sources])

        zeros = jnp.zeros((height, second.shape[1]), second.dtype)
        if not on_cpu or len(first) <= _TILE_ENTRIES:
            return add(zeros, *entries)
        # Most of an attack's candidate edges have the weight 0, and tiles of those alone are passed over.
        tiles = [as_tiles(each, _TILE_ENTRIES) for each in entries]
        is_used = tiles[2].any(1)
        (used,) = jnp.nonzero(is_used, size=len(is_used))
        return jax.lax.fori_loop(
            0, is_used.sum(), lambda index, total: add(total, *(each[used[index]] for each in tiles)), zeros
        )
