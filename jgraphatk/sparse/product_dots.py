"""Dot products with the rows of a product of two sparse matrices, which is too large to hold."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jgraphatk.sparse.blocks import DenseMatrix, leaves
from jgraphatk.sparse.devices import tile_size
from jgraphatk.sparse.kernels import gather
from jgraphatk.sparse.matrix import SparseMatrix
from jgraphatk.sparse.norms import flat_entries
from jgraphatk.sparse.operator import Operator

_PIECE = 16  # Rows are read in pieces of this many slots, which share the cost of being found.
_DENSE_CELLS = 2**25  # Up to this many nodes × dense rows, their dot products are held in full.
_TILE_PIECES, _TABLE_CELLS = (2**9, 2**17), (2**20, 2**26)


def product_dots(
    pattern: Operator, shares: Float[Array, "slots"], matrix: Operator, wanted: Bool[Array, "n"]
) -> Float[Array, "slots"]:
    """(W @ matrix)[i] · matrix[j] for every stored entry (i, j) of W, with reverse derivatives.

    Args:
      pattern: n × n; where the entries of W lie.
      shares: their values.
      matrix: n × d; CSR and dense blocks, one below the other, as a graph's features are.
      wanted: the rows i that are needed. The others' results have no meaning.
    """
    blocks = [block for block, _, _ in leaves(matrix)]
    if isinstance(blocks[0], DenseMatrix):
        dense = jnp.concatenate([*map(_as_array, blocks)])
        return pattern.pair_scores(pattern.with_values(shares) @ dense, dense)
    *upper, last = blocks
    if isinstance(last, DenseMatrix) and matrix.shape[0] * last.shape[0] <= _DENSE_CELLS:
        return _with_dense_rows(pattern, shares, matrix, wanted, upper, last.array)
    return _swept_dots(pattern, shares, blocks, wanted)


def _with_dense_rows(
    pattern: Operator, shares: Array, matrix: Operator, wanted: Array, upper: list[Operator], dense: Array
) -> Array:
    """An attack's dense rows may have thousands of candidate links, and a sweep would read one for each."""
    (rows, sources, _), weighted = flat_entries(pattern), pattern.with_values(shares)
    place, with_dense = sources - (matrix.shape[0] - len(dense)), matrix @ dense.T
    links = jnp.zeros_like(with_dense).at[rows, place].add(shares, mode="drop", wrap_negative_indices=False)
    others = _swept_dots(pattern, shares, upper, wanted) + pattern.pair_scores(links, with_dense)
    return jnp.where(place < 0, others, (weighted @ with_dense)[rows, place.clip(min=0)])


def _swept_dots(pattern: Operator, shares: Array, blocks: list[Operator], wanted: Array) -> Array:
    """The dot products if the rows below these blocks were zero."""
    spans, first = [], 0
    for block in blocks:
        height, width = block.shape
        lines = np.arange(height + 1) * width
        start, stop = block.pattern.row_slots() if isinstance(block, SparseMatrix) else (lines, lines[1:])
        spans.append(first + jnp.stack([start[:height], stop[:height]], 1))
        first += len(block.entries().values)
    rows, sources, _ = flat_entries(pattern)
    _, columns, values = map(jnp.concatenate, zip(*map(flat_entries, blocks), strict=True))
    is_needed = wanted[rows] & (sources < sum(map(len, spans)))
    is_needed &= flat_entries(pattern.with_values(jnp.ones_like(shares))).values > 0
    rows, order = jax.lax.sort_key_val(jnp.where(is_needed, rows, len(wanted)), jnp.arange(len(rows)))
    starts, stops = jnp.concatenate(spans).at[gather(sources, order)].get(mode="clip").T
    return _dots(
        (len(wanted), blocks[0].shape[1]), _Terms(order, rows, starts, stops, columns), shares, values
    )


def _as_array(block: Operator) -> Array:
    if isinstance(block, DenseMatrix):
        return block.array
    rows, columns, values = block.entries()
    return jnp.zeros(block.shape, values.dtype).at[rows, columns].add(values)


class _Terms(NamedTuple):
    """The entries of W in the order of their rows, each with the slots of the row that it adds."""

    entries: Int[Array, "slots"]
    rows: Int[Array, "slots"]
    starts: Int[Array, "slots"]
    stops: Int[Array, "slots"]
    columns: Int[Array, "matrix_slots"]


