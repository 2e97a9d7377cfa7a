"""CSR index arrays, built once on the host and padded so that similar graphs share a compilation."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp
from flax import struct
from jax.sharding import Mesh
from jaxtyping import Array, Bool, Int

from jgraphatk.errors import InputError
from jgraphatk.sparse.devices import put_rows
from jgraphatk.sparse.kernels import gather

MAX_SLOTS = 2**31 - 1


def capacity(count: int) -> int:
    """Rounds up to one of four sizes per doubling, so at most a fifth of the slots are unused.

    Past two million entries the sizes lie closer, as the unused slots would cost more than a compilation.
    """
    step = min(max(64, 2 ** (count.bit_length() - 3)), 2**18)
    return max(step, -(-count // step) * step)


class Pattern(struct.PyTreeNode):
    """Where a matrix's entries lie. Each device holds an equal run of rows in an equal number of slots."""

    offsets: Int[Array, "devices rows_per_device+1"]
    rows: Int[Array, "slots"]
    columns: Int[Array, "slots"]
    used: Bool[Array, "slots"]
    mirror: Int[Array, "slots"] | None  # The same entry's slot in the transposed pattern, if there is one.
    shape: tuple[int, int] = struct.field(pytree_node=False)
    mesh: Mesh | None = struct.field(pytree_node=False)

    def row_slots(self) -> tuple[Int[Array, "rows"], Int[Array, "rows"]]:
        """Each row's first slot, and the one after its last."""
        devices = self.offsets.shape[0]
        offsets = self.offsets + jnp.arange(devices)[:, None] * (self.rows.shape[0] // devices)
        return offsets[:, :-1].ravel(), offsets[:, 1:].ravel()

    def contains(self, rows: Int[Array, "pairs"], columns: Int[Array, "pairs"]) -> Bool[Array, "pairs"]:
        """Whether each (row, column) is stored, by binary search within its row."""
        starts, stops = self.row_slots()
        start, stop = gather(starts, rows), gather(stops, rows)

        def column_at(slot: Array) -> Array:
            return self.columns.at[slot].get(mode="clip", wrap_negative_indices=False)

        def halve(state: tuple[Array, Array]) -> tuple[Array, Array]:
            slot, stride = state
            ahead = jnp.minimum(slot + stride, stop)
            return jnp.where((ahead < stop) & (column_at(ahead) <= columns), ahead, slot), stride // 2

        def while_needed() -> Array:
            widest_stride = 1 << (31 - jax.lax.clz(jnp.maximum((stops - starts).max(), 1)))
            return jax.lax.while_loop(lambda state: state[1] > 0, halve, (start, widest_stride))[0]

        def unrolled() -> Array:
            # Enough steps for a full row make one GPU kernel, which is faster than a loop of fewer.
            steps = self.shape[1].bit_length()
            first = start, jnp.int32(1 << (steps - 1))
            return jax.lax.fori_loop(0, steps, lambda _, state: halve(state), first, unroll=True)[0]

        slot = jax.lax.platform_dependent(cpu=while_needed, default=unrolled)
        return (start < stop) & (column_at(slot) == columns)


class _Layout:
    """The slot of each entry of a canonical CSR matrix."""

    def __init__(self, matrix: sp.csr_array, mesh: Mesh | None) -> None:
        devices = mesh.size if mesh else 1
        rows_per_device = -(-matrix.shape[0] // devices)
        bounds = np.arange(devices)[:, None] * rows_per_device + np.arange(rows_per_device + 1)
        offsets = matrix.indptr[np.minimum(bounds, matrix.shape[0])]
        self.matrix, self.mesh = matrix, mesh
        self.offsets = (offsets - offsets[:, :1]).astype(np.int32)
        counts = self.offsets[:, -1:]
        slots = capacity(int(counts.max()))
        if devices * slots > MAX_SLOTS:
            raise InputError(f"a matrix of {matrix.nnz:,} entries is past the limit of 32-bit indices")
        self.used = np.arange(slots, dtype=np.int32) < counts
        self.runs = offsets[:, [0, -1]]  # Each device's first entry, and the one after its last.

    def spread(self, per_entry: np.ndarray, cycle: int = 1) -> np.ndarray:
        """A number per slot. Unused ones count up to `cycle`, as a GPU's scatters to one index take turns."""
        padded = np.empty(self.used.shape, per_entry.dtype)
        for part, (start, stop) in zip(padded, self.runs, strict=True):
            part[: stop - start] = per_entry[start:stop]
            part[stop - start :] = np.arange(len(part) - (stop - start)) % cycle
        return padded.ravel()

    def slots(self) -> np.ndarray:
        return np.flatnonzero(self.used).astype(np.int32)

    def pattern(self, mirror: np.ndarray | None) -> Pattern:
        matrix = self.matrix
        rows = np.repeat(np.arange(matrix.shape[0], dtype=np.int32), np.diff(matrix.indptr))
        arrays = put_rows(
            self.mesh,
            self.offsets,
            self.spread(rows, matrix.shape[0]),
            self.spread(matrix.indices.astype(np.int32, copy=False), matrix.shape[1]),
            self.used.ravel(),
            None if mirror is None else self.spread(mirror),
        )
        return Pattern(*arrays, shape=(int(matrix.shape[0]), int(matrix.shape[1])), mesh=self.mesh)


def lay_out(
    matrix: sp.csr_array, mesh: Mesh | None, transpose: bool
) -> tuple[Array, Pattern, Pattern | None]:
    """The values, pattern and, if asked, transposed pattern of a CSR matrix with sorted, unique entries."""
    forward = _Layout(matrix, mesh)
    (values,) = put_rows(mesh, forward.spread(matrix.data.astype(np.float32, copy=False)))
    if not transpose:
        return values, forward.pattern(None), None
    flipped = sp.csr_array((forward.slots(), matrix.indices, matrix.indptr), matrix.shape).T.tocsr()
    backward = _Layout(flipped, mesh)
    transposed = backward.pattern(flipped.data)
    if np.array_equal(flipped.indptr, matrix.indptr) and np.array_equal(flipped.indices, matrix.indices):
        return values, transposed, transposed  # An adjacency's pattern is its own transpose.
    to_backward = np.empty(forward.used.size, np.int32)
    to_backward[flipped.data] = backward.slots()
    return values, forward.pattern(to_backward[forward.used.ravel()]), transposed
