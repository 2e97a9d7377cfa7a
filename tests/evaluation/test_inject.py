import jax
import numpy as np
import pytest
from scipy.stats import wasserstein_distance

from jgraphatk.errors import InputError
from jgraphatk.evaluation import Stages, inject_trial
from jgraphatk.graph import UNLABELLED
from jgraphatk.settings import BackdoorConfig, InjectConfig
from jgraphatk.training import fit_nodes


@pytest.fixture(scope="module")
def run(small_graph):
    started = []
    stages = Stages(started.append)

    def trial(graph=small_graph, **settings):
        started.clear()
        size = (
            {} if {"node_ratio"} & settings.keys() or settings.get("attack") == "none" else {"fake_nodes": 4}
        )
        return inject_trial(graph, InjectConfig(max_epochs=80, **size, **settings), 0, stages)

    trial.started = started
    return trial


def test_the_attack_hurts_and_its_control_does_not(run, small_graph):
    trial = run()
    record = trial.record
    assert record["accuracy_attacked"] < record["accuracy_clean"] - 0.05
    assert record["accuracy_random"] == pytest.approx(record["accuracy_clean"], abs=0.03)
    assert (record["injected_nodes"], record["injected_edges"]) == (4, 4 * 2 * len(small_graph.edges) // 200)
    assert record["injected_features"] == trial.graph.features[200:].nnz
    shift = wasserstein_distance(small_graph.homophily, trial.graph.homophily)
    assert record["homophily_shift"] == pytest.approx(shift, rel=1e-4)


def test_one_attack_serves_other_victims_and_threats(run):
    evasion = run()
    for other in ({"model": "sgc"}, {"threat": "poisoning"}, {"defense": "rdlf"}):
        trial = run(**other)
        assert "attack" not in run.started
        assert trial.graph.digest == evasion.graph.digest
        assert trial.record["accuracy_attacked"] < trial.record["accuracy_clean"]


def test_poisoning_trains_on_the_injected_graph(run, monkeypatch):
    evaded, sizes = run().record, []

    def counted(key, model, graph, *rest, **options):
        sizes.append(graph.num_nodes)
        return fit_nodes(key, model, graph, *rest, **options)

    monkeypatch.setattr("jgraphatk.evaluation.node_victims.fit_nodes", counted)
    run()
    assert sizes == []
    assert run(threat="poisoning").record["accuracy_clean"] == evaded["accuracy_clean"]
    assert sizes[0] == 204


def test_white_box_attacks_each_victim_itself(run):
    transfer, direct = (run(model="sgc", access=access) for access in ("transfer", "white_box"))
    assert "attack" in run.started
    assert direct.graph.digest != transfer.graph.digest
    assert direct.record["accuracy_attacked"] < direct.record["accuracy_clean"] - 0.05


def test_targets_are_test_nodes_of_other_classes(run, small_graph):
    trial = run(target_class=2, num_targets=20, homophily_weight=0.0)
    targets = trial.arrays["idx_target"]
    assert len(targets) == trial.record["targets"] == 20
    assert np.isin(targets, trial.arrays["idx_test"]).all()
    assert (small_graph.labels[targets] != 2).all()
    assert trial.record["target_success"] > trial.record["target_success_clean"] + 0.2


def test_unlabelled_nodes_stay_out_of_every_split(run, small_graph):
    labels = np.where(np.arange(200) % 10, small_graph.labels, UNLABELLED)
    trial = run(small_graph.replace(labels=labels), attack="none")
    assert sorted(np.concatenate(list(trial.arrays.values()))) == np.flatnonzero(labels >= 0).tolist()
    assert trial.record["injected_nodes"] == 0


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({"node_ratio": 0.001}, "rounds to zero"), ({"target_class": 0, "num_targets": 999}, "fewer targets")],
)
def test_an_impossible_attack_is_refused_before_any_training(run, settings, cause):
    with pytest.raises(InputError, match=cause):
        run(**settings)
    assert not {"surrogate", "clean"} & set(run.started)


def test_the_record_names_the_graph_that_was_given(run, small_graph):
    assert run(small_graph.replace(name="cora"), attack="none").record["dataset"] == "cora"
    assert run(small_graph.replace(name=None), attack="none").record["dataset"] == "custom"


def test_the_majority_class_is_that_of_the_training_nodes(run, small_graph):
    labels = (np.arange(200) % 4 == 0).astype(np.int32)
    trial = run(small_graph.replace(labels=labels), attack="none")
    assert trial.record["accuracy_majority"] == (trial.arrays["idx_test"] % 4 != 0).mean()


@pytest.mark.exact
def test_64_bit_numbers_change_no_figure(run, small_graph):
    expected = run().record["accuracy_attacked"]
    with jax.enable_x64(True):
        trial = inject_trial(small_graph, InjectConfig(max_epochs=80, fake_nodes=4), 0)
    assert trial.record["accuracy_attacked"] == expected


@pytest.mark.parametrize(
    ("config", "seed"), [(BackdoorConfig(), 0), (InjectConfig(), -1), (InjectConfig(), 0.5)]
)
def test_another_tasks_config_or_a_bad_seed_is_refused(small_graph, config, seed):
    with pytest.raises(InputError, match="InjectConfig|a seed"):
        inject_trial(small_graph, config, seed)


def test_a_long_training_tells_its_epochs(small_graph, monkeypatch):
    def told():
        stages = []
        inject_trial(small_graph, InjectConfig(attack="none", max_epochs=3), 0, Stages(stages.append))
        jax.effects_barrier()
        return stages

    assert told() == ["split", "clean"]
    monkeypatch.setattr("jgraphatk.training.progress._LEAST_ENTRIES", (100, 100))
    assert told() == ["split", "clean", "clean, epoch 1", "clean, epoch 2", "clean, epoch 3"]
