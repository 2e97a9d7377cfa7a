"""A graph on the device, and in SciPy's and jraph's forms, is still the same graph."""

import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse as sp

from jgraphatk import graph as jg
from jgraphatk.errors import InputError
from jgraphatk.graph.arrays import to_host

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
def test_the_device_holds_the_same_graph(devices):
    arrays = jg.to_arrays(GRAPH, devices=devices)
    assert_holds(arrays, FEATURES, ADJACENCY)
    assert to_host(arrays).digest == GRAPH.digest


def test_a_graph_is_laid_out_once_also_under_a_trace_and_freed_with_its_owner():
    graph = GRAPH.replace(features=GRAPH.features.copy())
    assert jax.jit(lambda: jg.to_arrays(graph).adjacency.row_sums())().tolist() == [1, 3, 1, 1, 0]
    assert jg.to_arrays(graph).features is jg.to_arrays(graph.replace(edges=graph.edges[:1])).features
    kept = weakref.ref(jg.to_arrays(graph))
    assert kept() is jg.to_arrays(graph)
    del graph
    assert kept() is None


def test_a_matrix_that_was_changed_and_used_for_another_graph_is_laid_out_anew():
    features = GRAPH.features.copy()
    assert_holds(jg.to_arrays(GRAPH.replace(features=features)), FEATURES, ADJACENCY)
    features.data *= 2
    assert_holds(jg.to_arrays(GRAPH.replace(features=features)), 2 * FEATURES, ADJACENCY)


@pytest.mark.parametrize("place", [lambda graph: graph, jg.to_arrays])
def test_an_injection_may_hold_lists_and_unused_rows_of_any_numbers(place):
    fake = jg.Injection(NEW_FEATURES[:1], [(0, 5), (-1, -1), (99, 2)], [1, 0, 0], labels=[1])
    injected, adjacency = jg.to_arrays(jg.inject(place(GRAPH), fake)), np.pad(ADJACENCY, (0, 1))
    adjacency[[0, 5], [5, 0]] = 1
    assert_holds(injected, np.vstack([FEATURES, NEW_FEATURES[:1]]), adjacency)
    assert injected.labels.tolist() == [0, 1, 0, 1, -1, 1]
    with pytest.raises(InputError, match="a label each"):
        jg.inject(place(GRAPH), fake.replace(labels=np.array([0, 1])))


@pytest.mark.parametrize("place", [lambda graph: graph, jg.to_arrays])
def test_the_edges_of_an_injection_without_nodes_are_not_lost(place):
    injected = jg.inject(place(GRAPH), jg.Injection(NEW_FEATURES[:0], np.array([(0, 4)])))
    assert jg.to_arrays(injected).adjacency.row_sums().tolist() == [2, 3, 1, 1, 1]


PERTURBATION = jg.Injection(
    sp.csr_array(NEW_FEATURES * [0, 1, 0, 0, 0]),
    np.array([(0, 5), (5, 6), (2, 6)]),
    np.array([1, 1, 0]),
    labels=np.array([1, 0]),
    flipped_edges=np.array([(2, 1), (0, 4), (1, 3)]),
    flip_weights=np.array([1, 1, 0]),
)


@pytest.mark.parametrize("place", [lambda graph: graph, jg.to_arrays])
def test_a_perturbation_adds_nodes_and_flips_edges(place):
    changed = jg.inject(place(GRAPH), PERTURBATION)
    expected = jg.make_graph(
        [(0, 1), (1, 3), (0, 4), (0, 5), (5, 6)], np.r_[FEATURES, PERTURBATION.features.toarray()]
    )
    assert_holds(jg.to_arrays(changed), expected.features.toarray(), expected.adjacency.toarray())
    assert changed.labels.tolist() == [0, 1, 0, 1, -1, 1, 0]


def test_a_relaxed_flip_fades_an_edge_in_its_own_slot_and_has_a_gradient():
    def flipped(weights):
        flips = jg.Injection(
            FEATURES[:0],
            np.empty((0, 2), int),
            flipped_edges=np.array([(1, 2), (0, 4)]),
            flip_weights=weights,
        )
        return jg.inject(GRAPH, flips).adjacency

    weights = jnp.array([0.25, 0.5])
    assert jax.jit(lambda w: flipped(w).row_sums())(weights).tolist() == [1.5, 2.75, 0.75, 1, 0.5]
    assert jax.jit(lambda w: flipped(w).entries().values.min())(weights) == 0
    assert jax.jit(jax.grad(lambda w: flipped(w).row_sums().sum()))(weights).tolist() == [-2, 2]


@pytest.mark.parametrize("place", [lambda graph: graph, jg.to_arrays])
@pytest.mark.parametrize(
    ("fault", "cause"),
    [({"edges": np.array([(0, 7)] * 3)}, "names node 7"), ({"features": np.ones((2, 4))}, "5 features each")],
)
def test_an_injection_that_does_not_fit_is_refused(place, fault, cause):
    with pytest.raises(InputError, match=cause):
        jg.inject(place(GRAPH), PERTURBATION.replace(**fault))


def test_a_relaxed_injection_must_be_rounded_for_the_host():
    relaxed = PERTURBATION.replace(weights=np.array([0.9, 0.6, 0.4]))
    with pytest.raises(InputError, match="rounded"):
        jg.inject(GRAPH, relaxed)
    assert jg.inject(GRAPH, relaxed.rounded()).digest == jg.inject(GRAPH, PERTURBATION).digest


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


def listed(edges, weights=None):
    senders, receivers = np.transpose(edges)
    return jg.to_jraph(GRAPH)._replace(senders=senders, receivers=receivers, edges=weights)


@pytest.mark.parametrize("transform", [lambda f: f, jax.jit])
def test_a_graphs_tuple_loses_direction_repeats_and_self_loops(transform):
    untidy = listed([(0, 1), (2, 1), (1, 3), (3, 1), (1, 3), (0, 0), (4, 4)])
    assert_holds(transform(jg.to_arrays)(untidy), FEATURES, ADJACENCY)


def test_a_graphs_tuples_weights_are_read():
    weighted = listed([(0, 1), (2, 1), (1, 3)], np.array([[2], [0.5], [1]]))
    assert jg.to_arrays(weighted).adjacency.row_sums().tolist() == [2, 3.5, 0.5, 1, 0]


@pytest.mark.parametrize(
    ("graph", "cause"),
    [
        (listed([(0, 5)]), "names node 5"),
        (listed([(0, 1)], np.ones((1, 3))), "one weight per edge"),
        (listed([(0, 1)], np.zeros(1)), "not all 0"),
        (listed([(0, 1), (1, 2)], np.array([1, -1])), "not negative"),
        (listed([(0, 1)])._replace(nodes=None), "matrix of features"),
        (ADJACENCY, "no graph"),
    ],
)
def test_what_cannot_be_read_as_a_graph_is_refused(graph, cause):
    with pytest.raises(InputError, match=cause):
        jg.to_arrays(graph)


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
