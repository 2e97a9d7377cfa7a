"""What sets Single Node, ERB, Link-Backdoor and GTA apart."""

import collections
import dataclasses
import itertools

import jax
import networkx
import numpy as np
import pytest

from jgraphatk import models
from jgraphatk.attacks import backdoor
from jgraphatk.attacks.backdoor.erb import random_template
from jgraphatk.attacks.backdoor.link_backdoor import sign_step
from jgraphatk.attacks.backdoor.rows import FeatureRange
from jgraphatk.attacks.backdoor.triggers import TEMPLATE
from jgraphatk.errors import DivergedError, InputError
from jgraphatk.graph import inject, make_graph, to_arrays
from jgraphatk.settings import Schedule
from jgraphatk.training import fit_links

KEY = jax.random.key(2)


def no_proxy():
    raise AssertionError("this attack needs no model")


@pytest.fixture
def toy():
    """Columns are used 3, 1, 2, 0 and 1 times; nodes have 3, 2, 2 and 0 features."""
    features = [[1, 1, 1, 0, 0], [1, 0, 1, 0, 0], [1, 0, 0, 0, 1], [0, 0, 0, 0, 0]]
    candidates = np.array([(0, 2), (0, 3), (1, 2), (1, 3)], np.int32)
    return backdoor.Attacker(make_graph([(0, 1), (2, 3)], features), candidates, 2, no_proxy)


def test_single_node_by_hand(toy):
    poison = backdoor.single_node_backdoor(KEY, toy, trigger_features=2, selection="sparsest").poison
    assert poison.sparse_features().toarray().tolist() == [[0, 1, 0, 1, 0]]
    assert poison.planted_pairs().tolist() == [[1, 3], [0, 3]]
    assert sorted(poison.used_edges().tolist()) == [[0, 4], [1, 4], [3, 4]]


def test_single_node_takes_a_hundredth_of_the_columns_rounded_up(toy):
    wide = dataclasses.replace(toy, graph=make_graph(toy.graph.edges, np.eye(4, 250) / 2))
    assert backdoor.single_node_backdoor(KEY, wide).poison.sparse_features().data.tolist() == [0.5] * 3


def test_templates_are_distributed_as_erdos_renyi_graphs_redrawn_until_connected():
    def connected(slots):
        graph = networkx.Graph(TEMPLATE[list(slots)].tolist())
        return len(graph) == 4 and networkx.is_connected(graph)

    valid = set(filter(connected, itertools.product([False, True], repeat=5)))
    templates = jax.vmap(random_template, (0, None, None))(jax.random.split(KEY, 3000), np.ones(5, bool), 0.8)
    drawn = collections.Counter(map(tuple, templates.tolist()))
    assert drawn.keys() == valid
    # 8 trees, 5 graphs of four edges and the full one are connected.
    chances = np.array([8 * 0.8**3 * 0.2**2, 5 * 0.8**4 * 0.2, 0.8**5])
    by_size = [sum(count for slots, count in drawn.items() if sum(slots) == size) for size in (3, 4, 5)]
    np.testing.assert_allclose(np.divide(by_size, 3000), chances / chances.sum(), atol=0.03)


def test_erb_repeats_one_template_with_copies_of_real_nodes(link_attacker):
    graph = link_attacker.graph
    planted = backdoor.erdos_renyi_backdoor(
        KEY, dataclasses.replace(link_attacker, proxy=no_proxy), edge_probability=0.4
    )
    real, shapes = set(map(tuple, graph.features.toarray())), set()
    for seed, pairs in enumerate(link_attacker.candidates[:20].reshape(2, 10, 2)):
        trigger = planted.trigger(jax.random.key(seed), graph, pairs)
        assert set(map(tuple, trigger.sparse_features().toarray())) <= real
        adjacency = inject(graph, trigger).adjacency.toarray()
        for nodes in np.hstack([pairs, graph.num_nodes + np.arange(20).reshape(10, 2)]):
            shapes.add(adjacency[np.ix_(nodes, nodes)].tobytes())
    assert len(shapes) == 1


