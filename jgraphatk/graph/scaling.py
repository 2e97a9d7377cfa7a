"""Puts columns of quantities on one scale, so that no column's unit decides a result."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp
from jaxtyping import Bool, Float, Int

from jgraphatk.text import listing

# A column's size is the root mean square of its non-zero values.
_USUAL_SIZES = 1e-3, 10.0  # Of the largest column of a matrix that was prepared for a model.
_COUNT_SIZE, _RARE_COUNT_SIZE = 20.0, 1000.0
_VOCABULARY = 16  # Fewer sparse columns than this are no bag of words.
_HEAVY_TAIL = 8.0  # Deviations. No normal column of any length gets there.
_STANDARDISED = "scaled to mean 0 and deviation 1"


def scale_columns(
    matrix: sp.csr_array, always: bool, known: Bool[np.ndarray, "n"] | None = None, names: Sequence[str] = ()
) -> tuple[sp.csr_array, list[str]]:
    """The matrix with its columns of quantities scaled, and notes that say which.

    Args:
      matrix: finite features with no stored zeros, at the precision at which they were given.
      always: if False, a matrix is left alone unless its largest column is out of the usual sizes.
      known: the rows that have features. The others are left out of the fit and stay empty.
      names: a name for each column; by default its position, counted from 0.
    """
    rows = np.arange(matrix.shape[0]) if known is None else np.flatnonzero(known)
    chosen, sizes = _quantities(matrix, len(rows))
    if not len(chosen) or (not always and _USUAL_SIZES[0] <= sizes.max() <= _USUAL_SIZES[1]):
        return matrix, []
    stored = matrix.tocsc()
    values, places = np.split(stored.data, stored.indptr[1:-1]), np.split(stored.indices, stored.indptr[1:-1])
    treated: dict[str, list[str]] = {}
    fits = []
    for column in chosen:
        if 2 * len(values[column]) > len(rows):  # Its zeros are values like any other.
            whole = np.zeros(matrix.shape[0])
            whole[places[column]] = values[column]
            values[column], places[column] = whole[rows], rows
        raw, name = values[column].astype(float), names[column] if names else str(column)
        values[column], how = _scaled(raw, len(raw) == len(rows))
        treated.setdefault(how, []).append(name)
        fits += [f"{name} {raw.mean():.10g} ± {raw.std():.6g}"] * (how == _STANDARDISED)
    parts = np.concatenate(values, dtype=np.float32), np.concatenate(places, dtype=stored.indices.dtype)
    offsets = np.cumsum([0, *map(len, values)])
    offsets = offsets.astype(sp.get_index_dtype(maxval=offsets[-1]))
    scaled = sp.csc_array((*parts, offsets), matrix.shape).tocsr()
    scaled.eliminate_zeros()
    notes = [f"{len(some):,} feature columns {how}: {listing(some)}" for how, some in treated.items()]
    return scaled, notes + [f"their means and deviations were {listing(fits)}"] * bool(fits)


def _quantities(matrix: sp.csr_array, num_rows: int) -> tuple[Int[np.ndarray, "k"], Float[np.ndarray, "k"]]:
    """The columns that are neither binary, nor sparse counts, nor a bag of words; and their sizes."""

    def total(weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(matrix.indices, weights, matrix.shape[1])

    values, filled = matrix.data, total()
    sizes = np.sqrt(total(np.square(values, dtype=float)) / filled.clip(1))
    varied, rare, small = total(values != 1) > 0, 2 * filled <= num_rows, sizes <= _COUNT_SIZE
    kept = rare & small & (total((values < 0) | (values != np.floor(values))) == 0)
    # Counts and TF-IDF weights share one unit, also those of the few words that most nodes have.
    if (varied & rare & small).sum() >= max(_VOCABULARY, varied.sum() / 2):
        kept = small | (rare & (sizes <= _RARE_COUNT_SIZE))
    chosen = np.flatnonzero(varied & ~kept)
    return chosen, sizes[chosen]


def _scaled(values: Float[np.ndarray, "k"], is_dense: bool) -> tuple[Float[np.ndarray, "k"], str]:
    """A dense column, or the non-zero values of a sparse one, and what was done to it."""
    if is_dense and values.min() == values.max():
        return np.ones(len(values)), "set to 1, being constant"

    def standard(values: np.ndarray) -> np.ndarray:
        return (centred := values - is_dense * values.mean()) / np.sqrt(np.mean(centred**2))

    how = _STANDARDISED if is_dense else "scaled to a size of 1, with their zeros kept"
    if np.abs(scaled := standard(values)).max() <= _HEAVY_TAIL:
        return scaled, how
    # A few huge values would squash the rest, and would widen the range that fake nodes may use.
    offsets = values - is_dense * np.median(values)
    spread = np.median(np.abs(offsets[offsets != 0]))
    return standard(np.arcsinh(offsets / spread)), f"compressed by arcsinh for their heavy tails, then {how}"
