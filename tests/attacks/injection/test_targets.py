"""The pieces that the baselines share."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jgraphatk.attacks.injection.ascent import response
from jgraphatk.attacks.injection.mask import Mask
from jgraphatk.attacks.injection.sequential import share_edges
from jgraphatk.attacks.injection.targets import ranking, read_margins, vulnerability
from jgraphatk.graph import Budget


@pytest.mark.parametrize(
    ("target_class", "expected"), [(None, ([0, 0], [1, 2], [1, -4])), (2, ([0, 1], [2, 2], [3, -2]))]
)
def test_margins(problem, target_class, expected):
    logits = jnp.tile(jnp.array([[3.0, 2, 0], [1, 3, 5]]), (100, 1))
    found = read_margins(problem.replace(labels=jnp.zeros(200, int), target_class=target_class), logits)
    np.testing.assert_array_equal(np.array(found)[:, :2], expected)


def test_vulnerability_sums_the_weak_targets_around_a_node_that_share_its_target_class(small_graph, problem):
    margins = read_margins(problem, problem.victim(problem.graph))
    _, goals, gaps = jax.device_get(margins)
    looped = small_graph.adjacency.toarray() + np.eye(200)
    scale = looped.sum(1) ** -0.5
    stakes = np.exp(-abs(gaps) / abs(gaps).mean()) * scale * np.where(gaps > 0, 1, 1e-3)
    expected = (looped * np.outer(scale, scale) * np.equal.outer(goals, goals)) @ (stakes * problem.is_target)
    found = jax.jit(vulnerability)(problem, problem.graph.adjacency, margins)
    np.testing.assert_allclose(found, expected, rtol=1e-4)


def test_allowed_nodes_come_first_and_of_those_the_preferred_ones():
    scores, preferred = jnp.array([9.0, 1, 5, 2, 7]), jnp.array([False, True, False, True, True])
    assert ranking(scores, preferred, jnp.arange(5) < 4).tolist() == [3, 1, 0, 2, 4]


@pytest.mark.parametrize(("edges", "degrees"), [(2, [1, 1, 0]), (4, [1, 2, 1]), (6, [1, 3, 2])])
def test_every_fake_node_gets_an_edge_before_any_gets_two(problem, edges, degrees):
    claims = jnp.array([[0.0, 1, 0], [0, 9, 8], [0, 7, 2]])
    assert share_edges(claims, problem.replace(budget=Budget(3, edges, 0, 3))).tolist() == degrees


def test_the_gcn_shortcut_has_the_victims_logits_and_gradients(problem):
    # Node 7 has three fake neighbours, and two slots are unused.
    mask = Mask(
        jnp.array([[1.0, 1], [1, 0], [1, 1], [0, 1]]), jnp.array([[7, 0], [7, 5], [199, 7], [0, 3]]), 200
    )
    rows = jax.random.normal(jax.random.key(0), (4, problem.num_features))

    @jax.jit
    def outputs(problem):
        logits, pull_back = jax.vjp(response(problem, mask), rows)
        return logits, *pull_back(jnp.cos(logits))

    opaque = problem.replace(victim=jax.tree_util.Partial(lambda graph: problem.victim(graph)))
    for short, full in zip(outputs(problem), outputs(opaque), strict=True):
        np.testing.assert_allclose(short, full, atol=1e-4)
