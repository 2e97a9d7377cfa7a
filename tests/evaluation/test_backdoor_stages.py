"""How a backdoor trial joins attacks, defences and detectors."""

import sys

import numpy as np
import pytest

from jgraphatk import models
from jgraphatk.attacks.backdoor import homophily_backdoor, worst
from jgraphatk.attacks.portfolio import run_race
from jgraphatk.evaluation import Stages, backdoor_trial
from jgraphatk.evaluation.detection import detection_metrics
from jgraphatk.graph import split_links
from jgraphatk.settings import BackdoorConfig

KNOWING = {"access": "white_box"}
WHITE_BOX = {"attack": "link_backdoor"} | KNOWING


def run(graph, stages=None, **settings):
    return backdoor_trial(graph, BackdoorConfig(max_epochs=30, patience=0, **settings), 0, stages)


def figures(trial):
    return {name: value for name, value in trial.record.items() if not name.startswith("seconds_")}


def test_detectors_judge_the_poison_and_the_triggers_apart(small_graph):
    trial = run(small_graph)
    expected, _ = detection_metrics(trial.graph, small_graph.num_nodes)
    assert {name: trial.record[name] for name in expected} == pytest.approx(expected, abs=0.01)
    assert 0.9 < trial.record["trigger_detect_auroc"] != trial.record["detect_auroc"]


def test_without_a_poison_they_judge_the_triggers(small_graph):
    record = run(small_graph, poison_rate=0).record
    assert record["detect_auroc"] == record["trigger_detect_auroc"] > 0.9
    assert record["detect_recall"] == record["trigger_detect_recall"]


@pytest.mark.parametrize(("defense", "retrained"), [("robust", set()), ("jaccard", {"victim"})])
def test_only_a_defence_that_changes_training_trains_again(small_graph, defense, retrained):
    started = []
    stages = Stages(started.append)
    run(small_graph, stages)
    started.clear()
    shared = run(small_graph, stages, defense=defense)
    assert set(started) == {"defended", "test"} | retrained
    np.testing.assert_equal(figures(shared), figures(run(small_graph, defense=defense)))


def test_a_white_box_attack_trains_the_clean_models_twin(small_graph):
    untouched = run(small_graph, rounds=0, **WHITE_BOX).observations
    np.testing.assert_allclose(untouched["trigger_off"], untouched["clean_model_trigger_off"], atol=0.01)
    record = run(small_graph, **WHITE_BOX).record
    assert record["epochs_backdoored"] == 30 + 4 * 20
    assert "seconds_victim" not in record


def test_a_white_box_attack_is_redone_for_another_victim(small_graph, monkeypatch):
    # The settings differ and the model does not, which saves compiling a second one.
    monkeypatch.setattr("jgraphatk.evaluation.backdoor.link_model", lambda config: models.gae())
    started = []
    stages = Stages(started.append)
    for model in ("gae", "vgae"):
        run(small_graph, stages, rounds=0, model=model, **WHITE_BOX)
    assert started.count("attack") == 2


def test_behind_a_defence_of_the_training_the_defender_trains_the_victim(small_graph):
    record = run(small_graph, defense="jaccard", rounds=1, **WHITE_BOX).record
    assert (record["epochs_backdoored"], record["adapted"]) == (30, 1)


def test_a_users_attack_queries_the_pipeline_that_is_then_tested(small_graph):
    victims = []

    def attack(key, attacker):
        backdoor = homophily_backdoor(key, attacker)
        victims.append(attacker.fit_victim and attacker.fit_victim(backdoor.poison))
        return backdoor

    blind, knowing = (run(small_graph, attack=attack, defense="jaccard", **each) for each in ({}, KNOWING))
    assert victims[0] is None
    assert (blind.record["adapted"], knowing.record["adapted"]) == (0, 1)
    n = small_graph.num_nodes
    real_edges = knowing.graph.edges[knowing.graph.edges.max(1) < n]
    logits = victims[1].score(small_graph.replace(edges=real_edges), knowing.arrays["test_pairs"])
    np.testing.assert_allclose(logits, knowing.observations["trigger_off"], atol=1e-4)


@pytest.mark.exact
def test_worst_names_its_winner_and_reads_no_held_out_pair(small_graph, monkeypatch):
    def with_other_test_pairs(*args):
        split = split_links(*args)
        spare = split.calibration_negatives[::-1]
        edges, non_edges = spare[: 2 * len(split.test_edges)].reshape(2, -1, 2)
        return split.replace(test_edges=edges, test_negatives=non_edges, calibration_negatives=spare)

    def recorded(*args, **settings):
        winner, race = run_race(*args, **settings | {"enough": 0})  # The other entries are tested apart.
        harms.append(race.harms)
        return winner, race

    harms = []
    monkeypatch.setattr(sys.modules[worst.__module__], "run_race", recorded)
    first = run(small_graph, attack="worst")
    monkeypatch.setattr("jgraphatk.evaluation.backdoor.split_links", with_other_test_pairs)
    second = run(small_graph, attack="worst")
    assert harms[0] == harms[1]
    assert first.graph.digest == second.graph.digest
    expected = {"attack": "worst", "access": "white_box", "worst_attack": "twins", "masked_gradient": 0}
    assert first.record.items() >= (expected | {"adapted": 1}).items()
    assert first.record["asr_at_fpr5"] == pytest.approx(harms[0]["twins"] + 0.05, abs=0.2)
