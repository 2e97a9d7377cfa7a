"""How a backdoor trial joins attacks, defences and detectors."""

import numpy as np
import pytest

from jgraphatk import models
from jgraphatk.errors import InputError
from jgraphatk.evaluation import Stages, backdoor_trial
from jgraphatk.evaluation.detection import detection_metrics
from jgraphatk.settings import BackdoorConfig

WHITE_BOX = {"attack": "link_backdoor", "access": "white_box"}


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


def test_a_white_box_attack_refuses_a_defence_of_the_training(small_graph):
    with pytest.raises(InputError, match="`access` to surrogate"):
        run(small_graph, defense="jaccard", **WHITE_BOX)
