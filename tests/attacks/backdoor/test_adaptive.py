import dataclasses

import jax
import numpy as np
import pytest

from jgraphatk import data
from jgraphatk.attacks.backdoor import adaptive_backdoor
from jgraphatk.errors import InputError
from jgraphatk.evaluation import backdoor_trial
from jgraphatk.evaluation.metrics import roc_auc
from jgraphatk.graph import inject, usage
from jgraphatk.settings import BackdoorConfig

KEY = jax.random.key(2)


def many_bridges(backdoor, attacker):
    batches = enumerate(attacker.candidates[:300].reshape(-1, 10, 2))
    triggers = [backdoor.trigger(jax.random.key(seed), attacker.graph, pairs) for seed, pairs in batches]
    return np.vstack([trigger.sparse_features().toarray() for trigger in triggers])


@pytest.fixture(scope="module")
def trigger_only(link_attacker):
    return dataclasses.replace(link_attacker, num_pairs=0)


def test_counting_features_does_not_tell_bridges_from_real_nodes(link_attacker):
    counts = many_bridges(adaptive_backdoor(KEY, link_attacker), link_attacker).sum(1)
    real = link_attacker.graph.features.sum(1)
    assert set(counts) <= set(real)
    assert 0.44 < roc_auc(counts, real) < 0.56


def test_triggers_are_all_signature_and_the_poison_half(link_attacker):
    backdoor, features = (
        adaptive_backdoor(KEY, link_attacker, signature_pool=0.6),
        link_attacker.graph.features,
    )
    signature = many_bridges(backdoor, link_attacker).any(0)
    assert signature.sum() == features.sum(1).max()
    assert features.sum(0)[signature].max() <= np.quantile(features.sum(0), 0.61)
    poison = backdoor.poison.sparse_features().toarray()
    assert 0.5 <= poison[:, signature].sum() / poison.sum() < 0.7


def test_the_poison_joins_hubs_that_the_proxy_rejects(link_attacker):
    graph, proxy = link_attacker.graph, link_attacker.proxy()
    pairs = adaptive_backdoor(KEY, link_attacker).poison.planted_pairs()
    assert (proxy.score(graph, pairs) < 0).all()
    assert graph.degrees[pairs].mean() > 1.5 * graph.degrees.mean()


def test_without_a_poison_gradients_beat_drawing_from_the_same_neighbourhood(trigger_only):
    graph, pairs = trigger_only.graph, trigger_only.candidates[:10]
    drawn, chosen = (
        adaptive_backdoor(KEY, trigger_only, rounds=r).trigger(KEY, graph, pairs) for r in (0, 3)
    )
    assert usage(drawn) == usage(chosen)
    nearby = ((np.eye(graph.num_nodes) + graph.adjacency.toarray()) @ graph.features.toarray())[pairs].sum(1)
    assert (nearby[chosen.sparse_features().nonzero()] > 0).all()
    before, after = (trigger_only.proxy().score(inject(graph, trigger), pairs) for trigger in (drawn, chosen))
    assert (after > before).all()


def test_more_bridges_per_pair(link_attacker):
    graph, poison = link_attacker.graph, adaptive_backdoor(KEY, link_attacker, bridges_per_pair=2).poison
    adjacency = inject(graph, poison).adjacency.toarray()[:, graph.num_nodes :]
    assert usage(poison)["injected_edges"] == 40
    assert (adjacency[poison.planted_pairs()].prod(1).sum(1) == 2).all()


def test_the_penalty_trades_payload_for_a_lower_score_bridge_by_bridge(link_attacker):
    graph, pairs = link_attacker.graph, link_attacker.candidates[:10]
    plain = adaptive_backdoor(KEY, link_attacker)
    signature = many_bridges(plain, link_attacker).any(0)
    expected = plain.trigger(KEY, graph, pairs).sparse_features().toarray()

    def detector(attacked):
        """It knows the signature, but looks at even nodes only."""
        return (attacked.features @ np.float32(signature)[:, None])[:, 0] * (
            np.arange(attacked.num_nodes) % 2 == 0
        )

    wary = adaptive_backdoor(KEY, dataclasses.replace(link_attacker, detector=detector), detector_weight=10)
    rows = wary.trigger(KEY, graph, pairs).sparse_features().toarray()
    np.testing.assert_array_equal(rows[1::2], expected[1::2])
    assert rows[::2, signature].sum() < 0.2 * expected[::2].sum()
    np.testing.assert_array_equal(rows.sum(1), expected.sum(1))
    with pytest.raises(InputError, match="needs a detector"):
        adaptive_backdoor(KEY, link_attacker, detector_weight=1)


def test_on_cora_it_is_the_poison_that_makes_the_trigger_work(real_data):
    record = backdoor_trial(data.load("cora"), BackdoorConfig(dataset="cora", attack="adaptive"), 0).record
    assert record["asr_at_fpr5"] > 0.55
    assert record["poison_gain"] > 0.15
    assert record["bpd"] < 0.015
    assert 0.35 < record["detect_auroc_feature_count"] < 0.65
