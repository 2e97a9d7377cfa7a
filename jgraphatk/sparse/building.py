"""CSR matrices that are built on the device, under `jit`, and differentiably in their values."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from jgraphatk.sparse.blocks import BlockMatrix
from jgraphatk.sparse.kernels import gather
from jgraphatk.sparse.matrix import SparseMatrix
from jgraphatk.sparse.operator import Entries, Operator
from jgraphatk.sparse.pattern import Pattern
from jgraphatk.tracing import is_traced

_LEAST_ROOM = 2**14


def room_for(count: Int[Array, ""] | int, most: int) -> int:
    """A number of slots that holds `count` entries, of which there can be at most `most`.

    A plain call reads the count and rounds it up to a power of four, so that seeds share a compilation.
    Under a trace it cannot be read, and the worst case is taken.
    """
    if is_traced() and not isinstance(count, int):
        return most
    return max(1, min(most, max(_LEAST_ROOM, 4 ** -(-(int(count) - 1).bit_length() // 2))))


def from_sorted(entries: Entries, shape: tuple[int, int]) -> SparseMatrix:
    """The matrix of entries that are in row-major order. Unused ones come last, with the row `shape[0]`."""
    rows, columns, values = entries
    used, slots = rows < shape[0], jnp.arange(len(rows), dtype=jnp.int32)
    offsets = jnp.searchsorted(rows, jnp.arange(shape[0] + 1, dtype=jnp.int32)).astype(jnp.int32)
    # Unused slots point all over, as a GPU's scatters to one index take turns.
    rows, columns = jnp.where(used, rows, slots % shape[0]), jnp.where(used, columns, slots % shape[1])
    pattern = Pattern(offsets[None], rows, columns, used, None, shape, None)
    return SparseMatrix(jnp.where(used, values, 0), pattern, None)


def from_entries(entries: Entries, used: Bool[Array, "slots"], shape: tuple[int, int]) -> SparseMatrix:
    """The matrix of the `used` entries, in any order. It takes a sort, so it suits short lists."""
    rows, columns, values = entries
    return from_sorted(
        Entries(*jax.lax.sort((jnp.where(used, rows, shape[0]), columns, values), num_keys=2)), shape
    )


def with_transpose(matrix: SparseMatrix) -> SparseMatrix:
    """The matrix with its transposed pattern, which makes gradients fast and takes a sort."""
    pattern, (height, width) = matrix.pattern, matrix.shape
    if matrix.transposed is not None or pattern.mesh is not None:
        return matrix
    slots = jnp.arange(len(pattern.rows), dtype=jnp.int32)
    columns, mirror = jax.lax.sort((jnp.where(pattern.used, pattern.columns, width), slots), num_keys=1)
    transposed = from_sorted(Entries(columns, gather(pattern.rows, mirror), matrix.values), (width, height))
    back = jnp.zeros_like(slots).at[mirror].set(slots, unique_indices=True)
    return SparseMatrix(
        matrix.values, pattern.replace(mirror=back), transposed.pattern.replace(mirror=mirror)
    )


def select(matrix: SparseMatrix, keep: Bool[Array, "slots"], size: int) -> SparseMatrix:
    """The kept entries alone, moved into `size` slots without a sort. They must fit."""
    pattern, transposed = matrix.pattern, matrix.transposed
    if pattern.mesh is not None:  # Each device's share of the slots is fixed.
        return matrix.with_values(jnp.where(keep, matrix.values, 0))

    def compact(pattern: Pattern, keep: Array) -> tuple[Pattern, Array, Array]:
        keep, places = keep & pattern.used, jnp.arange(size, dtype=jnp.int32)
        before = jnp.cumulative_sum(keep, dtype=jnp.int32, include_initial=True)
        slots = jnp.arange(len(keep), dtype=jnp.int32)
        source = (places % len(keep)).at[jnp.where(keep, before[:-1], size)].set(slots, mode="drop")
        rows, columns, used = (
            gather(pattern.rows, source),
            gather(pattern.columns, source),
            places < before[-1],
        )
        return (
            Pattern(gather(before, pattern.offsets), rows, columns, used, None, pattern.shape, None),
            source,
            before,
        )

    forward, source, new_slot = compact(pattern, keep)
    values = jnp.where(forward.used, gather(matrix.values, source), 0)
    if transposed is None or transposed.mirror is None or pattern.mirror is None:
        return SparseMatrix(values, forward, None)
    backward, back_source, new_back_slot = compact(transposed, gather(keep, transposed.mirror))
    mirror = gather(new_back_slot, gather(pattern.mirror, source)).clip(max=size - 1)
    back = gather(new_slot, gather(transposed.mirror, back_source)).clip(max=size - 1)
    return SparseMatrix(values, forward.replace(mirror=mirror), backward.replace(mirror=back))


def row_range(matrix: SparseMatrix, first: Int[Array, ""], height: int) -> SparseMatrix:
    """matrix[first : first + height] of a matrix on one device, in as many slots as the whole has."""
    start, stop = matrix.pattern.offsets[0, first], matrix.pattern.offsets[0, first + height]
    rows, columns, values = (jnp.roll(part, -start) for part in matrix.entries())
    rows = jnp.where(jnp.arange(len(rows)) < stop - start, rows - first, height)
    return from_sorted(Entries(rows, columns, values), (height, matrix.shape[1]))


def clean_and_added(matrix: Operator) -> tuple[SparseMatrix, Entries]:
    """Of an adjacency, the CSR matrix that was laid out, and the entries of all blocks around it.

    The first one's slots come first among the adjacency's entries.
    """
    clean = matrix
    while isinstance(clean, BlockMatrix):
        clean = clean.blocks[0]
    if not isinstance(clean, SparseMatrix):
        raise TypeError(f"an adjacency starts with a CSR matrix, not with a {type(clean).__name__}")
    return clean, Entries(*(part[len(clean.values) :] for part in matrix.entries()))


def values_at(matrix: SparseMatrix, rows: Int[Array, "pairs"], columns: Int[Array, "pairs"]) -> Array:
    """matrix[rows, columns], and 0 for a place outside the matrix."""
    slots, found = matrix.pattern.find(rows, columns)
    return jnp.where(found, gather(matrix.values, slots), 0)
