"""A graph on the device, and in SciPy's and jraph's forms, is still the same graph."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse as sp

from jgraphatk import graph as jg
from jgraphatk.errors import InputError

FEATURES = np.float32([[1, 0, 0, 0, 0], [0, 2, 0, 0, 0], [0, 0, 0, 0, 0], [0, 0, 3, 0, 0], [0, 0, 0, 4, 0]])
GRAPH = jg.make_graph([(0, 1), (1, 2), (1, 3)], FEATURES, [0, 1, 0, 1, -1])  # The last node is isolated.
ADJACENCY = GRAPH.adjacency.toarray()
NEW_FEATURES = np.float32([[0, 1, 0, 0, 1], [2, 0, 0, 0, 0]])


@jax.jit
def densify(arrays):
    """X, A, and A + I as a layer forms it."""
    operators = arrays.features, arrays.adjacency, arrays.adjacency.with_diagonal(1.0)
    return [operator @ jnp.eye(operator.shape[1]) for operator in operators]


def assert_holds(arrays, features, adjacency):
    for actual, expected in zip(
        densify(arrays), (features, adjacency, adjacency + np.eye(len(adjacency))), strict=True
    ):
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("devices", [1, 4])
def test_padding_adds_only_empty_rows_that_no_mean_counts(devices):
    arrays = jg.to_arrays(GRAPH, padded=True, devices=devices)
    spare = arrays.num_rows - 5
    assert spare > 0
    assert_holds(arrays, np.pad(FEATURES, [(0, spare), (0, 0)]), np.pad(ADJACENCY, (0, spare)))
    assert arrays.mean_over_nodes(jnp.arange(arrays.num_rows, dtype=float)) == 2


def test_a_small_attack_changes_no_shape():
    attacked = jg.inject(GRAPH, jg.Injection(NEW_FEATURES, np.array([(0, 5), (4, 6)])))
    clean_shapes, attacked_shapes = (
        jax.tree.map(jnp.shape, jg.to_arrays(graph, padded=True)) for graph in (GRAPH, attacked)
    )
    assert jax.tree.flatten(clean_shapes) == jax.tree.flatten(attacked_shapes)


def test_attached_edges_and_masks_equal_the_injected_graph():
    edges, weights = np.array([(0, 5), (5, 4), (2, 6), (3, 6), (6, 6)]), np.float32([1, 1, 1, 0, 0])
    mask = np.float32([[1, 0, 0, 0, 1], [0, 0, 1, 0, 0]])
    injected, arrays = jg.inject(GRAPH, jg.Injection(NEW_FEATURES, edges, weights)), jg.to_arrays(GRAPH)
    expected = injected.features.toarray(), injected.adjacency.toarray()
    assert_holds(jax.jit(jg.attach_edges)(arrays, NEW_FEATURES, edges, weights), *expected)
    assert_holds(jax.jit(jg.attach_mask)(arrays, NEW_FEATURES, mask), *expected)


def test_an_absent_edge_has_a_gradient_from_both_directions():
    def total(weights):
        grown = jg.attach_edges(jg.to_arrays(GRAPH), NEW_FEATURES, np.array([(1, 5), (6, 3)]), weights)
        return (grown.adjacency @ jnp.arange(7.0)[:, None]).sum()

    assert jax.jit(jax.grad(total))(jnp.zeros(2)).tolist() == [1 + 5, 6 + 3]


def test_self_loops_of_a_graphs_tuple_are_not_doubled():
    plain, loops = jg.to_jraph(GRAPH), np.array([0, 4])
    looped = plain._replace(senders=np.r_[plain.senders, loops], receivers=np.r_[plain.receivers, loops])
    assert_holds(jax.jit(jg.to_arrays)(looped), FEATURES, ADJACENCY)


def test_round_trip_through_jraph():
    converted = jg.to_jraph(GRAPH)
    assert (converted.n_node.tolist(), converted.n_edge.tolist()) == ([5], [6])
    assert jg.from_jraph(converted, GRAPH.labels).digest == GRAPH.digest


def test_round_trip_through_scipy_shares_no_memory():
    adjacency, features, labels = jg.to_scipy(GRAPH)
    assert jg.from_scipy(adjacency, features, labels).digest == GRAPH.digest
    adjacency.data[:] = features.data[:] = labels[:] = 7
    assert (GRAPH.adjacency.max(), GRAPH.features.max(), GRAPH.labels.max()) == (1, 4, 1)


def test_a_directed_weighted_matrix_gives_an_edge_per_non_zero():
    adjacency = sp.coo_matrix(([0.5, -2.0, 0.0], ([1, 2, 3], [0, 4, 4])), (5, 5))
    assert jg.from_scipy(adjacency, FEATURES).edges.tolist() == [[0, 1], [2, 4]]
    with pytest.raises(InputError, match="4 nodes"):
        jg.from_scipy(adjacency, FEATURES[:4])
