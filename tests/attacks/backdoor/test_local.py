import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jgraphatk.attacks.backdoor.local import Weights, surroundings, triggered_logit
from jgraphatk.attacks.backdoor.rows import largest
from jgraphatk.attacks.backdoor.triggers import TEMPLATE, wire
from jgraphatk.graph import inject, to_arrays


@pytest.fixture(scope="module")
def local_and_full(link_attacker):
    """A pair's logit by the local form, and by the whole model on the triggered graph."""
    proxy, logit = link_attacker.proxy(), jax.jit(triggered_logit)
    weights = Weights.of(proxy.variables)

    def both(graph, pair, present):
        features, pairs = graph.features[[5, 6]].toarray(), np.array([pair])
        ends = jax.jit(surroundings)(weights, to_arrays(graph)).at(pairs[0])
        local = logit(weights, ends, features @ weights.first, TEMPLATE, np.float32(present))
        trigger = wire(to_arrays(graph), pairs, features, TEMPLATE, np.bool([present]))
        return local, proxy.score(inject(graph, trigger), pairs)[0]

    return both


def test_it_is_exact_where_the_ends_keep_their_degrees(local_and_full, link_attacker):
    for pair in link_attacker.candidates[:5]:
        np.testing.assert_allclose(*local_and_full(link_attacker.graph, pair, [0, 0, 0, 0, 1]), atol=1e-4)


@given(st.lists(st.booleans(), min_size=5, max_size=5))
def test_it_is_exact_for_any_trigger_on_ends_without_neighbours(local_and_full, link_attacker, present):
    graph = link_attacker.graph
    cut_off = graph.replace(edges=graph.edges[graph.edges.min(1) > 1])
    np.testing.assert_allclose(*local_and_full(cut_off, (0, 1), present), atol=1e-4)


def test_elsewhere_its_error_is_small_beside_the_triggers_effect(local_and_full, link_attacker):
    graph, pairs = link_attacker.graph, link_attacker.candidates[:20]
    local, full = np.transpose([local_and_full(graph, pair, [1] * 5) for pair in pairs])
    effect = full - link_attacker.proxy().score(graph, pairs)
    assert abs(local - full).mean() < 0.15 * abs(effect).mean()


@given(st.integers(0, 2**16))
def test_largest_agrees_with_sorting_each_row(seed):
    rng = np.random.default_rng(seed)
    priorities = np.where(rng.random((6, 7)) < 0.5, rng.normal(size=(6, 7)), -np.inf).astype(np.float32)
    counts = rng.integers(6, size=6)
    expected = np.isfinite(priorities) & ((-priorities).argsort(1).argsort(1) < counts[:, None])
    np.testing.assert_array_equal(largest(priorities, counts, 5), expected)
