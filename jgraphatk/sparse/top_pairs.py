"""The exact best pairs among all n(n−1)/2, in memory that is linear in n."""

from collections.abc import Iterator
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp
from jaxtyping import Array, Float, Int

from jgraphatk.errors import InputError
from jgraphatk.sparse.blocks import DenseMatrix
from jgraphatk.sparse.devices import tile_size
from jgraphatk.sparse.kernels import gather
from jgraphatk.sparse.matrix import from_scipy
from jgraphatk.sparse.operator import Operator

_TILE_ROWS, _TILE_COLUMNS = 256, (2**11, 2**16)
_FETCHED_COLUMNS = 2**11

Vectors: TypeAlias = np.ndarray | sp.csr_array


def top_pairs(
    vectors: Vectors, count: int, excluded: sp.csr_array, *, lowest: bool = False
) -> Int[np.ndarray, "count 2"]:
    """The `count` pairs u < v with the highest (or lowest) vectors[u] · vectors[v], best first.

    One pass over the tiles of the upper triangle finds each row's best score. Rows are then read from
    the best down, until no unread row can beat the pairs already held.

    Args:
      vectors: n × d, dense or CSR.
      count: how many pairs to return.
      excluded: n × n; pairs that are non-zero in its upper triangle are never returned.
      lowest: look for the lowest scores.
    """
    available = vectors.shape[0] * (vectors.shape[0] - 1) // 2 - sp.triu(excluded, 1).count_nonzero()
    if count > available:
        raise InputError(f"{count:,} pairs were asked for and only {available:,} exist; ask for fewer")
    if not np.isfinite(vectors.sum()):
        raise InputError("pairs cannot be ranked, as a vector is not finite")
    tiles = _Tiles(vectors, -1.0 if lowest else 1.0)
    bounds = tiles.row_maxima()
    order = np.argsort(-bounds, kind="stable")
    scores, pairs, floor = np.empty(0, np.float32), np.empty((0, 2), np.int32), -np.inf
    for start in range(0, len(order) if count else 0, _TILE_ROWS):
        rows = order[start : start + _TILE_ROWS]
        if bounds[rows[0]] <= floor:
            break
        for columns, tile in tiles.above(rows, floor):
            hits, which = np.divmod(np.flatnonzero(tile > floor), _TILE_ROWS)
            if len(hits):
                found = np.stack([rows[which], columns[hits]], 1).astype(np.int32)
                allowed = excluded[found[:, 0], found[:, 1]] == 0
                scores = np.concatenate([scores, tile[hits, which][allowed]])
                pairs = np.concatenate([pairs, found[allowed]])
            if len(scores) > count:
                keep = np.argpartition(-scores, count - 1)[:count]
                scores, pairs, floor = scores[keep], pairs[keep], scores[keep].min()
    return pairs[np.argsort(-scores, kind="stable")]


class _Tiles:
    """Scores of a few rows against one panel of columns at a time."""

    def __init__(self, vectors: Vectors, sign: float) -> None:
        self.vectors, self.sign, self.size = vectors, sign, vectors.shape[0]
        width = tile_size(*_TILE_COLUMNS)
        parts = {first: vectors[first : first + width] for first in range(0, self.size, width)}
        self.panels = {
            first: from_scipy(part) if sp.issparse(part) else DenseMatrix(jax.device_put(part))
            for first, part in parts.items()
        }

    def row_maxima(self) -> Float[np.ndarray, "n"]:
        maxima = []
        for start in range(0, self.size, _TILE_ROWS):
            rows, block = self._block(np.arange(start, min(start + _TILE_ROWS, self.size)))
            best = np.full(_TILE_ROWS, -np.inf, np.float32)
            for first, panel in self.panels.items():
                if first + panel.shape[0] > start:
                    best = _raise_maxima(best, panel, first, block, rows)
            maxima.append(best)
        return np.concatenate(jax.device_get(maxima))[: self.size]

    def above(self, rows: np.ndarray, floor: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The columns that have a score above the floor, and their scores, a few at a time.

        Only those leave the device.
        """
        padded, block = self._block(rows)
        for first, panel in self.panels.items():
            tile = _tile(panel, first, block, padded)
            wanted = np.flatnonzero(np.asarray(_peaks(tile)) > floor)
            for start in range(0, len(wanted), _FETCHED_COLUMNS):
                some = wanted[start : start + _FETCHED_COLUMNS]
                yield first + some, np.asarray(_take(tile, np.resize(some, _FETCHED_COLUMNS)))[: len(some)]

    def _block(self, rows: np.ndarray) -> tuple[Array, Array]:
        part = self.vectors[np.resize(rows, _TILE_ROWS)]
        block = self.sign * (part if isinstance(part, np.ndarray) else part.toarray()).T
        # A padding row has the id n, so no column lies to its right.
        padded = np.pad(rows, (0, _TILE_ROWS - len(rows)), constant_values=self.size).astype(np.int32)
        return jax.device_put(padded), jax.device_put(np.ascontiguousarray(block, np.float32))


@jax.jit
def _tile(panel: Operator, first: int, block: Array, rows: Array) -> Float[Array, "columns rows"]:
    columns = first + jnp.arange(panel.shape[0])
    with jax.default_matmul_precision("highest"):
        return jnp.where(columns[:, None] > rows[None, :], panel @ block, -jnp.inf)


@jax.jit
def _raise_maxima(best: Array, panel: Operator, first: int, block: Array, rows: Array) -> Array:
    return jnp.maximum(best, _tile(panel, first, block, rows).max(0))


_peaks = jax.jit(lambda tile: tile.max(1))
_take = jax.jit(gather)
