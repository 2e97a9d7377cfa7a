import numpy as np
import pytest
import scipy.sparse as sp

from jgraphatk import data
from jgraphatk.evaluation.detection import backdoor_visibility, injection_visibility
from jgraphatk.evaluation.observations import observe
from jgraphatk.graph import Injection, inject, make_graph
from tests.defenses import oracles


def attack(graph, edges, count, pairs=None):
    edges = np.array(edges, np.int32).reshape(-1, 2)
    return Injection(graph.features[:count], edges, flipped_pairs=pairs)


def bridged(graph, count):
    pairs = np.arange(2 * count).reshape(-1, 2)
    fakes = graph.num_nodes + np.repeat(np.arange(count), 2)
    return attack(graph, np.stack([pairs.ravel(), fakes], 1), count, pairs)


def sampled_rows(seen):
    return sp.csr_array((seen["sample_data"], seen["sample_indices"], seen["sample_indptr"])).toarray()


def dense_homophily(graph):
    return oracles.homophily(graph.adjacency.toarray(), graph.features.toarray())


def test_a_graph_without_fake_nodes_gives_nothing(small_graph):
    assert observe(small_graph, attack(small_graph, [], 0)) == {}


def test_a_small_graph_is_sampled_whole_and_by_role(small_graph):
    poison = bridged(small_graph, 5)
    attacked, (_, seen) = inject(small_graph, poison), backdoor_visibility(small_graph, poison, poison)
    assert seen["sample_counts"].tolist() == [190, 10, 5]
    np.testing.assert_array_equal(
        sampled_rows(seen), attacked.features.toarray()[np.r_[10:200, :10, 200:205]]
    )
    after = np.concatenate([seen["homophily_after"], seen["homophily_fake"]])
    np.testing.assert_allclose(after, dense_homophily(attacked), atol=1e-6)
    np.testing.assert_allclose(seen["homophily_before"], dense_homophily(small_graph), atol=1e-6)


def test_the_neighbourhood_carries_the_users_ids():
    # a–b–c and d–e, with a bridge between b and d.
    graph = make_graph([[0, 1], [1, 2], [3, 4]], np.eye(6), node_ids=list("abcdef"))
    seen = observe(graph, attack(graph, [[1, 6], [3, 6]], 1, np.array([[1, 3]])))
    names = seen["drawn_names"]
    assert dict(zip(names, seen["drawn_hops"], strict=True)) == {
        "": 0,
        "b": 1,
        "d": 1,
        "a": 2,
        "c": 2,
        "e": 2,
    }
    assert {"".join(sorted(ends)) for ends in names[seen["drawn_edges"]]} == {"b", "d", "ab", "bc", "de"}
    assert names[seen["drawn_flipped"]].tolist() == [["b", "d"]]


def test_a_shared_trigger_node_is_cut_to_whole_pairs(small_graph):
    pairs = np.stack([np.arange(30), 199 - np.arange(30)], 1)
    seen = observe(small_graph, attack(small_graph, [[end, 200] for end in pairs.ravel()], 1, pairs))
    assert (seen["drawn_hops"] == 1).sum() == 8
    assert seen["drawn_names"][seen["drawn_flipped"]].astype(int).tolist() == pairs[:4].tolist()


def test_fake_nodes_joined_to_each_other_are_drawn_together(small_graph):
    seen = observe(small_graph, attack(small_graph, [[0, 200], [200, 201], [1, 201]], 3))
    assert (seen["drawn_hops"] == 0).sum() == 2
    assert set(seen["drawn_names"][seen["drawn_hops"] == 1]) == {"0", "1"}


def test_fake_nodes_without_edges_have_no_neighbourhood(small_graph):
    _, seen = injection_visibility(small_graph, attack(small_graph, [], 2))
    assert "drawn_names" not in seen
    assert seen["homophily_fake"].tolist() == [0, 0]


def test_wide_dense_features_are_narrowed_but_keep_their_clusters():
    rng = np.random.default_rng(0)
    cluster = np.arange(120) % 3
    graph = make_graph([[0, 1]], rng.normal(size=(3, 768))[cluster] + rng.normal(size=(120, 768)) / 2)
    rows = sampled_rows(observe(graph, attack(graph, [], 1)))[:120]
    assert rows.shape[1] <= 96
    nearest = np.argmax(rows @ rows.T - 1e9 * np.eye(120), 1)
    np.testing.assert_array_equal(cluster[nearest], cluster)


@pytest.mark.parametrize("nodes", [5_000, 50_000])
def test_the_size_does_not_grow_with_the_graph(nodes):
    graph = data.synthetic(nodes=nodes)
    seen = observe(graph, bridged(graph, nodes // 4), np.zeros((2, 2 * nodes), np.float32))
    assert sum(array.nbytes for array in seen.values()) < 120_000
    assert all(array.dtype != object for array in seen.values())
