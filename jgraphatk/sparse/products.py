"""Exact products of two sparse matrices, summed in a dense tile of rows at a time (Gustavson 1978).

The loops run as long as the data needs, so no size has to be known before. They have no reverse mode.
"""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PyTree

from jgraphatk.sparse.bits import WORD, packed, set_bit
from jgraphatk.sparse.blocks import BlockMatrix, DenseMatrix
from jgraphatk.sparse.building import from_entries, from_sorted
from jgraphatk.sparse.devices import tile_size
from jgraphatk.sparse.kernels import gather
from jgraphatk.sparse.matrix import SparseMatrix
from jgraphatk.sparse.operator import Entries, Operator

Total = TypeVar("Total")

_PIECE = 8  # Slots of a row that are read together.
_PIECES_AT_ONCE = 2**10, 2**18
_TILE_CELLS = 2**19, 2**25


def as_csr(matrix: Operator) -> SparseMatrix:
    """The matrix itself if it is CSR, and otherwise its non-zero entries, sorted."""
    if isinstance(matrix, SparseMatrix):
        return matrix
    return from_entries(matrix.entries(), matrix.entries().values != 0, matrix.shape)


def fold_rows(
    add: Callable[[Total, Entries], Total], total: Total, matrix: SparseMatrix, rows: Int[Array, "few"]
) -> Total:
    """Folds add(total, entries) over the entries of matrix[rows], a chunk at a time.

    The entries' rows are places in `rows`, and unused ones have the value 0. A row of −1 is empty.
    """
    starts, stops = (
        jnp.where(rows < 0, 0, gather(ends, rows.clip(0))) for ends in matrix.pattern.row_slots()
    )

    def visit(total: Total, _: Array, row: Array, piece: Array) -> Total:
        slots = (gather(starts, row) + _PIECE * piece)[:, None] + jnp.arange(_PIECE, dtype=jnp.int32)[None]
        used = (slots < gather(stops, row)[:, None]).ravel()
        slots = jnp.where(used, slots.ravel(), 0)
        values = jnp.where(used, gather(matrix.values, slots), 0)
        return add(total, Entries(row.repeat(_PIECE), gather(matrix.pattern.columns, slots), values))

    expected = len(rows) * (1 + len(matrix.values) // (_PIECE * matrix.shape[0]))
    pieces = (stops - starts + _PIECE - 1) // _PIECE
    return _fold_runs(visit, total, pieces, min(expected, tile_size(*_PIECES_AT_ONCE)))


def add_product(
    total: Float[Array, "few columns"],
    weights: Entries,
    matrix: Operator,
    transform: Callable[[Array], Array] = jnp.positive,
) -> Float[Array, "few columns"]:
    """total + weights @ transform(matrix), where `transform` acts on each value and keeps 0."""
    targets, sources, shares = weights
    if isinstance(matrix, DenseMatrix):
        return total.at[targets].add(shares[:, None] * transform(gather(matrix.array, sources)))
    if isinstance(matrix, BlockMatrix) and not any(column for _, column in matrix.corners):
        for block, (first, _) in zip(matrix.blocks, matrix.corners, strict=True):
            own = (sources - first).clip(0, block.shape[0] - 1)
            part = Entries(targets, own, jnp.where(own == sources - first, shares, 0))
            total = add_product(total, part, block, transform)
        return total

    def add(cells: Array, entries: Entries) -> Array:
        places = gather(targets, entries.rows) * total.shape[1] + entries.columns
        terms = gather(shares, entries.rows) * transform(entries.values)
        return cells.at[jnp.where(terms == 0, total.size, places)].add(terms, mode="drop")

    rows = jnp.where(shares == 0, -1, sources)
    return fold_rows(add, total.ravel(), as_csr(matrix), rows).reshape(total.shape)


def dense_rows(matrix: Operator, rows: Int[Array, "few"]) -> Float[Array, "few columns"]:
    """matrix[rows], at the cost of those rows alone."""
    weights = Entries(jnp.arange(len(rows), dtype=jnp.int32), rows, jnp.ones(len(rows), jnp.float32))
    return add_product(jnp.zeros((len(rows), matrix.shape[1]), jnp.float32), weights, matrix)


def stack_rows(
    function: Callable[[Int[Array, "tile"]], tuple[Float[Array, "tile each columns"], PyTree]],
    shape: tuple[int, int, int],
    slots: int | None = None,
) -> tuple[Float[Array, "rows columns"] | SparseMatrix, PyTree]:
    """The matrix of the rows that `function` makes for the items 0, 1, ..., of which only a tile is dense.

    Args:
      function: from some items' numbers to their rows, and to any other arrays with a row per item.
      shape: the numbers of items, of rows for each, and of columns.
      slots: the room for non-zero entries. A matrix that fills it has lost the rest. None gives a dense one.
    """
    count, each, width = shape
    # A power of two, so that the cells of all but the widest tiles fill whole words.
    size = min(count, 1 << max(0, (tile_size(*_TILE_CELLS) // width).bit_length() - 1))
    items = jnp.arange(count + -count % size, dtype=jnp.int32).reshape(-1, size)
    height, chunk = count * each, -(-size * each * width // (2 * WORD))

    def joined(parts: PyTree) -> PyTree:
        return jax.tree.map(lambda part: part.reshape(-1, *part.shape[2:])[:count], parts)

    if slots is None:
        rows, others = joined(jax.lax.map(function, items.clip(max=count - 1)))
        return rows.reshape(height, width), others

    def append(state: tuple[Entries, Array], tile: Array) -> tuple[tuple[Entries, Array], PyTree]:
        (entries, filled), (rows, others) = state, function(tile.clip(max=count - 1))
        cells = rows.ravel()
        masks = packed(jnp.pad(cells != 0, (0, -len(cells) % WORD)))
        counts = jax.lax.population_count(masks).astype(jnp.int32)

        def write(entries: Entries, first: Array, word: Array, rank: Array) -> Entries:
            cell = (WORD * word + set_bit(gather(masks, word), rank)).clip(max=len(cells) - 1)
            row = jnp.where(rank < gather(counts, word), each * tile[0] + cell // width, height)
            new = Entries(row.clip(max=height), cell % width, gather(cells, cell))
            return jax.tree.map(
                lambda old, new: jax.lax.dynamic_update_slice(old, new, [filled + first]), entries, new
            )

        return (_fold_runs(write, entries, counts, chunk), filled + counts.sum(dtype=jnp.int32)), others

    unused = jnp.full(slots + chunk, height, jnp.int32)
    start = Entries(unused, unused, jnp.zeros(len(unused), jnp.float32)), jnp.int32(0)
    (entries, _), others = jax.lax.scan(append, start, items)
    return from_sorted(Entries(*(part[:slots] for part in entries)), (height, width)), joined(others)


def _fold_runs(
    visit: Callable[[Total, Array, Array, Array], Total], total: Total, lengths: Array, chunk: int
) -> Total:
    """Lays runs end to end, and folds visit(total, first place, runs, places within them) over chunks.

    Places past the end count on in the last run.
    """
    ends, places = jnp.cumsum(lengths, dtype=jnp.int32), jnp.arange(chunk, dtype=jnp.int32)

    def step(index: Array, total: Total) -> Total:
        first = index * chunk
        marks = jnp.zeros_like(places).at[jnp.where(ends > first, ends - first, chunk)].add(1, mode="drop")
        run = ((ends <= first).sum(dtype=jnp.int32) + marks.cumsum()).clip(max=len(lengths) - 1)
        return visit(total, first, run, first + places - gather(ends - lengths, run))

    return jax.lax.fori_loop(jnp.int32(0), -(-ends[-1] // chunk), step, total)
