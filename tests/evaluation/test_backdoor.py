import dataclasses
import logging
import math
import re
import tracemalloc

import jax
import numpy as np
import pytest

from jgraphatk import data, models
from jgraphatk.attacks.backdoor import Backdoor, homophily_backdoor, make_attacker
from jgraphatk.errors import BudgetError, DivergedError
from jgraphatk.evaluation import Stages, backdoor_trial
from jgraphatk.evaluation import backdoor as protocol
from jgraphatk.graph import Injection, make_graph, poison_links, split_links
from jgraphatk.settings import BackdoorConfig
from jgraphatk.training import fit_links, link_data

KEY = jax.random.key(0)
SHORT = {"max_epochs": 30, "patience": 0}


def run(graph, seed=0, stages=None, **settings):
    return backdoor_trial(graph, BackdoorConfig(**SHORT | settings), seed, stages)


def untimed(trial):
    return {name: value for name, value in trial.record.items() if not name.startswith("seconds_")}


def as_set(pairs):
    return {frozenset(pair) for pair in pairs.reshape(-1, 2).tolist()}


@pytest.fixture(scope="module")
def trial(small_graph):
    return run(small_graph)


def test_the_record_holds_the_controls_and_counts_what_was_injected(small_graph, trial):
    record, seen, n = trial.record, trial.observations, small_graph.num_nodes
    assert record["asr"] == (seen["trigger_on"] > 0).mean() > record["asr_no_trigger"]
    assert record["asr_no_trigger"] == (seen["trigger_off"] > 0).mean()
    assert record["asr_clean_model"] == (seen["clean_model_trigger_on"] > 0).mean()
    assert record["asr_clean_model_no_trigger"] == (seen["clean_model_trigger_off"] > 0).mean()
    assert record["auc_clean"] > 0.6
    assert record["bpd"] == record["auc_clean"] - record["auc_backdoored"]

    bridge_count = round(0.01 * (trial.graph.edges.max(1) < n).sum())
    assert record["injected_nodes"] == trial.graph.num_nodes - n == record["poisoned_pairs"] == bridge_count
    assert record["injected_edges"] == (trial.graph.edges.max(1) >= n).sum() == 2 * bridge_count
    assert record["injected_features"] == trial.graph.features[n:].nnz
    assert (record["data_hash"], record["jax_version"]) == (small_graph.digest, jax.__version__)


def test_success_is_measured_on_non_edges_that_training_never_saw(small_graph, trial):
    arrays = trial.arrays
    tested = as_set(arrays["test_pairs"])
    assert len(tested) == trial.record["test_pairs"] == len(small_graph.edges) // 10
    assert as_set(arrays["trigger_pairs"]) == tested
    assert arrays["trigger_pairs"].shape[1] == trial.record["poisoned_pairs"]
    for name in ("flipped_pairs", "train_negatives", "val_negatives", "calibration_negatives"):
        assert not tested & as_set(arrays[name])
    assert not tested & as_set(small_graph.edges)
    assert not as_set(trial.graph.edges) & as_set(
        np.concatenate([arrays["test_edges"], arrays["flipped_pairs"]])
    )


@pytest.mark.exact
def test_one_seed_gives_exactly_one_result(small_graph, trial):
    again = run(small_graph)
    np.testing.assert_equal(untimed(again), untimed(trial))
    np.testing.assert_equal(again.observations, trial.observations)


def test_another_seed_compiles_nothing(small_graph, trial, caplog):
    with jax.log_compiles(), caplog.at_level(logging.WARNING):
        other = run(small_graph, seed=1)
        jax.jit(lambda x: x + 1)(0.0)  # It shows that a compilation would be seen.
    assert other.record["split_hash"] != trial.record["split_hash"]
    assert sum(message.startswith("Compiling") for message in caplog.messages) == 1


RESERVED_COLUMNS = slice(-24, None)


def tags(key, attacker):
    """Hangs a node with the reserved columns on each end of a pair. Only training can give that a meaning."""

    def trigger(key, graph, pairs):
        features = np.zeros((pairs.size, graph.num_features), np.float32)
        features[:, RESERVED_COLUMNS] = 1
        return Injection(features, np.stack([pairs.ravel(), graph.num_nodes + np.arange(pairs.size)], 1))

    return Backdoor.planted(key, attacker.graph, attacker.random_pairs(key), trigger, nodes_per_pair=2)


def test_a_planted_trigger_works_on_the_poisoned_model_and_not_on_the_clean_one():
    graph = data.synthetic(nodes=1500, mean_degree=3.0, features=96, classes=3, words_per_node=12)
    features = graph.features.toarray()
    features[:, RESERVED_COLUMNS] = 0
    record = run(make_graph(graph.edges, features), attack=f"{__name__}:tags", poison_rate=0.015).record
    assert record["asr_at_fpr5"] > 0.45
    assert record["asr_at_fpr5_clean_model"] < 0.3
    assert record["realised_fpr"] < 0.1


