"""Sets of unordered node pairs on the host. Keys are 64-bit, so they hold on any graph."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from jaxtyping import Bool, Int
from scipy.sparse.csgraph import connected_components

from jgraphatk.errors import InputError

Pairs = Int[np.ndarray, "pairs 2"]

NO_PAIRS: Pairs = np.empty((0, 2), np.int32)

_PAIRS_AT_ONCE = 1 << 13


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
    # Work is done in slices that stay in the cache; on millions of pairs, fresh memory costs most.
    slices = [slice(start, start + _PAIRS_AT_ONCE) for start in range(0, len(pairs), _PAIRS_AT_ONCE)]
    pairs, keys = np.asarray(pairs), np.empty(len(pairs) + 1, np.int64)
    keys[0] = -1
    for part in slices:
        first, second = pairs[part].T
        # The lowest bit is the direction, so a pair's copies sort together, and so do its two directions.
        key = pair_keys(pairs[part]) + np.maximum(first, second) + (first > second)
        keys[1:][part] = np.where(first == second, -1, key)
    keys.sort()
    loops = int(np.searchsorted(keys, 0)) - 1

    # The result takes the place of the keys that have been read.
    unique, count, directed = keys.view(np.int32).reshape(-1, 2), 0, 0
    for part in slices:
        current, previous = keys[1:][part], keys[:-1][part]
        directed += int(np.count_nonzero(current != previous))
        new = current[current >> 1 != previous >> 1]
        unique[count : count + len(new)] = np.stack([new >> 32, (new & 0xFFFFFFFF) >> 1], 1)
        count += len(new)
    return Tally(unique[:count], loops, len(pairs) - loops - directed, directed - count)


def is_among(pairs: Pairs, others: Pairs) -> Bool[np.ndarray, "pairs"]:
    """Whether each pair occurs in `others`, in either direction."""
    return np.isin(pair_keys(pairs), pair_keys(others))


def pair_matrix(pairs: Pairs, shape: tuple[int, int]) -> sp.csr_array:
    """A matrix with a 1 at each (row, column) of `pairs`."""
    return sp.csr_array((np.ones(len(pairs), np.float32), (pairs[:, 0], pairs[:, 1])), shape)


def two_sides(edges: Pairs, num_nodes: int) -> tuple[Bool[np.ndarray, "n"] | None, int]:
    """Sides that every edge joins, and the number of components; or None and 0 if a cycle is odd."""
    # In the double cover, a node reaches its own copy only along an odd cycle.
    crossing = np.concatenate([edges, edges[:, ::-1]]) + np.array([0, num_nodes], np.int32)
    count, component = connected_components(pair_matrix(crossing, (2 * num_nodes,) * 2), directed=False)
    own, copy = np.split(component, 2)
    return (None, 0) if (own == copy).any() else (own > copy, count // 2)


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
