"""The kernels that all sparse work reduces to, as they run on one device."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jax.experimental.sparse import BCSR
from jaxtyping import Array, Float, Int, Shaped

_LANES = 8  # The CPU kernel takes five times as long where the width is not a multiple of this.
_TILE_FLOATS = 2**16  # A tile's gathered rows stay in a CPU's cache.


def gather(array: Array, indices: Int[Array, "..."]) -> Array:
    """array[indices] for indices that were checked on the host."""
    return array.at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)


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
) -> Float[Array, "rows width"]:
    """CSR @ dense. `rows` says of each slot what `offsets` says, and slots past `offsets[-1]` are ignored."""
    height, width, values = offsets.shape[0] - 1, dense.shape[1], values.astype(dense.dtype)

    def native() -> Array:
        # JAX takes its CPU kernel only for an unbatched, untransposed matrix of the operand's dtype.
        padded = jnp.pad(dense, ((0, 0), (0, -width % _LANES)))
        return (BCSR((values, columns, offsets), shape=(height, dense.shape[0])) @ padded)[:, :width]

    def scattered() -> Array:
        # Told that rows are sorted, XLA sums each run in registers. On a GPU that beats cuSPARSE.
        runs = jnp.where(jnp.arange(rows.shape[0]) < offsets[-1], rows, height)
        terms = values[:, None] * gather(dense, columns)
        return jax.ops.segment_sum(terms, runs, height, indices_are_sorted=True)

    return jax.lax.platform_dependent(cpu=native, default=scattered)


@jax.jit
def pair_dots(
    left: Float[Array, "rows width"],
    right: Float[Array, "columns width"],
    rows: Int[Array, "pairs"],
    columns: Int[Array, "pairs"],
) -> Float[Array, "pairs"]:
    """left[rows] · right[columns], without holding a pairs × width array."""
    count, width = rows.shape[0], left.shape[1]
    tile = max(1, min(count, _TILE_FLOATS // width))

    def dot(pair: tuple[Array, Array]) -> Array:
        # On CPUs a product with ones is three times faster than a sum.
        return (gather(left, pair[0]) * gather(right, pair[1])) @ jnp.ones(width, left.dtype)

    def in_tiles() -> Array:
        padding = (0, -count % tile)
        return jax.lax.map(dot, (jnp.pad(rows, padding), jnp.pad(columns, padding)), batch_size=tile)[:count]

    def fused() -> Array:
        return (gather(left, rows) * gather(right, columns)).sum(1)

    return jax.lax.platform_dependent(cpu=in_tiles, default=fused)
