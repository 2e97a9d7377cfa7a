"""Certified radii against worked values, and against every attack and classifier on tiny graphs."""

import itertools

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies as st
from scipy.stats import binom

from jgraphatk.certificates import (
    BiSmoothing,
    SparseSmoothing,
    VoteBounds,
    certifies_flips,
    injection_radii,
    vote_bounds,
)
from jgraphatk.errors import InputError
from tests.certificates import oracles


def two_classes(*shares):
    return VoteBounds(np.zeros(len(shares), int), np.array(shares), 1 - np.array(shares))


def test_the_bounds_are_those_of_clopper_and_pearson():
    bounds = vote_bounds(np.array([[0, 0, 100], [70, 20, 10], [45, 40, 15]]), 0.94)
    assert bounds.classes.tolist() == [2, 0, -1]
    assert (bounds.lower[0], bounds.upper[0]) == pytest.approx((0.01**0.01, 1 - 0.01**0.01))
    assert binom.sf(69, 100, bounds.lower[1]) == pytest.approx(0.01)
    assert binom.cdf(20, 100, bounds.upper[1]) == pytest.approx(0.01)


@pytest.mark.parametrize(("noise", "most"), [((0.9, 0.8), 35), ((0.8, 0.9), 71), ((0.9, 0.9), 141)])
def test_a_unanimous_vote_reaches_the_ceiling_of_bi_smoothing(noise, most):
    assert injection_radii(two_classes(1.0), BiSmoothing(*noise), 5).tolist() == [most]


def test_an_abstention_and_no_noise_certify_nothing():
    bounds = vote_bounds(np.array([[50, 50], [100, 0]]))
    assert injection_radii(bounds, BiSmoothing(0.0, 0.0), 1).tolist() == [-1, 0]
    assert certifies_flips(bounds, SparseSmoothing(), 0, 0).tolist() == [False, True]
    assert not certifies_flips(bounds, SparseSmoothing(0.0, 0.0), 0, 1).any()


def test_sparse_smoothing_has_its_authors_radii():
    noise, unanimous = SparseSmoothing(0.6, 0.01), two_classes(0.01 ** (1 / 100_000))
    assert [certifies_flips(unanimous, noise, added, 0)[0] for added in (6, 7)] == [True, False]
    assert [certifies_flips(unanimous, noise, 0, deleted)[0] for deleted in (18, 19)] == [True, False]
    assert certifies_flips(two_classes(0.6969, 0.6971), noise, 0, 1).tolist() == [False, True]


@hypothesis.given(st.floats(0.5, 0.999), st.floats(0.5, 0.99), st.integers(0, 4), st.integers(0, 4))
def test_deletion_alone_has_a_closed_form(share, deletion, added, deleted):
    least = (share - 1 + deletion**deleted) * deletion ** (added - deleted)
    hypothesis.assume(abs(least - 0.5) > 1e-9)
    assert certifies_flips(two_classes(share), SparseSmoothing(deletion, 0.0), added, deleted)[0] == (
        least > 0.5
    )


@pytest.mark.parametrize(("added", "deleted"), [(1, 0), (0, 2), (2, 1)])
def test_the_flip_certificate_holds_exactly_as_far_as_the_worst_classifier_does(added, deleted):
    edges, others, noise = [(0, 1), (1, 2), (2, 3)], [(0, 2), (1, 3)], SparseSmoothing(0.55, 0.3)
    clean = oracles.sparsely_smoothed(edges, 4, noise)
    attacked = oracles.sparsely_smoothed(edges[deleted:] + others[:added], 4, noise)
    shares = np.linspace(0.511, 0.999, 40)
    expected = [oracles.worst_share(clean, attacked, share) > 0.5 for share in shares]
    assert certifies_flips(two_classes(*shares), noise, added, deleted).tolist() == expected
    assert 0 < sum(expected) < len(shares)


def test_no_classifier_breaks_our_injection_certificate_though_one_breaks_the_published():
    """The fake node's edge survives only with the hub, whose own edges show that it is there."""
    star, noise = [(0, leaf) for leaf in range(1, 7)], BiSmoothing(0.0, 0.5)
    clean, attacked = oracles.bi_smoothed(star, 8, noise), oracles.bi_smoothed([*star, (0, 7)], 8, noise)
    cut_off = sum(chance for edges, chance in attacked.items() if (0, 7) not in edges)
    assert cut_off == pytest.approx(0.75)
    shares = np.linspace(0.505, 0.995, 50)
    is_safe = np.array([oracles.worst_share(clean, attacked, share) > 0.5 for share in shares])
    assert ((injection_radii(two_classes(*shares), noise, 1) >= 1) == is_safe).all()
    assert ((cut_off * 2 * shares > 1) & ~is_safe).any()


def test_no_injection_on_a_tiny_graph_breaks_a_certified_node_of_a_gcn():
    rng, edges, noise = np.random.default_rng(0), [(0, 1), (1, 2), (2, 3)], BiSmoothing(0.2, 0.35)
    laws = [
        oracles.bi_smoothed(edges + [(real, 4) for real in reals], 5, noise)
        for reals in itertools.combinations(range(4), 1)
    ]
    certified = broken = 0
    for _ in range(12):
        params, features = oracles.random_gcn(rng, 3, 2), rng.normal(size=(4, 3))
        shares = oracles.vote_shares(params, oracles.bi_smoothed(edges, 4, noise), features)
        safe = injection_radii(two_classes(*shares.max(1)), noise, 1) >= 1
        for law, row in itertools.product(laws, 100 * rng.normal(size=(4, 1, 3))):
            moved = oracles.vote_shares(params, law, np.r_[features, row])[:4].argmax(1) != shares.argmax(1)
            assert not (moved & safe).any()
            certified, broken = certified + safe.sum(), broken + moved.sum()
    assert certified and broken


@pytest.mark.parametrize("make", [lambda: BiSmoothing(1.0), lambda: SparseSmoothing(0.7, 0.3)])
def test_noise_that_leaves_nothing_of_the_graph_is_refused(make):
    with pytest.raises(InputError, match="edge_deletion"):
        make()
