"""CSR index arrays on the device."""

from __future__ import annotations

import jax
import jax.numpy as jnp
from flax import struct
from jax.sharding import Mesh
from jaxtyping import Array, Bool, Int

from jgraphatk.sparse.devices import run_by_rows
from jgraphatk.sparse.kernels import csr_product, gather, pair_dots, pinned, with_rows

_LEAST_PANEL_WIDTH = 16


class Pattern(struct.PyTreeNode):
    """Where a matrix's entries lie. Each device holds an equal run of rows in an equal number of slots."""

    offsets: Int[Array, "devices rows_per_device+1"]
    rows: Int[Array, "slots"]
    columns: Int[Array, "slots"]
    used: Bool[Array, "slots"]
    mirror: Int[Array, "slots"] | None  # The same entry's slot in the transposed pattern, if there is one.
    shape: tuple[int, int] = struct.field(pytree_node=False)
    mesh: Mesh | None = struct.field(pytree_node=False)
    # Where rows are long: the same entries, with runs of columns stacked one below the other, so that a
    # product reads its operand a run at a time, from the cache. Its `mirror` gives the slots in this pattern.
    panels: Pattern | None = None

    def row_slots(self) -> tuple[Int[Array, "rows"], Int[Array, "rows"]]:
        """Each row's first slot, and the one after its last."""
        devices = self.offsets.shape[0]
        offsets = self.offsets + jnp.arange(devices)[:, None] * (self.rows.shape[0] // devices)
        return offsets[:, :-1].ravel(), offsets[:, 1:].ravel()

    def product(self, values: Array, dense: Array, height: int, on_cpu: bool) -> Array:
        """The first `height` rows of the product of these values with `dense`. Missing rows are zero."""
        panels, offsets = self.panels, self.offsets
        if panels is not None and panels.mirror is not None and dense.shape[1] >= _LEAST_PANEL_WIDTH:
            stacked = panels.product(gather(values, panels.mirror), dense, panels.shape[0], on_cpu)
            return with_rows(stacked.reshape(-1, self.shape[0], dense.shape[1]).sum(0), height)
        if self.mesh is None and height >= offsets.shape[1]:
            offsets, dense = pinned(offsets, dense)
            offsets = jnp.pad(offsets, ((0, 0), (0, height + 1 - offsets.shape[1])), mode="edge")

        def kernel(values: Array, rows: Array, columns: Array, offsets: Array, dense: Array) -> Array:
            own_rows = jax.lax.rem(rows, offsets.shape[1] - 1) if self.mesh else rows  # Counted from 0.
            return csr_product(values, own_rows, columns, offsets[0], dense, on_cpu)

        parts = values, self.rows, self.columns, offsets
        return with_rows(run_by_rows(kernel, self.mesh, parts, (dense,)), height)

    def dots(self, left: Array, right: Array, on_cpu: bool) -> Array:
        """left[i] · right[j] for every entry (i, j), and 0 in unused slots."""

        def kernel(rows: Array, columns: Array, left: Array, right: Array) -> Array:
            return pair_dots(left, right, rows, columns, on_cpu)

        return jnp.where(
            self.used, run_by_rows(kernel, self.mesh, (self.rows, self.columns), (left, right)), 0
        )

    def find(
        self, rows: Int[Array, "pairs"], columns: Int[Array, "pairs"]
    ) -> tuple[Int[Array, "pairs"], Bool[Array, "pairs"]]:
        """A slot for each (row, column), and whether it is stored there, by binary search within its row."""
        starts, stops = self.row_slots()
        start, stop = (ends.at[rows].get(mode="fill", fill_value=0) for ends in (starts, stops))

        def column_at(slot: Array) -> Array:
            return self.columns.at[slot].get(mode="clip", wrap_negative_indices=False)

        def halve(state: tuple[Array, Array]) -> tuple[Array, Array]:
            slot, stride = state
            ahead = jnp.minimum(slot + stride, stop)
            return jnp.where((ahead < stop) & (column_at(ahead) <= columns), ahead, slot), stride // 2

        def while_needed() -> Array:
            widest_stride = 1 << (31 - jax.lax.clz((stop - start).max(initial=1)))
            return jax.lax.while_loop(lambda state: state[1] > 0, halve, (start, widest_stride))[0]

        def unrolled() -> Array:
            # Enough steps for a full row make one GPU kernel, which is faster than a loop of fewer.
            steps = self.shape[1].bit_length()
            first = start, jnp.int32(1 << (steps - 1))
            return jax.lax.fori_loop(0, steps, lambda _, state: halve(state), first, unroll=True)[0]

        slot = jax.lax.platform_dependent(cpu=while_needed, default=unrolled)
        return slot.clip(max=len(self.columns) - 1), (start < stop) & (column_at(slot) == columns)
