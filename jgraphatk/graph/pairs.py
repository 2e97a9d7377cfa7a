"""Sets of unordered node pairs on the host. Keys are 64-bit, so they hold on any graph."""

import numpy as np
import scipy.sparse as sp
from jaxtyping import Bool, Int

from jgraphatk.errors import InputError

Pairs = Int[np.ndarray, "pairs 2"]

NO_PAIRS: Pairs = np.empty((0, 2), np.int32)


def pair_keys(pairs: Pairs) -> Int[np.ndarray, "pairs"]:
    """One integer per pair, the same for (u, v) and (v, u), ordered by the smaller end."""
    first, second = np.asarray(pairs).T
    return np.minimum(first, second).astype(np.int64) << 32 | np.maximum(first, second)


def unique_pairs(pairs: Pairs) -> Pairs:
    """Each unordered pair once, as sorted rows with u < v. Self-pairs are dropped."""
    keys = np.sort(pair_keys(pairs[pairs[:, 0] != pairs[:, 1]]))
    keys = keys[np.diff(keys, prepend=-1) > 0]
    return np.stack([keys >> 32, keys & 0xFFFFFFFF], 1, dtype=np.int32, casting="unsafe")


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
