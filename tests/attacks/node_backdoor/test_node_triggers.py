"""The pieces of the node backdoors, against dense NumPy."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jgraphatk import graph as jg
from jgraphatk.attacks.node_backdoor import dpgba, gta, make_attacker, sba, ugba, worst
from jgraphatk.attacks.node_backdoor.dpgba import embedding_loss
from jgraphatk.attacks.node_backdoor.generator import Generator
from jgraphatk.attacks.node_backdoor.interface import check_triggers, wired
from jgraphatk.attacks.node_backdoor.surrogate import Outputs, Surrogate
from jgraphatk.attacks.node_backdoor.ugba import unlikeness
from jgraphatk.errors import BudgetError, InputError

KEY, HOSTS = jax.random.key(0), np.array([150, 120, 199, 101], np.int32)
SPLIT = jg.NodeSplit(*np.split(np.arange(100, dtype=np.int32), [40, 60]))


@pytest.fixture(scope="module")
def pose(small_graph):
    def posed(candidates=range(100, 200), hosts=4, target_class=1, **settings):
        return make_attacker(small_graph, SPLIT, np.array(candidates), hosts, target_class, **settings)

    return posed


def cosine(u, v):
    return u @ v / np.linalg.norm(u) / np.linalg.norm(v)


@pytest.mark.parametrize("unbounded", [True, False])
def test_training_sees_the_graph_that_the_trigger_builds(pose, small_graph, unbounded):
    @jax.jit
    def parts(attacker):
        generator, gcn, graph = Generator.init(KEY, attacker), Surrogate.init(KEY, attacker), attacker.graph
        triggers = generator(graph.features, HOSTS)
        penalty = unlikeness(triggers, graph.features, HOSTS, 0.1)
        return generator.trigger(graph, HOSTS), gcn, gcn(graph, HOSTS, triggers).logits, penalty

    injection, (first, second), logits, penalty = jax.device_get(parts(pose(unbounded=unbounded)))
    built = jg.inject(small_graph, injection)
    rows, looped = built.features.toarray(), built.adjacency.toarray() + np.eye(212)
    smooth = looped / np.sqrt(np.outer(looped.sum(1), looped.sum(1)))
    hidden = np.maximum(smooth @ rows @ first.kernel + first.bias, 0)
    assert_allclose(logits, smooth @ hidden @ second.kernel + second.bias, atol=1e-5)
    shortfalls = [max(0, 0.1 - cosine(rows[u], rows[v])) for u, v in injection.used_edges()]
    assert (
        4 < len(shortfalls) < 16 and penalty == pytest.approx(np.mean(shortfalls), abs=1e-5) and penalty > 0
    )
    assert unbounded != (built.has_binary_features and built.feature_counts[200:].max() <= 12)


def test_dpgbas_embedding_loss_is_its_formula(pose):
    attacker, rng = pose(), np.random.default_rng(0)
    hidden, logits = rng.random((200, 5), np.float32), rng.normal(size=(200, 3)).astype(np.float32)
    nodes, is_target = attacker.train.nodes, attacker.train.labels == 1
    sureness = np.exp(logits[:, 1]) / np.exp(logits).sum(1)
    anchors = sorted(nodes[is_target], key=lambda node: -sureness[node])[:10]

    def affinity(u, v):
        return np.exp(cosine(hidden[u], hidden[v]))

    contrasts = [
        np.log1p(sum(affinity(h, b) for b in nodes[~is_target]) / affinity(h, a))
        for h in HOSTS
        for a in anchors
    ]
    together = np.mean([cosine(hidden[u], hidden[v]) for u in HOSTS for v in HOSTS])
    found = jax.jit(embedding_loss)(attacker, Outputs(hidden, logits), HOSTS)
    assert found == pytest.approx(np.mean(contrasts) - together, abs=1e-4)


def test_sba_repeats_three_real_rows_and_runs_on_a_batch_of_keys(pose, small_graph):
    both = jax.vmap(sba, (0, None))(jax.random.split(KEY), pose(trigger_features=96))
    rows = np.asarray(both.poison.features).reshape(2, 4, 3, 96)
    assert (rows == rows[:, :1]).all() and (rows[0] != rows[1]).any()
    assert (rows[0, 0, :, None] == small_graph.features.toarray()[None]).all(2).any(1).all()


def test_sbas_generated_rows_keep_the_budget(pose, small_graph):
    backdoor = jax.device_get(sba(KEY, attacker := pose(), sba_rows="generated"))
    check_triggers(small_graph, backdoor.poison, backdoor.hosts, attacker.budget)
    assert_array_equal(backdoor.poison.features.sum(1), small_graph.features.nnz // 200)


@pytest.mark.parametrize("attack", [gta, ugba, dpgba])
def test_the_learned_attacks_trace_when_every_candidate_is_a_host(pose, attack):
    both = jax.eval_shape(jax.vmap(attack, (0, None)), jax.random.split(KEY), pose(HOSTS))
    assert both.poison.features.shape == (2, 12, 96)


def test_a_trigger_may_touch_its_host_alone(pose, small_graph):
    budget, rows = pose().budget, np.eye(12, 96)
    check_triggers(small_graph, wired(200, HOSTS, rows, np.ones((4, 3))), HOSTS, budget)
    for hosts in HOSTS - 1, HOSTS[[0, 0, 1, 2]]:
        with pytest.raises(BudgetError, match="one edge to its host"):
            check_triggers(small_graph, wired(200, hosts, rows, np.ones((4, 3))), HOSTS, budget)
    with pytest.raises(BudgetError, match="outside"):
        check_triggers(small_graph, wired(200, HOSTS, 2 * rows, np.ones((4, 3))), HOSTS, budget)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"target_class": 3}, "none of the graph's 3 classes"),
        ({"hosts": 101}, "exceed the 100 candidates"),
        ({"candidates": range(90, 200)}, "in no part of the split"),
        ({"unbounded": True, "trigger_features": 3}, "no effect"),
    ],
)
def test_mistakes_in_posing(pose, settings, cause):
    with pytest.raises(InputError, match=cause):
        pose(**settings)


def test_mistakes_in_calling(pose):
    with pytest.raises(InputError, match="out of range"):
        ugba(KEY, pose(), homophily_threshold=2.0)
    with pytest.raises(InputError, match="retrain"):
        worst(KEY, pose())