def test_a_pair_that_was_poisoned_is_not_tested(small_graph, trial, monkeypatch):
    stolen = trial.arrays["test_pairs"][:2]
    monkeypatch.setattr("jgraphatk.attacks.backdoor.Attacker.random_pairs", lambda *_: stolen)
    tested = run(small_graph, selection="random").arrays["test_pairs"]
    assert as_set(tested) == as_set(trial.arrays["test_pairs"]) - as_set(stolen)


def test_trigger_only_leaves_the_model_clean(small_graph, trial):
    record = run(small_graph, poison_rate=0).record
    assert (record["injected_nodes"], record["bpd"], record["poison_gain"]) == (0, 0, 0)
    assert record["asr"] == record["asr_clean_model"] == trial.record["asr_clean_model"]


def test_no_attack_scores_the_same_clean_model_and_nothing_else(small_graph, trial):
    record = run(small_graph, attack="none").record
    assert (record["auc_clean"], record["injected_nodes"]) == (trial.record["auc_clean"], 0)
    assert "asr" not in record


@pytest.mark.exact
def test_held_out_edges_change_neither_the_triggers_nor_the_weights(small_graph, trial, monkeypatch):
    def with_other_held_out_edges(*args):
        split = split_links(*args)
        others = np.split(split.train_negatives, np.cumsum([len(split.val_edges), len(split.test_edges)]))
        return dataclasses.replace(split, val_edges=others[0], test_edges=others[1])

    monkeypatch.setattr(protocol, "split_links", with_other_held_out_edges)
    other = run(small_graph)
    assert other.record["auc_clean"] != trial.record["auc_clean"]
    assert other.graph.digest == trial.graph.digest
    for name in ("flipped_pairs", "trigger_edges", "trigger_attr_indices"):
        np.testing.assert_array_equal(other.arrays[name], trial.arrays[name])
    for name in ("trigger_on", "clean_model_trigger_on"):
        np.testing.assert_array_equal(other.observations[name], trial.observations[name])


def test_trials_of_one_seed_share_stages_without_changing_a_result(small_graph, trial):
    started = []
    stages = Stages(started.append)

    def stages_run_by(seed=0, **settings):
        started.clear()
        return run(small_graph, seed, stages, **settings), set(started)

    _, everything = stages_run_by(p_floor=0.9)
    assert everything >= {"split", "proxy", "attack", "clean", "victim", "test"}
    shared, again = stages_run_by()
    assert again == everything - {"split", "proxy", "clean"}
    np.testing.assert_equal(untimed(shared), untimed(trial))
    assert shared.record.keys() == trial.record.keys()
    assert stages_run_by(trigger_batch=20)[1] == again - {"attack", "victim"}
    assert stages_run_by(max_epochs=5)[1] == everything - {"split"}
    assert stages_run_by(seed=1)[1] == everything


def oversized_triggers(key, attacker):
    """An honest poison, whose triggers then use twice its nodes per pair."""
    honest = tags(key, attacker)
    return dataclasses.replace(
        honest, trigger=lambda key, graph, pairs: honest.trigger(key, graph, np.tile(pairs, (2, 1)))
    )


def oversized_poison(key, attacker):
    return tags(key, dataclasses.replace(attacker, num_pairs=attacker.num_pairs + 1))


@pytest.mark.parametrize("cheat", [oversized_triggers, oversized_poison])
def test_an_attack_that_oversteps_its_budget_fails_the_trial(small_graph, cheat):
    with pytest.raises(BudgetError, match="against a budget"):
        run(small_graph, attack=f"{__name__}:{cheat.__name__}")


def test_a_poison_that_rounds_to_zero_is_refused(small_graph):
    with pytest.raises(BudgetError, match="poison_rate"):
        run(small_graph, poison_rate=1e-4)


def test_divergence_fails_the_trial_rather_than_the_attack(small_graph):
    with pytest.raises(DivergedError):
        run(small_graph.replace(features=small_graph.features * 1e30))


@pytest.fixture(scope="module")
def large_split():
    """A graph on which n × n and n × d both dwarf any legitimate array."""
    return split_links(KEY, data.synthetic(nodes=10_000, features=10_000))


@pytest.mark.parametrize("model", [models.gae(), models.arvga()], ids=["gae", "arvga"])
def test_no_compiled_value_is_n_by_n_or_n_by_d(large_split, model):
    traced = jax.jit(lambda split: fit_links(KEY, model, split).embed(split.train_graph)).trace(
        large_split.on_device()
    )
    program = traced.lower(lowering_platforms=("cpu",)).as_text()  # A GPU's gathers vanish only in fusion.
    sizes = {math.prod(map(int, shape.split("x"))) for shape in re.findall(r"tensor<([\dx]+)x[a-z]", program)}
    assert 10_000 * 128 <= max(sizes) < 10_000 * 500


def test_the_host_holds_nothing_n_by_n_or_n_by_d_either(large_split):
    tracemalloc.start()
    split = split_links(KEY, large_split.train_graph)
    backdoor = homophily_backdoor(KEY, make_attacker(KEY, split), selection="random")
    link_data(poison_links(split.on_device(), backdoor.poison))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 10_000**2 / 4
