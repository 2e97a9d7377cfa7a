"""Dot products between the rows of a matrix that may be sparse, for a given set of pairs."""

from collections.abc import Callable, Iterator

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jgraphatk.sparse.blocks import BlockMatrix, DenseMatrix
from jgraphatk.sparse.devices import tile_size
from jgraphatk.sparse.kernels import gather
from jgraphatk.sparse.matrix import SparseMatrix
from jgraphatk.sparse.operator import Operator
from jgraphatk.sparse.pattern import Pattern

_TILE_PAIRS = 2**11, 2**18


def row_dots(pairs: Operator, matrix: Operator) -> Float[Array, "slots"]:
    """matrix[i] · matrix[j] for every stored entry (i, j) of `pairs`, differentiably.

    Sparse rows stay sparse: a pair costs the lengths of its two rows. The value of an unused slot
    has no meaning.

    Args:
      pairs: n × n.
      matrix: n × d; CSR or dense, with any dense rows appended, as a graph's features are.
    """
    matrix = matrix.with_values(matrix.entries().values)  # Folds in a pending scale.
    blocks = [block for block, _, _ in _leaves(matrix)]
    head = blocks.pop(0) if isinstance(blocks[0], SparseMatrix) else None
    arrays = [block.array for block in blocks if isinstance(block, DenseMatrix)]
    if len(arrays) < len(blocks):
        raise TypeError("row_dots takes a CSR or dense matrix, with only dense rows appended")
    if not isinstance(head, SparseMatrix):
        dense = jnp.concatenate(arrays)
        return pairs.pair_scores(dense, dense)

    n = head.shape[0]
    if not arrays:
        return _sparse_dots(head.values, head.pattern, *pairs.entries()[:2])
    with_appended = matrix @ jnp.concatenate(arrays).T

    def dots(block: Operator, row: int, column: int) -> Array:
        rows, columns, _ = block.entries()
        low, high = jnp.minimum(rows + row, columns + column), jnp.maximum(rows + row, columns + column)
        appended = with_appended[low, jnp.maximum(high - n, 0)]
        if max(row, column) >= n:
            return appended
        within = _sparse_dots(head.values, head.pattern, jnp.minimum(low, n - 1), jnp.minimum(high, n - 1))
        return jnp.where(high < n, within, appended)

    return jnp.concatenate([dots(*leaf) for leaf in _leaves(pairs)])


def _leaves(matrix: Operator, row: int = 0, column: int = 0) -> Iterator[tuple[Operator, int, int]]:
    """The innermost blocks and their corners, in the order of the entries."""
    if not isinstance(matrix, BlockMatrix):
        yield matrix, row, column
        return
    for block, (down, right) in zip(matrix.blocks, matrix.corners, strict=True):
        yield from _leaves(block, row + down, column + right)


class _Walk:
    """Walks two rows side by side, as a merge does, for a tile of pairs at a time.

    Attributes:
      tiles: positions in the list of pairs. Pairs of similar length share a tile, so that one long row
        does not hold up many short ones. The last tile is filled with a position past the end.
    """

    def __init__(self, pattern: Pattern, rows: Int[Array, "pairs"], columns: Int[Array, "pairs"]) -> None:
        self.columns, self.ends = pattern.columns, (rows, columns)
        self.starts, self.stops = pattern.row_slots()
        lengths = self.stops - self.starts
        count, tile = rows.shape[0], max(1, min(rows.shape[0], tile_size(*_TILE_PAIRS)))
        order = jnp.argsort(lengths[rows] + lengths[columns], descending=True)
        self.tiles = jnp.pad(order, (0, -count % tile), constant_values=count).reshape(-1, tile)

    def fold(self, visit: Callable[..., Array], total: Array, tile: Int[Array, "tile"]) -> Array:
        """Folds visit(total, left slots, right slots, whether they share a column) over the walk."""
        left_row, right_row = (end.at[tile].get(mode="clip") for end in self.ends)
        left_stop, right_stop = self.stops[left_row], self.stops[right_row]

        def unfinished(state: tuple[Array, Array, Array]) -> Array:
            return (state[0] < left_stop) & (state[1] < right_stop)

        def step(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            left, right, total = state
            live = unfinished(state)
            slots = jnp.where(live, left, 0), jnp.where(live, right, 0)
            gap = gather(self.columns, slots[0]) - gather(self.columns, slots[1])
            return left + (gap <= 0), right + (gap >= 0), visit(total, *slots, live & (gap == 0))

        start = self.starts[left_row], self.starts[right_row], total
        return jax.lax.while_loop(lambda state: unfinished(state).any(), step, start)[2]


@jax.custom_vjp
@jax.jit
def _sparse_dots(values: Array, pattern: Pattern, rows: Array, columns: Array) -> Array:
    def add(total: Array, left: Array, right: Array, shared: Array) -> Array:
        return total + jnp.where(shared, gather(values, left) * gather(values, right), 0)

    walk = _Walk(pattern, rows, columns)
    dots = jax.lax.map(lambda tile: walk.fold(add, jnp.zeros(tile.shape, values.dtype), tile), walk.tiles)
    return jnp.zeros(rows.shape, values.dtype).at[walk.tiles].set(dots, mode="drop")


def _sparse_dots_backward(
    inputs: tuple[Array, Pattern, Array, Array], grad: Array
) -> tuple[Array, None, None, None]:
    values, pattern, rows, columns = jax.tree.map(jnp.asarray, inputs)
    walk = _Walk(pattern, rows, columns)

    def add_tile(total: Array, tile: Array) -> tuple[Array, None]:
        weights = jnp.take(grad, tile, fill_value=0)

        def add(total: Array, left: Array, right: Array, shared: Array) -> Array:
            weight = jnp.where(shared, weights, 0)
            return total.at[left].add(weight * values[right]).at[right].add(weight * values[left])

        return walk.fold(add, total, tile), None

    return jax.lax.scan(add_tile, jnp.zeros_like(values), walk.tiles)[0], None, None, None


_sparse_dots.defvjp(lambda *inputs: (_sparse_dots(*inputs), inputs), _sparse_dots_backward)
