"""Sets of unordered node pairs on the host. Keys are 64-bit, so they hold on any graph."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from jaxtyping import Bool, Int

from jgraphatk.errors import InputError

Pairs = Int[np.ndarray, "pairs 2"]

NO_PAIRS: Pairs = np.empty((0, 2), np.int32)


class Tally(NamedTuple):
    """The distinct unordered pairs of a list, and how many of its rows were of each other kind."""

    unique: Pairs
    loops: int
    repeats: int
    reversals: int


def pair_keys(pairs: Pairs) -> Int[np.ndarray, "pairs"]:
    """One integer per pair, the same for (u, v) and (v, u), ordered by the smaller end."""
    first, second = np.asarray(pairs).T
    return np.minimum(first, second).astype(np.int64) << 32 | np.maximum(first, second)


def unique_pairs(pairs: Pairs) -> Pairs:
    """Each unordered pair once, as sorted rows with u < v. Self-pairs are dropped."""
    return tally_pairs(pairs).unique


def tally_pairs(pairs: Pairs) -> Tally:
    """`unique_pairs`, with counts of what was dropped, for the price of the same one sort."""
    first, second = np.asarray(pairs).T
    # The lowest bit is the direction, so a pair's copies sort together and so do its two directions.
    keys = np.minimum(first, second).astype(np.int64) << 31
    keys |= np.maximum(first, second)
    keys <<= 1
    keys |= first > second
    keys = keys[first != second]
    keys.sort()
    directed = _without_repeats(keys)
    unordered = _without_repeats(directed >> 1)
    unique = np.stack([unordered >> 31, unordered & 0x7FFFFFFF], 1, dtype=np.int32, casting="unsafe")
    return Tally(unique, len(first) - len(keys), len(keys) - len(directed), len(directed) - len(unordered))


def _without_repeats(ordered: np.ndarray) -> np.ndarray:
    is_new = np.ones(len(ordered), bool)
    is_new[1:] = ordered[1:] != ordered[:-1]
    return ordered[is_new]


def is_among(pairs: Pairs, others: Pairs) -> Bool[np.ndarray, "pairs"]:
    """Whether each pair occurs in `others`, in either direction."""
    return np.isin(pair_keys(pairs), pair_keys(others))


def pair_matrix(pairs: Pairs, shape: tuple[int, int]) -> sp.csr_array:
    """A matrix with a 1 at each (row, column) of `pairs`."""
    return sp.csr_array((np.ones(len(pairs), np.float32), (pairs[:, 0], pairs[:, 1])), shape)


def count_possible_pairs(num_nodes: int, sides: Bool[np.ndarray, "n"] | None) -> int:
    """How many links a graph could hold: all pairs, or those across the sides of a bipartite one."""
    if sides is None:
        return num_nodes * (num_nodes - 1) // 2
    return int(sides.sum()) * int((~sides).sum())


def sample_pairs(
    rng: np.random.Generator,
    num_nodes: int,
    count: int,
    avoid: Pairs,
    sides: Bool[np.ndarray, "n"] | None = None,
) -> Pairs:
    """Exactly `count` distinct pairs u < v outside `avoid`, uniformly and in random order.

    Possible pairs are numbered and the draw is made among the numbers that are free, so nothing is
    rejected and dense graphs take no longer. With `sides`, only pairs across the two sides are possible.
    """
    # Nodes are ranked so that the partners of rank r are the ranks from first_partner[r] up.
    nodes = np.arange(num_nodes) if sides is None else np.argsort(sides, kind="stable")
    first_partner = nodes + 1 if sides is None else np.where(sides[nodes], num_nodes, (~sides).sum())
    starts = np.concatenate([[0], np.cumsum(num_nodes - first_partner)])

    low, high = unique_pairs(np.argsort(nodes)[avoid]).T
    taken = (starts[low] + high - first_partner[low])[high >= first_partner[low]]
    free = int(starts[-1]) - len(taken)
    if count > free:
        raise InputError(
            f"{count:,} non-edges are needed and only {free:,} are left: the graph is too small or too dense"
        )
    numbers = np.sort(rng.choice(free, count, replace=False, shuffle=False))
    numbers += np.searchsorted(taken - np.arange(len(taken)), numbers, side="right")
    low = np.searchsorted(starts, numbers, side="right") - 1
    pairs = np.stack([nodes[low], nodes[numbers - starts[low] + first_partner[low]]], 1)
    return np.sort(pairs, 1).astype(np.int32)[rng.permutation(count)]
