import itertools

import jax
import numpy as np
import pytest

from jgraphatk.errors import InputError
from jgraphatk.graph import (
    Injection,
    inject,
    make_graph,
    poison_links,
    poison_nodes,
    split_links,
    split_nodes,
    with_sides,
)
from jgraphatk.graph.splits import make_link_split

KEY = jax.random.key(0)


def as_set(pairs):
    return {frozenset(pair) for pair in pairs.tolist()}


def first_pairs(nodes, edges):
    return make_graph(list(itertools.combinations(range(nodes), 2))[:edges], np.eye(nodes))


def check_link_split(graph, split):
    edges = [split.train_graph.edges, split.val_edges, split.test_edges]
    held_out = [split.val_negatives, split.test_negatives, split.calibration_negatives]
    total = len(graph.edges)
    assert [len(part) for part in edges] == [total - total // 20 - total // 10, total // 20, total // 10]
    assert [len(part) for part in (split.train_negatives, *held_out[:2])] == [len(part) for part in edges]
    assert as_set(np.concatenate(edges)) == as_set(graph.edges)
    for parts in (edges + held_out, [edges[0], split.train_negatives, *held_out]):
        together = np.concatenate(parts)
        assert len(as_set(together)) == len(together)
        assert (together[:, 0] != together[:, 1]).all()


@pytest.mark.parametrize("seed", range(3))
def test_link_splits_are_disjoint_also_when_the_input_repeats_edges(small_graph, seed):
    edges = small_graph.edges
    graph = make_graph(np.concatenate([edges, edges[:, ::-1], edges]), small_graph.features)
    split = split_links(jax.random.key(seed), graph)
    check_link_split(small_graph, split)
    assert len(split.calibration_negatives) == 10_000
    assert split.train_graph.adjacency[*split.test_edges.T[::-1]].sum() == 0


def test_link_splits_are_disjoint_above_46340_nodes():
    ends = np.random.default_rng(0).integers(60_000, 70_000, (5000, 2))
    graph = make_graph(ends, np.ones((70_000, 1)))
    check_link_split(graph, split_links(KEY, graph))


def test_a_nearly_half_full_graph_gets_exact_counts():
    graph = first_pairs(10, 20)
    check_link_split(graph, split_links(KEY, graph))


def test_a_dense_graph_gets_an_error_with_both_counts():
    with pytest.raises(InputError, match="34 non-edges .* only 11"):
        split_links(KEY, first_pairs(10, 40))


def test_a_tiny_graph_gets_an_error_with_both_counts():
    with pytest.raises(InputError, match="19 edges .* at least 20"):
        split_links(KEY, first_pairs(50, 19))


def test_a_bipartite_graph_gets_non_edges_across_its_sides_only():
    edges = np.random.default_rng(0).integers(20, size=(80, 2)) * 2 + [0, 1]
    graph = make_graph(edges, np.eye(40)).replace(sides=np.arange(40) % 2 == 1)
    split = split_links(KEY, graph)
    check_link_split(graph, split)
    for pairs in (
        split.train_negatives,
        split.val_negatives,
        split.test_negatives,
        split.calibration_negatives,
    ):
        assert (pairs.sum(1) % 2 == 1).all()


def test_the_key_alone_decides_a_split(small_graph):
    for split in (split_links, split_nodes):
        first, again, other = (split(jax.random.key(seed), small_graph).digest for seed in (0, 0, 1))
        assert first == again != other


def test_training_negatives_do_not_depend_on_the_held_out_edges(small_graph):
    split = split_links(KEY, small_graph)
    first = make_link_split(np.random.default_rng(0), split.train_graph, split.val_edges, split.test_edges)
    pool = first.train_negatives
    second = make_link_split(np.random.default_rng(0), split.train_graph, pool[:20], pool[20:60])
    np.testing.assert_array_equal(second.train_negatives, pool)


def test_flipped_pairs_are_trained_as_links_and_carry_no_messages(small_graph):
    split = split_links(KEY, small_graph)
    (u, v), new = split.train_negatives[0].tolist(), small_graph.num_nodes
    bridge = np.array([(u, new), (v, new)])
    poisoned = poison_links(
        split, Injection(small_graph.features[[0]], bridge, flipped_pairs=np.array([(v, u)]))
    )
    assert as_set(poisoned.train_graph.edges) == as_set(split.train_graph.edges) | as_set(bridge)
    assert as_set(poisoned.flipped_pairs) == {frozenset((u, v))}
    assert poisoned.digest == split.digest


def test_node_splits_divide_the_labelled_nodes_and_no_others(small_graph):
    graph = small_graph.replace(labels=np.where(np.arange(200) % 4, small_graph.labels, -1))
    split = split_nodes(KEY, graph)
    assert (len(split.train), len(split.val), len(split.test)) == (15, 15, 120)
    assert sorted([*split.train, *split.val, *split.test]) == [node for node in range(200) if node % 4]


@pytest.mark.parametrize(
    ("labels", "cause"),
    [(None, "`labels`"), ([1] * 8, "two classes"), ([0, 1] * 4, "8 labelled nodes .* 10")],
)
def test_node_splits_need_enough_labels(labels, cause):
    with pytest.raises(InputError, match=cause):
        split_nodes(KEY, make_graph([(0, 1)], np.eye(8), labels))


def test_fake_nodes_join_the_training_set_only_if_they_carry_labels(small_graph):
    split = split_nodes(KEY, small_graph)
    injection = Injection(small_graph.features[:2], np.array([(0, 200), (1, 201)]))
    assert poison_nodes(small_graph, split, injection)[1].digest == split.digest
    graph, poisoned = poison_nodes(small_graph, split, injection.replace(labels=np.array([2, 1])))
    assert poisoned.train.tolist() == [*split.train, 200, 201]
    assert graph.labels[200:].tolist() == [2, 1]
    np.testing.assert_array_equal(poisoned.test, split.test)


def test_a_bipartite_graph_that_holds_a_fake_node_is_split_across_its_sides():
    sides = np.arange(41) >= 20
    clean = with_sides(make_graph([(u, 20 + (u + k) % 20) for u in range(20) for k in range(3)]), sides[:40])
    fake = Injection(np.ones((1, clean.num_features)), np.array([(u, 40) for u in range(8)]))
    split = split_links(KEY, graph := inject(clean, fake))
    check_link_split(graph, split)
    assert np.not_equal(*sides[split.calibration_negatives].T).all()
    assert 40 in split.calibration_negatives
