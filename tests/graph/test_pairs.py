import collections
import itertools

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from jgraphatk.errors import InputError
from jgraphatk.graph.pairs import NO_PAIRS, count_possible_pairs, is_among, sample_pairs, unique_pairs

NODES = 7
pair_lists = st.lists(st.tuples(st.integers(0, NODES - 1), st.integers(0, NODES - 1)), max_size=30)
maybe_sides = st.none() | st.lists(st.booleans(), min_size=NODES, max_size=NODES).map(np.array)


def as_array(pairs):
    return np.array(pairs, np.int32).reshape(-1, 2)


def as_set(pairs):
    return {(min(u, v), max(u, v)) for u, v in pairs if u != v}


@given(pair_lists)
def test_unique_pairs_is_the_sorted_set(pairs):
    assert list(map(tuple, unique_pairs(as_array(pairs)))) == sorted(as_set(pairs))


def test_pairs_whose_32_bit_keys_would_collide_stay_apart():
    # With n = 2¹⁷, u·n + v is the same for the first two, modulo 2³².
    pairs = as_array([(0, 100_000), (2**15, 100_000), (2**31 - 1, 2**31 - 2)])
    assert unique_pairs(pairs).tolist() == [[0, 100_000], [2**15, 100_000], [2**31 - 2, 2**31 - 1]]
    assert is_among(pairs, pairs[1:, ::-1]).tolist() == [False, True, True]


@given(pair_lists, maybe_sides)
def test_sampling_can_return_every_free_pair_and_not_one_more(avoid, sides):
    possible = {
        (u, v) for u, v in itertools.combinations(range(NODES), 2) if sides is None or sides[u] != sides[v]
    }
    free, rng = possible - as_set(avoid), np.random.default_rng(0)
    assert count_possible_pairs(NODES, sides) == len(possible)
    assert sorted(map(tuple, sample_pairs(rng, NODES, len(free), as_array(avoid), sides))) == sorted(free)
    with pytest.raises(InputError, match=f"{len(free) + 1} non-edges .* only {len(free)} "):
        sample_pairs(rng, NODES, len(free) + 1, as_array(avoid), sides)


def test_each_position_of_a_sample_is_uniform():
    rng, avoid = np.random.default_rng(0), as_array([(0, 1), (4, 2)])
    firsts = collections.Counter(tuple(sample_pairs(rng, 5, 3, avoid)[0]) for _ in range(800))
    assert len(firsts) == 8
    assert scipy.stats.chisquare(list(firsts.values())).pvalue > 0.01


def test_sampling_covers_a_million_nodes_and_avoids_what_it_should():
    nodes = 1_000_000
    first = sample_pairs(np.random.default_rng(0), nodes, 5000, NO_PAIRS)
    assert (first.min() >= 0) & (first[:, 0] < first[:, 1]).all() & (first.max() < nodes)
    np.testing.assert_allclose(first.mean(0) / nodes, [1 / 3, 2 / 3], atol=0.02)
    second = sample_pairs(np.random.default_rng(0), nodes, 5000, first)
    assert len(as_set(first.tolist()) | as_set(second.tolist())) == 10_000
