import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import softmax

from jgraphatk.attacks.injection.gnia import neighbourhoods, soft_top


@pytest.mark.parametrize("count", [0, 1, 3, 6])
def test_soft_top_is_a_sum_of_softmaxes_without_the_earlier_winners(count):
    scores = np.random.default_rng(0).normal(size=(3, 6)).astype(np.float32) * [[0.1], [2], [200]]
    left, expected = scores.copy(), np.zeros_like(scores)
    for _ in range(count):
        expected += softmax(left, 1)
        left[np.arange(3), left.argmax(1)] = -np.inf
    np.testing.assert_allclose(jax.jit(soft_top, static_argnums=1)(scores, count), expected, atol=1e-4)


def test_candidates_are_the_target_and_its_neighbours_and_spill_over_if_too_few(small_graph, problem):
    around, edges = jax.jit(neighbourhoods)(problem, jnp.arange(200)), problem.budget.edges_per_node
    looped = small_graph.adjacency.toarray() + np.eye(200)
    assert looped.sum(1).min() < edges < looped.sum(1).max()
    for target, candidates, _, is_open in zip(*jax.device_get(around), strict=True):
        near = looped[target].sum()
        assert candidates[0] == target
        assert is_open.sum() == np.clip(near, edges, len(candidates))
        assert looped[target, candidates[is_open]].sum() == min(near, len(candidates))
