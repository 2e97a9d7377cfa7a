"""Triggers that are too large for one dense block, against SciPy."""

import jax
import numpy as np
import pytest
import scipy.sparse as sp

from jgraphatk import data
from jgraphatk.attacks.backdoor import erdos_renyi_backdoor, homophily_bridges, make_attacker, triggers
from jgraphatk.attacks.backdoor.rows import FeatureRange
from jgraphatk.graph import inject, make_graph, split_links, to_arrays
from jgraphatk.graph.pairs import pair_matrix

KEY = jax.random.key(0)
NODES, WIDTH, COUNT = 1500, 3001, 300


@pytest.fixture(scope="module")
def graph():
    """Its features are sparse and signed."""
    graph = data.synthetic(nodes=NODES, mean_degree=6.0, features=WIDTH, words_per_node=10)
    features = graph.features.copy()
    features.data = np.random.default_rng(0).normal(size=features.nnz).astype(np.float32)
    return graph.replace(features=features)


@pytest.fixture(scope="module")
def pairs(graph):
    """Some are linked, and many share neighbours."""
    close = np.stack(sp.triu(graph.adjacency @ graph.adjacency, 1).nonzero(), 1)
    return np.random.default_rng(0).choice(close, COUNT, replace=False)


def neighbourhood_means(graph, pairs):
    ends = pair_matrix(
        np.stack([np.arange(len(pairs)).repeat(2), pairs.ravel()], 1), (len(pairs), graph.num_nodes)
    )
    members = (ends + ends @ graph.adjacency).sign()
    return (members @ graph.features).toarray() / (members @ abs(graph.features.sign())).toarray().clip(1)


def test_bridges_are_exact_and_take_room_for_their_features_alone(graph, pairs):
    bridges = homophily_bridges(KEY, graph, pairs, p_floor=1.0)
    np.testing.assert_allclose(
        bridges.sparse_features().toarray(), neighbourhood_means(graph, pairs), atol=1e-6
    )
    assert len(bridges.features.values) < 4 * bridges.sparse_features().nnz


def test_bridges_see_nodes_that_were_injected_on_the_device(graph, pairs):
    poison = homophily_bridges(KEY, graph, np.roll(pairs, 1))
    bridges = homophily_bridges(KEY, inject(to_arrays(graph), poison), pairs, p_floor=1.0)
    expected = neighbourhood_means(inject(graph, poison), pairs)
    np.testing.assert_allclose(bridges.sparse_features().toarray(), expected, atol=1e-6)


def test_the_draws_depend_on_neither_the_room_nor_a_trace(graph, pairs, monkeypatch):
    expected = homophily_bridges(KEY, graph, pairs).sparse_features()
    traced = jax.jit(homophily_bridges)(KEY, to_arrays(graph), pairs)
    monkeypatch.setattr(triggers, "_FIRST_SLOTS", expected.nnz - 1)
    monkeypatch.setattr(triggers, "_FIRST_SLOTS_PER_PAIR", 0)
    for bridges in traced, homophily_bridges(KEY, graph, pairs):
        np.testing.assert_allclose(bridges.sparse_features().toarray(), expected.toarray(), atol=1e-6)


def test_erb_copies_whole_rows(graph, pairs):
    backdoor = erdos_renyi_backdoor(KEY, make_attacker(KEY, split_links(KEY, graph), 0))
    copies = backdoor.trigger(KEY, graph, pairs).sparse_features().toarray()
    copied = {row.tobytes() for row in copies}
    assert copied <= {row.tobytes() for row in graph.features.toarray()}
    assert len(copied) > 0.7 * len(copies) == 0.7 * 2 * COUNT


@pytest.mark.parametrize(
    "features", [np.eye(9), -2 * np.eye(9), np.eye(2) + 3, np.eye(2) - 3, np.eye(2), np.ones((2, 2))]
)
def test_the_range_on_the_device_is_that_on_the_host(features):
    graph = make_graph([(0, 1)], features)
    assert FeatureRange.of(to_arrays(graph)) == (*graph.feature_range, graph.has_binary_features)
