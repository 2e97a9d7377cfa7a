import jax
import numpy as np
import pytest

from jgraphatk.errors import InputError
from jgraphatk.graph import (
    for_scoring,
    split_links,
    split_nodes,
    subgraph,
    to_arrays,
    with_edge_split,
    with_node_split,
)

KEYS = jax.random.key(0), jax.random.key(1)


def test_every_seed_gets_the_given_edges_and_the_attacker_never_sees_them(small_graph):
    val, test = small_graph.edges[:20], small_graph.edges[100:140]
    graph = with_edge_split(small_graph, val, test[::-1, ::-1])
    assert graph.digest not in (small_graph.digest, with_edge_split(small_graph, test, val).digest)
    for key in KEYS:
        split = split_links(key, graph)
        assert np.array_equal(split.val_edges, val) and np.array_equal(split.test_edges, test)
        rest = np.delete(small_graph.edges, np.r_[:20, 100:140], axis=0)
        assert split.train_graph.digest == small_graph.replace(edges=rest).digest


def test_every_seed_gets_the_given_nodes(small_graph):
    graph = with_node_split(small_graph, [5, 3], np.arange(200) == 7, np.arange(100, 200))
    for key in KEYS:
        split = split_nodes(key, graph)
        assert (split.train.tolist(), split.val.tolist(), len(split.test)) == ([3, 5], [7], 100)


def test_a_missing_validation_set_is_taken_from_training(small_graph):
    nodes = split_nodes(KEYS[0], with_node_split(small_graph, np.arange(50), None, np.arange(50, 200)))
    assert len(nodes.val) == 5 and sorted([*nodes.train, *nodes.val]) == list(range(50))
    links = split_links(KEYS[0], with_edge_split(small_graph, None, small_graph.edges[:30]))
    parts = np.concatenate([links.train_graph.edges, links.val_edges, links.test_edges])
    assert len(links.val_edges) and sorted(parts.tolist()) == small_graph.edges.tolist()


def test_splits_follow_their_nodes_into_a_subgraph(small_graph):
    graph = with_edge_split(
        with_node_split(small_graph, [0, 150], [151], [152]), None, small_graph.edges[::9]
    )
    part = subgraph(graph, np.arange(200) >= 100)
    assert part.node_ids[split_nodes(KEYS[0], part).train].tolist() == [150]
    assert part.node_ids[part.held_out_edges[1]].tolist() == [
        e for e in graph.edges[::9].tolist() if e[0] >= 100
    ]


def test_a_split_that_overlaps_or_lacks_a_part_is_refused(small_graph):
    edges = small_graph.edges
    for make, message in [
        (lambda: with_node_split(small_graph, [1, 2], [3], [2]), "node 2 is in two parts"),
        (lambda: with_node_split(small_graph, [1], [3], []), "training and test nodes"),
        (lambda: with_node_split(small_graph, [1], [3], [200]), "row numbers below 200"),
        (lambda: with_edge_split(small_graph, edges[:2], edges[1:3, ::-1]), "both a validation and a test"),
        (lambda: with_edge_split(small_graph, None, edges), "needs training edges"),
    ]:
        with pytest.raises(InputError, match=message):
            make()


def test_a_graph_on_the_device_keeps_its_splits_but_hides_them_with_its_labels(small_graph):
    graph = with_edge_split(with_node_split(small_graph, [0, 1], [2], [3]), None, small_graph.edges[::9])
    arrays = to_arrays(graph)
    assert split_nodes(KEYS[0], arrays).digest == split_nodes(KEYS[0], graph).digest
    assert split_links(KEYS[0], arrays).digest == split_links(KEYS[0], graph).digest
    assert not jax.tree.leaves([arrays.unlabelled().own_splits, for_scoring(graph).own_splits])


def test_of_several_splits_the_index_or_else_the_key_takes_one(small_graph):
    graph = subgraph(with_node_split(small_graph, [[0, 1], [2, 3], [4, 5]], [6], [7]), np.arange(100))
    assert [split_nodes(KEYS[0], graph, index=index).train[0] for index in range(4)] == [0, 2, 4, 0]
    assert {split_nodes(jax.random.key(seed), graph).train[0] for seed in range(20)} == {0, 2, 4}
    with pytest.raises(InputError, match="one part has 2 splits and another 3"):
        with_node_split(small_graph, [[0], [1]], None, [[2], [3], [4]])
