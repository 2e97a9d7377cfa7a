import numpy as np
import pytest
import scipy.sparse as sp

from jgraphatk.errors import InputError
from jgraphatk.graph import Injection, inject, largest_component, make_graph, subgraph

EYE = np.eye(4)


def test_direction_repeats_and_loops_are_dropped_and_noted():
    features = np.array([[1, 0], [0, 0], [1, 1], [0, 1]])
    graph = make_graph([(2, 0), (0, 2), (1, 1), (1, 0), (2, 0)], features, [0, 2, -1, 0])
    assert graph.edges.tolist() == [[0, 1], [0, 2]]
    assert graph.adjacency.toarray().tolist() == [[0, 1, 1, 0], [1, 0, 0, 0], [1, 0, 0, 0], [0, 0, 0, 0]]
    assert graph.degrees.tolist() == [2, 1, 1, 0]  # The isolated last node is kept.
    assert (graph.num_nodes, graph.num_features, graph.num_classes) == (4, 2, 3)
    assert set(graph.notes) >= {
        "1 self-loops dropped",
        "1 duplicate edges dropped",
        "1 edges listed in both directions counted once",
        "1 one-way edges made undirected",
        "1 nodes without features",
        "1 nodes without a label",
    }


def test_a_graph_needs_neither_edges_nor_labels():
    graph = make_graph([], EYE)
    assert (graph.edges.shape, graph.adjacency.nnz, graph.num_classes) == ((0, 2), 0, 0)


def test_sparse_features_are_tidied_in_a_copy():
    given = sp.csr_array(([0.0, 2.0, -3.0], [0, 1, 1], [0, 3, 3]), (2, 2), dtype=np.float32)
    graph = make_graph([(0, 1)], given)
    assert (graph.features.data.tolist(), given.data.tolist()) == ([-1], [0, 2, -3])
    assert graph.feature_range == (-1, 0)
    assert not graph.has_binary_features


@pytest.mark.parametrize(
    ("edges", "features", "labels", "cause"),
    [
        ([(0, 4)], EYE, None, "node 4"),
        ([(-1, 2)], EYE, None, "node -1"),
        ([(0, 2**32 + 1)], EYE, None, "node 4294967297"),
        ([(0.5, 1.0)], EYE, None, "integers"),
        ([[0, 1, 2], [1, 2, 3]], EYE, None, r"shape \(2, 3\)"),
        ([(0, 1)], np.ones(4), None, r"shape \(4,\)"),
        ([(0, 1)], np.ones((4, 0)), None, r"shape \(4, 0\)"),
        ([(0, 1)], [[0, 0], [0, 0], [1, np.nan]], None, "feature 1 of node 2 is nan"),
        ([(0, 1)], [[np.inf, 0], [0, 1]], None, "feature 0 of node 0 is inf"),
        ([(0, 1)], EYE, [0, 1], "labels"),
        ([(0, 1)], EYE, [0, 1, -2, 0], "labels"),
        ([(0, 1)], EYE, [0.5, 1, 0, 0], "labels"),
    ],
)
def test_bad_input_is_refused_with_its_cause(edges, features, labels, cause):
    with pytest.raises(InputError, match=cause):
        make_graph(edges, features, labels)


def test_the_digest_follows_the_content_and_not_its_spelling():
    edges, labels = [(0, 1), (1, 2)], [0, 1, 0, 1]
    digest = make_graph(edges, EYE, labels).digest
    assert make_graph(np.uint8([(2, 1), (1, 0), (0, 1)]), sp.coo_array(EYE), labels).digest == digest
    others = [(edges[:1], EYE, labels), (edges, 2 * EYE, labels), (edges, EYE[::-1], labels), (edges, EYE)]
    assert digest not in {make_graph(*other).digest for other in others}


def test_the_largest_component_is_renumbered_and_noted():
    graph = make_graph([(0, 2), (1, 3), (3, 5)], np.arange(1, 7)[:, None], [0, 1, 2, 3, 4, 5])
    largest = largest_component(graph)
    assert largest.edges.tolist() == [[0, 1], [1, 2]]
    assert largest.features.toarray().ravel().tolist() == [2, 4, 6]
    assert largest.labels.tolist() == [1, 3, 5]
    assert "3 of 6 nodes" in largest.notes[-1]


def test_injection_appends_only_its_used_edges_and_leaves_the_original_alone():
    graph = make_graph([(0, 1), (2, 3)], EYE, [0, 1, 0, 1])
    injection = Injection(EYE[[3, 0]], np.array([(4, 0), (0, 0), (5, 4)]), weights=np.array([1.0, 0.0, 1.0]))
    attacked = inject(graph, injection)
    assert attacked.edges.tolist() == [[0, 1], [0, 4], [2, 3], [4, 5]]
    np.testing.assert_array_equal(attacked.features.toarray(), EYE[[0, 1, 2, 3, 3, 0]])
    assert attacked.labels.tolist() == [0, 1, 0, 1, -1, -1]
    assert (attacked.num_original_nodes, attacked.num_fake_nodes) == (4, 2)
    assert subgraph(attacked, np.arange(6) < 4).digest == graph.digest
    assert subgraph(attacked, np.arange(6) % 2 == 0).num_fake_nodes == 1


def test_node_homophily_by_hand():
    # Node 0 sees (1, 0)/√1 + (0, 1)/√2. Node 3 has no features and node 4 no neighbours.
    graph = make_graph([(0, 1), (0, 2), (2, 3)], [[1, 0], [1, 0], [0, 1], [0, 0], [1, 1]])
    np.testing.assert_allclose(graph.homophily, [(2 / 3) ** 0.5, 1, 0, 0, 0], atol=1e-6)


def test_node_homophily_matches_its_equation_on_a_large_graph_with_signed_features():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(9000, 6))
    graph = make_graph(np.stack([np.arange(27_000) % 9000, rng.integers(9000, size=27_000)], 1), features)
    around = np.zeros_like(features)
    for u, v in (graph.edges.T, graph.edges.T[::-1]):
        np.add.at(around, u, features[v] / np.sqrt(graph.degrees[u] * graph.degrees[v])[:, None])
    cosines = (features * around).sum(1) / np.linalg.norm(features, axis=1) / np.linalg.norm(around, axis=1)
    np.testing.assert_allclose(graph.homophily, cosines, atol=1e-5)
