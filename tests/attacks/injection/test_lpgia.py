import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jgraphatk.attacks.injection.lpgia import class_values, grow_cluster, node_scores, propagate
from jgraphatk.graph import make_graph, to_arrays

STAR = make_graph([(0, 1), (0, 2), (0, 3)], np.array([[2.0, 0], [4, 0], [0, 5], [1, 1]]))


def test_propagation_reaches_its_fixed_point():
    source, looped = np.eye(4, 2, dtype=np.float32), STAR.adjacency.toarray() + np.eye(4)
    normalized = looped / np.sqrt(np.outer(looped.sum(1), looped.sum(1)))
    found = propagate(to_arrays(STAR).adjacency, source, source, 150)
    np.testing.assert_allclose(found, np.linalg.solve(np.eye(4) - 0.9 * normalized, 0.1 * source), atol=1e-5)


def test_node_scores():
    scores = node_scores(to_arrays(STAR).adjacency, jnp.array([0, 0, 0, 1]), jnp.array([1, 1, 2, 0]), 3)
    np.testing.assert_allclose(2 * scores, [2 / 12 + 1 / 3 - 1 / 3, 1 / 2 + 1, 1 / 2, -1], atol=1e-6)


def test_class_values_leave_zeros_out(problem):
    values = class_values(problem.replace(graph=to_arrays(STAR), labels=jnp.array([0, 0, 0, 1])))
    np.testing.assert_array_equal(values, [[3, 1, 0], [5, 1, 0]])


@pytest.mark.parametrize(("other_class", "used", "cluster"), [(-1, -1, [19, 9, 10]), (9, 19, [18, 10, 11])])
def test_a_cluster_takes_the_best_score_among_the_ten_that_lean_most_to_its_class(other_class, used, cluster):
    # Scores rise with the id, and the vote for the target class falls.
    nodes = jnp.arange(20)
    votes, goals = jnp.stack([jnp.ones(20), -nodes / 20], 1), (nodes != other_class).astype(int)
    found = jax.jit(grow_cluster, static_argnums=4)(votes, 1.0 * nodes, goals, 1.0 * (nodes == used), 3)
    assert found.tolist() == cluster