def _sweep(
    shape: tuple[int, int],
    terms: _Terms,
    shares: Array,
    values: Array,
    read: Callable[[Array, Array, Array, Array], Array],
    total: Array,
) -> Array:
    """Folds read(total, entries, slots, the product's values at those slots' columns) over all terms.

    The product is formed in a dense table of a few rows at a time. Terms pass in tiles of a fixed size, so a
    hub costs no more memory than another node.
    """
    height, size = min(shape[0], max(1, tile_size(*_TABLE_CELLS) // shape[1])), tile_size(*_TILE_PIECES)
    size = min(size, len(shares))
    counts = (-((terms.starts - terms.stops) // _PIECE)).clip(min=1)
    before = jnp.cumulative_sum(counts, include_initial=True)
    bounds = jnp.searchsorted(terms.rows, np.arange(0, shape[0] + height, height).clip(max=shape[0]))
    bounds = bounds.astype(int)
    # One look-up finds all of a term. Its first slot is counted as if all pieces before it were its own.
    listed = jnp.stack([terms.entries, terms.rows, terms.starts - _PIECE * before[:-1], terms.stops], 1)

    def add(table: Array, entries: Array, slots: Array, cells: Array) -> Array:
        terms = gather(shares, entries)[:, None] * gather(values, slots)
        return table.at[cells].add(terms, mode="drop", wrap_negative_indices=False)

    def add_rows(group: Array, total: Array) -> Array:
        end = before[bounds[group + 1]]

        def fold(visit: Callable[..., Array], total: Array) -> Array:
            def step(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
                piece, term, total = state
                ends = before.at[term + 1 + jnp.arange(size)].get(mode="clip") - piece
                reached = term + jnp.zeros(size + 1, int).at[ends].set(1, mode="drop").cumsum()
                pieces, own = piece + jnp.arange(size), reached[:-1].clip(max=len(shares) - 1)
                entries, rows, firsts, stops = gather(listed, own).T
                slots = (firsts + _PIECE * pieces)[:, None] + jnp.arange(_PIECE)[None]
                is_used = (pieces < end)[:, None] & (slots < stops[:, None])
                slots, row = jnp.where(is_used, slots, 0), rows - group * height
                cells = row[:, None] * shape[1] + gather(terms.columns, slots)
                cells = jnp.where(is_used, cells, height * shape[1])
                return piece + size, reached[-1], visit(total, entries, slots, cells)

            start = before[bounds[group]], bounds[group], total
            return jax.lax.while_loop(lambda state: state[0] < end, step, start)[2]

        table = fold(add, jnp.zeros(height * shape[1], values.dtype))

        def look_up(total: Array, entries: Array, slots: Array, cells: Array) -> Array:
            return read(total, entries, slots, table.at[cells].get(mode="fill", fill_value=0))

        return fold(look_up, total)

    return jax.lax.fori_loop(0, len(bounds) - 1, add_rows, total)


def _entry_dots(shape: tuple[int, int], terms: _Terms, shares: Array, values: Array) -> Array:
    def read(dots: Array, entries: Array, slots: Array, product: Array) -> Array:
        return dots.at[entries].add((gather(values, slots) * product) @ jnp.ones(_PIECE, dots.dtype))

    return _sweep(shape, terms, shares, values, read, jnp.zeros_like(shares))


def _backward(shape: tuple[int, int], inputs: tuple[Any, ...], grad: Array) -> tuple[None, Array, Array]:
    terms, shares, values = jax.tree.map(jnp.asarray, inputs)

    def spread(inner: Array, outer: Array, total: Array) -> Array:
        def read(total: Array, entries: Array, slots: Array, product: Array) -> Array:
            return total.at[slots].add(gather(outer, entries)[:, None] * product)

        return _sweep(shape, terms, inner, values, read, total)

    to_values = spread(shares, grad, spread(grad, shares, jnp.zeros_like(values)))
    return None, _entry_dots(shape, terms, grad, values), to_values


_dots = jax.custom_vjp(_entry_dots, nondiff_argnums=(0,))
_dots.defvjp(lambda shape, *inputs: (_entry_dots(shape, *inputs), inputs), _backward)
