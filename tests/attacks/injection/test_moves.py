"""Whatever a search accepts of the proposed moves, the fake nodes stay within their budget."""

import jax
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from jgraphatk.attacks.injection.moves import Links, are_legal, moved_features, shared_features
from jgraphatk.graph import Budget

SEEDS = st.integers(0, 2**31 - 1)
BINARY = Budget(nodes=3, edges=6, features=12, max_degree=3)
SIGNED = Budget(nodes=3, edges=6, features=12, max_degree=3, low=-1, high=2, binary=False)
legal, moved, shared = (
    jax.jit(f, static_argnames="budget") for f in (are_legal, moved_features, shared_features)
)


@settings(max_examples=50, deadline=None, derandomize=True)
@given(SEEDS)
def test_any_choice_among_legal_offers_repeats_no_edge_and_keeps_the_degrees(seed):
    rng = np.random.default_rng(seed)
    held = Links(np.repeat([0, 1, 2], 2), np.tile([0, 1], 3), np.ones(6))
    offers = Links(rng.integers(3, size=(6, 1)).repeat(2, 1), rng.integers(6, size=(6, 2)), np.ones((6, 2)))
    allowed = np.asarray(legal(held, offers, budget=BINARY))
    for choice in rng.integers(2, size=(8, 6)):
        fakes, reals = (
            np.where(allowed[range(6), choice], new[range(6), choice], old)
            for new, old in zip(offers[:2], held[:2], strict=True)
        )
        assert len(set(zip(fakes, reals, strict=True))) == 6 and np.bincount(fakes).max() <= 3


def test_an_offer_is_legal_unless_it_is_held_offered_before_or_over_the_degree():
    held = Links(np.array([0, 0, 0, 1]), np.array([0, 1, 2, 0]), np.ones(4))
    offers = Links(
        np.array([[0, 0], [0, 0], [1, 1], [0, 0]]),
        np.array([[1, 5], [5, 6], [0, 7], [8, 9]]),
        np.ones((4, 2)),
    )
    assert legal(held, offers, budget=BINARY).tolist() == [[0, 1], [0, 1], [0, 1], [0, 0]]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(SEEDS, st.sampled_from([BINARY, SIGNED]), st.integers(3, 4))
def test_features_keep_their_count_and_range_and_follow_the_slope(seed, budget, each):
    rng, key = np.random.default_rng(seed), jax.random.key(seed)
    rows = rng.permuted(np.tile(np.arange(20) < each, (3, 1)), axis=1).astype(np.float32)
    slope = np.where(rows, -1, rng.uniform(1, 2, rows.shape)).astype(np.float32)
    own, pooled = (np.asarray(move(key, rows, slope, budget=budget)) for move in (moved, shared))
    assert (np.count_nonzero(own, 1) == each).all()
    assert min(3 * each + 1, 12) <= np.count_nonzero(pooled) <= 12
    for after in own, pooled:
        assert ((after - rows) * slope).sum() > 0 and budget.low <= after.min() <= after.max() <= budget.high
        assert not budget.binary or np.isin(after, (0, 1)).all()
