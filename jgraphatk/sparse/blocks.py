"""Operators that can be built under `jit`, and their assembly around a fixed CSR matrix."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Iterator

import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int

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

    def _product(self, dense: Array) -> Array:
        return self.array @ dense

    def pair_scores(self, left: Array, right: Array) -> Array:
        return (left @ right.T).ravel()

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
        placed = list(self._placed())
        return max(rows.stop for _, rows, _ in placed), max(columns.stop for *_, columns in placed)

    @property
    def T(self) -> BlockMatrix:
        return BlockMatrix(tuple(block.T for block in self.blocks), tuple(at[::-1] for at in self.corners))

    def entries(self) -> Entries:
        parts = [
            (entries.rows + row, entries.columns + column, entries.values)
            for entries, (row, column) in zip((b.entries() for b in self.blocks), self.corners, strict=True)
        ]
        return Entries(*map(jnp.concatenate, zip(*parts, strict=True)))

    def with_values(self, values: Array) -> BlockMatrix:
        ends = np.cumsum([block.entries().values.shape[0] for block in self.blocks])
        parts = zip(self.blocks, jnp.split(values, ends[:-1]), strict=True)
        return BlockMatrix(tuple(block.with_values(part) for block, part in parts), self.corners)

    def _product(self, dense: Array) -> Array:
        return self._add((rows, block @ dense[columns]) for block, rows, columns in self._placed())

    def pair_scores(self, left: Array, right: Array) -> Array:
        scores = [block.pair_scores(left[rows], right[columns]) for block, rows, columns in self._placed()]
        return jnp.concatenate(scores)

    def row_sums(self) -> Array:
        return self._add((rows, block.row_sums()) for block, rows, _ in self._placed())

    def with_diagonal(self, value: float) -> BlockMatrix:
        # Blocks whose corner is off the diagonal must not cross it.
        blocks = (b.with_diagonal(value) if r.start == c.start else b for b, r, c in self._placed())
        return BlockMatrix(tuple(blocks), self.corners)

    def _placed(self) -> Iterator[tuple[Operator, slice, slice]]:
        for block, (row, column) in zip(self.blocks, self.corners, strict=True):
            yield block, slice(row, row + block.shape[0]), slice(column, column + block.shape[1])

    def _add(self, parts: Iterable[tuple[slice, Array]]) -> Array:
        padded = (
            jnp.pad(part, [(rows.start, self.shape[0] - rows.stop)] + [(0, 0)] * (part.ndim - 1))
            for rows, part in parts
        )
        return functools.reduce(operator.add, padded)


def leaves(matrix: Operator, row: int = 0, column: int = 0) -> Iterator[tuple[Operator, slice, slice]]:
    """The innermost blocks, with the rows and columns that each covers, in the order of the entries."""
    if not isinstance(matrix, BlockMatrix):
        yield matrix, slice(row, row + matrix.shape[0]), slice(column, column + matrix.shape[1])
        return
    for block, (down, right) in zip(matrix.blocks, matrix.corners, strict=True):
        yield from leaves(block, row + down, column + right)
