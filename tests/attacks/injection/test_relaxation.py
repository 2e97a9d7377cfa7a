"""The pieces that the gradient attacks share."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.optimize import brentq

from jgraphatk.attacks import losses
from jgraphatk.attacks.injection.ascent import Fakes
from jgraphatk.attacks.injection.features import Features
from jgraphatk.attacks.injection.homophily import homophily
from jgraphatk.attacks.injection.mask import Mask
from jgraphatk.attacks.projections import project
from jgraphatk.graph import Budget, inject, make_graph, to_arrays

FULL_AND_BLOCKS = pytest.mark.parametrize("width", [None, 40], ids=["full", "blocks"])


def random_fakes(problem, width):
    rng, m, n = np.random.default_rng(0), problem.budget.nodes, problem.num_nodes
    candidates = width and jnp.array([rng.choice(n, width, replace=False) for _ in range(m)])
    weights = jnp.asarray(rng.uniform(0.01, 0.1, (m, width or n)), jnp.float32)
    gates = jnp.asarray(rng.uniform(0.1, 0.3, (m, problem.num_features)), jnp.float32)
    return Fakes(Mask(weights, candidates, n), Features(gates, None))


def relaxed_objective(problem, fakes):
    mask, rows = fakes.mask, fakes.features.array
    harm = losses.harm(problem, problem.victim(mask.attach(problem.graph, rows)), losses.cross_entropy)
    return harm + homophily(problem.graph, mask.operator, rows, 1.0).mean()


def test_losses_by_hand():
    logits, labels = jnp.log(jnp.array([[0.5, 0.25, 0.25], [0.1, 0.1, 0.8]])), jnp.array([0, 1])
    np.testing.assert_allclose(losses.cross_entropy(logits, labels), np.log([2, 10]), rtol=1e-5)
    np.testing.assert_allclose(losses.tanh_margin(logits, labels), [-3 / 5, 63 / 65], rtol=1e-5)
    np.testing.assert_allclose(losses.probability_margin(logits, labels), [-0.25, 0.7], rtol=1e-5)


@given(arrays(np.float32, 12, elements=st.floats(-2, 3, width=32)), st.integers(1, 12))
def test_projection_matches_a_root_finder(values, total):
    def excess(shift):
        return np.clip(values.astype(float) - shift, 0, 1).sum() - total

    shift = brentq(excess, 0, 4) if excess(0) > 0 else 0
    np.testing.assert_allclose(
        jax.jit(project)(values, total), np.clip(values - shift, 0, 1), atol=2e-3 * total
    )


def test_mask_keeps_both_limits_when_one_node_wants_every_edge(problem):
    problem = problem.replace(budget=dataclasses.replace(problem.budget, edges=5, max_degree=2))
    mask = Mask(jnp.array([[9.0, 8, 7, 6], [4, 3, 2, 1], [0.5, 0.4, 0, 0]]), None, 4)
    projected, rounded = jax.jit(lambda mask: (mask.projected(problem), mask.rounded(problem)))(mask)
    np.testing.assert_allclose(projected.weights.sum(1), [2, 2, 0.9], atol=0.01)
    np.testing.assert_array_equal(rounded.weights, [[1, 1, 0, 0], [1, 1, 0, 0], [1, 0, 0, 0]])


def test_resampling_keeps_weighted_candidates_and_reaches_every_node_without_repeats(problem):
    problem = problem.replace(graph=to_arrays(make_graph([(0, 1)], np.eye(11))), budget=Budget(1, 1, 1, 1))
    mask = Mask(jnp.array([[0.0, 0.5, 0.0]]), jnp.array([[0, 1, 2]]), 11)
    keys = jax.random.split(jax.random.key(0), 100)
    drawn = np.asarray(jax.jit(jax.vmap(lambda key: mask.resampled(key, problem).candidates[0]))(keys))
    assert [set(column) for column in drawn.T.tolist()] == [{0, 3, 6, 9}, {1}, {2, 5, 8}]


@FULL_AND_BLOCKS
def test_a_binary_mask_gives_the_real_injected_graph(small_graph, problem, width):
    @jax.jit
    def relaxed(fakes):
        mask, features = fakes.rounded(problem)
        logits = problem.victim(mask.attach(problem.graph, features.array))
        return (
            logits,
            homophily(problem.graph, mask.operator, features.array, 1.0),
            fakes.injection(problem, None),
        )

    logits, cosines, injection = relaxed(random_fakes(problem, width))
    attacked = inject(small_graph, injection)
    assert len(attacked.edges) == len(small_graph.edges) + problem.budget.edges
    np.testing.assert_allclose(logits, problem.victim.logits(attacked), atol=1e-4)
    np.testing.assert_allclose(cosines, attacked.homophily[small_graph.num_nodes :], atol=1e-5)


@FULL_AND_BLOCKS
def test_the_mask_gradient_matches_finite_differences(problem, width):
    fakes = random_fakes(problem, width)

    @jax.jit
    @jax.value_and_grad
    def objective(weights):
        moved = fakes._replace(mask=fakes.mask.replace(weights=weights))
        return relaxed_objective(problem, moved)

    weights, step = np.asarray(fakes.mask.weights), 2e-3
    slope = np.asarray(objective(weights)[1])
    for direction in (np.sign(slope), np.ones_like(slope), np.float32(slope > 0)):
        ahead, behind = (objective(weights + sign * step * direction)[0] for sign in (1, -1))
        assert (ahead - behind) / (2 * step) == pytest.approx((slope * direction).sum(), rel=0.02)


def test_a_fake_node_without_links_or_features_has_finite_gradients(problem):
    fakes = jax.tree.map(jnp.zeros_like, random_fakes(problem, None))
    slope = jax.jit(jax.grad(relaxed_objective, 1))(problem, fakes)
    assert all(np.isfinite(part).all() for part in jax.tree.leaves(slope))


def test_a_fake_node_has_slots_for_its_share_of_the_edges_rounded_up():
    assert [Budget(4, edges, 4, 9).edges_per_node for edges in (8, 9)] == [2, 3]
