"""Operators that can be built under `jit`, and their assembly around a fixed CSR matrix."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int

from jgraphatk.sparse.kernels import pinned, with_rows
from jgraphatk.sparse.operator import Entries, Operator


class DenseMatrix(Operator, struct.PyTreeNode):
    """A matrix that stores every entry: embeddings, the fake nodes' features, a relaxed mask."""

    array: Float[Array, "rows columns"]

    @property
    def shape(self) -> tuple[int, int]:
        return self.array.shape[0], self.array.shape[1]

    @property
    def T(self) -> DenseMatrix:
        return DenseMatrix(self.array.T)

    def entries(self) -> Entries:
        rows, columns = jnp.indices(self.shape)
        return Entries(rows.ravel(), columns.ravel(), self.array.ravel())

    def with_values(self, values: Array) -> DenseMatrix:
        return DenseMatrix(values.reshape(self.shape))

    def _product(self, dense: Array, height: int) -> Array:
        return with_rows(self.array @ dense[: self.shape[1]], height)

    def pair_scores(self, left: Array, right: Array) -> Array:
        return (left[: self.shape[0]] @ right[: self.shape[1]].T).ravel()

    def row_sums(self) -> Array:
        return self.array.sum(1)

    def take_rows(self, rows: Array) -> Array:
        return self.array[rows]


class EdgeList(Operator, struct.PyTreeNode):
    """Entries in any order, where repeats add up. Its products scatter, so it suits short lists."""

    rows: Int[Array, "slots"]
    columns: Int[Array, "slots"]
    values: Float[Array, "slots"]
    size: tuple[int, int] = struct.field(pytree_node=False)

    @classmethod
    def of_pairs(cls, pairs: Int[Array, "pairs 2"], num_nodes: int) -> EdgeList:
        """An entry of value 1 for each (u, v), in the given order."""
        return cls(pairs[:, 0], pairs[:, 1], jnp.ones(len(pairs)), (num_nodes, num_nodes))

    @property
    def shape(self) -> tuple[int, int]:
        return self.size

    @property
    def T(self) -> EdgeList:
        return EdgeList(self.columns, self.rows, self.values, self.size[::-1])

    def entries(self) -> Entries:
        return Entries(self.rows, self.columns, self.values)

    def with_values(self, values: Array) -> EdgeList:
        return EdgeList(self.rows, self.columns, values, self.size)


class BlockMatrix(Operator, struct.PyTreeNode):
    """The sum of blocks, each placed with its top left entry at a (row, column) corner."""

    blocks: tuple[Operator, ...]
    corners: tuple[tuple[int, int], ...] = struct.field(pytree_node=False)

    @property
    def shape(self) -> tuple[int, int]:
        placed = list(leaves(self))
        return max(rows.stop for _, rows, _ in placed), max(columns.stop for *_, columns in placed)

    @property
    def T(self) -> BlockMatrix:
        return BlockMatrix(tuple(block.T for block in self.blocks), tuple(at[::-1] for at in self.corners))

    def entries(self) -> Entries:
        return _joined(leaves(self))

    def with_values(self, values: Array) -> BlockMatrix:
        ends = np.cumsum([block.entries().values.shape[0] for block in self.blocks])
        parts = zip(self.blocks, jnp.split(values, ends[:-1]), strict=True)
        return BlockMatrix(tuple(block.with_values(part) for block, part in parts), self.corners)

    def pair_scores(self, left: Array, right: Array) -> Array:
        placed = leaves(self._merged())
        return jnp.concatenate([b.pair_scores(left[r.start :], right[c.start :]) for b, r, c in placed])

    def row_sums(self) -> Array:
        height = self.shape[0]
        parts = (
            jnp.pad(block.row_sums(), (r.start, height - r.stop)) for block, r, _ in leaves(self._merged())
        )
        return sum(parts, jnp.zeros(height, jnp.float32))

    def with_diagonal(self, value: float) -> BlockMatrix:
        # Blocks whose corner is off the diagonal must not cross it.
        placed = zip(self.blocks, self.corners, strict=True)
        blocks = (block.with_diagonal(value) if row == column else block for block, (row, column) in placed)
        return BlockMatrix(tuple(blocks), self.corners)

    def fixed(self) -> BlockMatrix:
        merged = self._merged()
        normalized = merged.normalized()
        return _FixedBlocks(
            merged.blocks, merged.corners, normalized.with_values(normalized.entries().values)
        )

    def _product(self, dense: Array, height: int) -> Array:
        # A block in the top left corner takes the whole shape for free, and XLA adds the others in place.
        total = jnp.zeros((height, dense.shape[1]), jnp.float32)
        for block, rows, columns in leaves(self._merged()):
            if rows.start or columns.start:
                part = block @ dense[columns]
                total = total.astype(jnp.result_type(total, part)).at[rows].add(part)
            else:
                total += block._product(dense, height)
        return pinned(total)[0]  # Or XLA would add a bias before the small blocks, in a pass of its own.

    def _merged(self) -> BlockMatrix:
        """The same entries in the same order, unnested, with each run of edge lists as one list."""
        placed: list[tuple[Operator, tuple[int, int]]] = []
        for is_list, run in itertools.groupby(leaves(self), lambda leaf: isinstance(leaf[0], EdgeList)):
            if is_list:
                placed.append((EdgeList(*_joined(run), self.shape), (0, 0)))
            else:
                placed.extend((block, (rows.start, columns.start)) for block, rows, columns in run)
        return BlockMatrix(*zip(*placed, strict=True))


class _FixedBlocks(BlockMatrix):
    """An adjacency with Â folded into a second set of values."""

    folded: Operator

    def normalized(self) -> Operator:
        return self.folded


def _joined(placed: Iterator[tuple[Operator, slice, slice]]) -> Entries:
    def moved(block: Operator, down: slice, right: slice) -> Entries:
        rows, columns, values = block.entries()
        return Entries(rows + down.start, columns + right.start, values)

    return Entries(*map(jnp.concatenate, zip(*itertools.starmap(moved, placed), strict=True)))


def leaves(matrix: Operator, row: int = 0, column: int = 0) -> Iterator[tuple[Operator, slice, slice]]:
    """The innermost blocks, with the rows and columns that each covers, in the order of the entries."""
    if not isinstance(matrix, BlockMatrix):
        yield matrix, slice(row, row + matrix.shape[0]), slice(column, column + matrix.shape[1])
        return
    for block, (down, right) in zip(matrix.blocks, matrix.corners, strict=True):
        yield from leaves(block, row + down, column + right)
