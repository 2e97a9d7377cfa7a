import tracemalloc

import numpy as np

from jgraphatk import data


def test_the_default_graph_is_like_a_citation_network():
    graph = data.load()
    assert (graph.num_nodes, graph.num_features, graph.num_classes) == (1500, 600, 5)
    assert np.equal(*graph.labels[graph.edges.T]).mean() > 0.8
    assert 4 < graph.degrees.mean() <= 5
    assert graph.degrees.max() > 8 * np.median(graph.degrees)
    assert (graph.degrees == 0).mean() < 0.01
    assert graph.has_binary_features
    assert 15 < graph.features.nnz / graph.num_nodes <= 18


def test_features_follow_the_edges_and_node_ids_tell_nothing():
    graph = data.synthetic()
    shuffled = graph.replace(features=graph.features[np.random.default_rng(0).permutation(graph.num_nodes)])
    assert graph.homophily.mean() > 1.2 * shuffled.homophily.mean()
    assert abs(np.corrcoef(np.arange(graph.num_nodes), graph.labels)[0, 1]) < 0.1


def test_the_seed_alone_decides_the_graph():
    first, again, other = (data.synthetic(nodes=300, seed=seed).digest for seed in (0, 0, 1))
    assert first == again != other


def test_memory_is_linear_in_the_number_of_nodes():
    def peak(nodes):
        tracemalloc.start()
        assert data.synthetic(nodes=nodes).num_nodes == nodes
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(30_000) < 11 * peak(3000)