@pytest.mark.parametrize(
    ("scale", "limit", "expected"),
    [(1, None, [1, 0, 1, 0]), (1, 1, [0, 0, 1, 0]), (2, None, [2, 1.4, 0.6, 0]), (2, 2, [2, 0, 0.6, 0])],
)
def test_the_sign_step_by_hand(scale, limit, expected):
    values = FeatureRange.of(to_arrays(make_graph([(0, 1)], scale * np.eye(2, 4))))
    stepped = sign_step(values, scale * np.float32([[1, 1, 0, 0]]), np.float32([[-1, 5, -2, 1e-9]]), limit)
    np.testing.assert_allclose(stepped, [expected], rtol=1e-6)


def test_link_backdoor_hangs_rejected_pairs_on_two_shared_nodes(link_attacker):
    victim = backdoor.Victim(KEY, models.gae())
    attacker, n = dataclasses.replace(link_attacker, victim=victim), link_attacker.graph.num_nodes
    planted = backdoor.gradient_link_backdoor(KEY, attacker, access="white_box", rounds=0)
    pairs = planted.poison.planted_pairs()
    assert (planted.victim.score(attacker.graph, pairs) < 0).all()
    expected = {(end, new) for end in pairs.ravel() for new in (n, n + 1)} | {(n, n + 1)}
    assert set(map(tuple, planted.poison.used_edges())) == expected


def test_white_box_needs_the_victim_and_a_surrogate_leaves_it_alone(link_attacker):
    with pytest.raises(InputError, match="needs the victim"):
        backdoor.gradient_link_backdoor(KEY, link_attacker, access="white_box")
    knowing = dataclasses.replace(link_attacker, victim=backdoor.Victim(KEY, models.gae()))
    assert backdoor.gradient_link_backdoor(KEY, knowing, rounds=1).victim is None


def test_white_box_rounds_go_on_from_the_victims_own_training(link_attacker, link_split):
    """Without a poison, and with the same negatives throughout, they are just more epochs."""
    victim, schedule = backdoor.Victim(KEY, models.gae(), False), Schedule(5, 0, 0.003)
    attacker = link_attacker.replace(victim=victim, num_pairs=0, schedule=schedule)
    staged = backdoor.gradient_link_backdoor(KEY, attacker, access="white_box", rounds=2).victim
    whole = fit_links(KEY, models.gae(), link_split, Schedule(15, 0, 0.003), fresh_negatives=False)
    assert staged.epochs == 15
    np.testing.assert_allclose(*(model.embed(attacker.graph) for model in (staged, whole)), atol=1e-3)


def test_a_diverging_surrogate_fails_the_attack(link_attacker):
    graph = link_attacker.graph
    huge = link_attacker.replace(graph=graph.replace(features=graph.features * 1e30))
    with pytest.raises(DivergedError):
        backdoor.graph_trojaning_attack(KEY, huge)


def test_gta_reads_each_pairs_surroundings_and_nothing_else(link_attacker):
    graph, pairs = link_attacker.graph, link_attacker.candidates[:25]
    planted = backdoor.graph_trojaning_attack(KEY, link_attacker, rounds=0)
    together = planted.trigger(KEY, graph, pairs).sparse_features().toarray().reshape(25, -1)
    alone = planted.trigger(jax.random.key(9), graph, pairs[-1:]).sparse_features().toarray()
    np.testing.assert_array_equal(together[-1], alone.ravel())
    assert len(np.unique(together, axis=0)) > 20


@pytest.mark.parametrize("attack", [backdoor.gradient_link_backdoor, backdoor.graph_trojaning_attack])
def test_trigger_features_caps_every_new_node(attack, link_attacker):
    poison = attack(KEY, link_attacker, trigger_features=3, rounds=1).poison
    assert np.diff(poison.sparse_features().indptr).max() == 3
