"""Dot products between the rows of a matrix that may be sparse, for a given set of pairs."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jgraphatk.sparse.bilinear import LEFT, VALUES, contract
from jgraphatk.sparse.blocks import DenseMatrix, leaves
from jgraphatk.sparse.kernels import gather
from jgraphatk.sparse.matrix import SparseMatrix
from jgraphatk.sparse.operator import Operator

_TILE_PAIRS_ON_CPU, _TILE_PAIRS = 2**11, 2**18
_MANY_PAIRS, _CELLS_PER_PAIR = 2**16, 64


def row_dots(pairs: Operator, matrix: Operator) -> Float[Array, "slots"]:
    """matrix[i] · matrix[j] for every stored entry (i, j) of `pairs`, differentiably.

    Sparse rows stay sparse: a pair costs the lengths of its two rows. The value of an unused slot
    has no meaning.

    Args:
      pairs: n × n.
      matrix: n × d; CSR and dense blocks, one below the other, as a graph's features are.
    """
    matrix = matrix.with_values(matrix.entries().values)  # Folds in a pending scale.
    blocks = [block for block, _, _ in leaves(matrix)]
    compressed = [block for block in blocks if isinstance(block, SparseMatrix)]
    arrays = [block.array for block in blocks if isinstance(block, DenseMatrix)]
    heights = [block.shape[0] for block in blocks]
    if len(compressed) + len(arrays) < len(blocks) or sum(heights) != matrix.shape[0]:
        raise TypeError("row_dots takes CSR or dense blocks, one below the other")
    if not compressed:
        dense = jnp.concatenate(arrays)
        return pairs.pair_scores(dense, dense)

    slots, (n, width) = len(pairs.entries().values), matrix.shape
    if slots >= _MANY_PAIRS and n * max(n, width) <= _CELLS_PER_PAIR * slots:
        # So many pairs, as an attack's candidates on a small graph are, cost more than all products do.
        rows, columns, values = matrix.entries()
        products = matrix @ jnp.zeros((width, n), values.dtype).at[columns, rows].add(values)
        return products[pairs.entries()[:2]]

    is_dense = np.repeat([isinstance(block, DenseMatrix) for block in blocks], heights)
    _, columns, values = map(jnp.concatenate, zip(*(block.entries() for block in compressed), strict=True))
    first_slots = np.cumsum([0] + [len(block.values) for block in compressed])
    ends = [
        jnp.stack(block.pattern.row_slots(), 1)[: block.shape[0]] + int(first)
        for block, first in zip(compressed, first_slots, strict=False)
    ]
    spans = jnp.concatenate(ends)
    if arrays:
        spans = jnp.where(is_dense[:, None], 0, spans[jnp.cumsum(~is_dense) - 1])
        with_dense, place = matrix @ jnp.concatenate(arrays).T, jnp.cumsum(is_dense) - 1

    def dots(block: Operator, rows: slice, others: slice) -> Array:
        left, right = block.entries().rows + rows.start, block.entries().columns + others.start
        total = jnp.zeros(len(left), values.dtype)
        if not (is_dense[rows].all() or is_dense[others].all()):
            total = contract(_Merge(columns, spans[left], spans[right]), VALUES, total.shape, values, values)
        for one, other, reach in ((left, right, others), (right, left, rows)):
            if is_dense[reach].any():
                total = jnp.where(jnp.asarray(is_dense)[other], with_dense[one, place[other]], total)
        return total

    return jnp.concatenate([dots(*leaf) for leaf in leaves(pairs)])


class _Merge(NamedTuple):
    """Walks each pair's two rows side by side, as a merge does; a `bilinear.Form`.

    Its operands are a weight per pair, and the matrix's values as the left and as the right rows read them.
    """

    columns: Int[Array, "slots"]
    left: Int[Array, "pairs 2"]  # A row's first slot, and the one after its last.
    right: Int[Array, "pairs 2"]

    def kernel(self, wanted: int, height: int, first: Array, second: Array, on_cpu: bool) -> Array:
        # Pairs of similar length share a tile, so that one long row does not hold up many short ones.
        count = len(self.left)
        tile = max(1, min(count, _TILE_PAIRS_ON_CPU if on_cpu else _TILE_PAIRS))
        order = jnp.argsort(jnp.diff(self.left + self.right)[:, 0], descending=True)
        tiles = jnp.pad(order, (0, -count % tile), constant_values=count).reshape(-1, tile)

        def add_dots(total: Array, tile: Array) -> Array:
            def add(dots: Array, left: Array, right: Array, shared: Array) -> Array:
                return dots + jnp.where(shared, gather(first, left) * gather(second, right), 0)

            return total.at[tile].set(self._fold(add, jnp.zeros(tile.shape, total.dtype), tile), mode="drop")

        def add_gradient(total: Array, tile: Array) -> Array:
            weights = jnp.take(first, tile, fill_value=0)

            def add(total: Array, left: Array, right: Array, shared: Array) -> Array:
                target, source = (left, right) if wanted == LEFT else (right, left)
                return total.at[target].add(jnp.where(shared, weights * gather(second, source), 0))

            return self._fold(add, total, tile)

        add_tile, zeros = add_dots if wanted == VALUES else add_gradient, jnp.zeros(height, first.dtype)
        if not count:
            return zeros
        return jax.lax.scan(lambda total, tile: (add_tile(total, tile), None), zeros, tiles)[0]

    def _fold(self, visit: Callable[..., Array], total: Array, tile: Int[Array, "tile"]) -> Array:
        """Folds visit(total, left slots, right slots, whether they share a column) over the walk."""
        left_start, left_stop = self.left.at[tile].get(mode="clip").T
        right_start, right_stop = self.right.at[tile].get(mode="clip").T

        def unfinished(left: Array, right: Array, _: Array) -> Array:
            return (left < left_stop) & (right < right_stop)

        def step(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            left, right, total = state
            live = unfinished(*state)
            slots = jnp.where(live, left, 0), jnp.where(live, right, 0)
            gap = gather(self.columns, slots[0]) - gather(self.columns, slots[1])
            return left + (gap <= 0), right + (gap >= 0), visit(total, *slots, live & (gap == 0))

        start = left_start, right_start, total
        return jax.lax.while_loop(lambda state: unfinished(*state).any(), step, start)[2]
