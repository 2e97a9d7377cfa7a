"""Trained Flax models, and what a trial refuses to do with any trained model."""

import subprocess
import sys

import flax.linen as nn
import jax
import numpy as np
import pytest

from jgraphatk import defenses, models
from jgraphatk.errors import InputError, SettingError
from jgraphatk.evaluation import inject_trial
from jgraphatk.graph import split_nodes, to_arrays, with_node_split
from jgraphatk.models.custom import own_network
from jgraphatk.models.weights import save_weights
from jgraphatk.settings import InjectConfig, Schedule
from jgraphatk.sweeps import grid
from jgraphatk.sweeps.jobs import plan
from jgraphatk.training import fit_nodes, load_trained

KEY = jax.random.key(0)


class Linear(nn.Module):
    outputs: int

    @nn.compact
    def __call__(self, graph):
        kernel = self.param("kernel", nn.initializers.normal(), (graph.features.shape[1], self.outputs))
        return graph.adjacency.normalized() @ (graph.features @ kernel)


@pytest.fixture(scope="module")
def graph(small_graph):
    split = split_nodes(KEY, small_graph)
    return with_node_split(small_graph, split.train, split.val, split.test)


@pytest.fixture(scope="module")
def trained(graph):
    return fit_nodes(KEY, models.gcn(graph.num_classes), graph, split_nodes(KEY, graph), Schedule(5, 0, 0.01))


@pytest.fixture
def weights(trained, tmp_path):
    save_weights(tmp_path / "gcn.msgpack", trained.variables)
    return tmp_path / "gcn.msgpack"


def accuracy(logits, graph):
    return (logits.argmax(1) == graph.labels)[split_nodes(KEY, graph).test].mean()


def test_a_trial_scores_the_given_model_under_every_seed(graph, trained, weights):
    for seed, given in enumerate([{"model": trained}, {"model": "gcn", "weights": weights}]):
        record = inject_trial(graph, InjectConfig(attack="none", **given), seed).record
        assert record["accuracy_clean"] == accuracy(trained.logits(graph), graph)
        assert record["epochs_clean"] == 0


def test_a_users_variables_load_with_or_without_our_wrapper(graph, tmp_path):
    expected, variables = Linear(3).init_with_output(KEY, to_arrays(graph))
    wrapper = own_network(Linear, 3)
    for stored in variables, {"params": {"network": variables["params"]}}:
        save_weights(tmp_path / "own", stored)
        for model in Linear, wrapper:
            np.testing.assert_allclose(
                load_trained(model, graph, tmp_path / "own")(graph), expected, atol=1e-6
            )


def test_weights_of_another_shape_and_other_files_are_refused(graph, weights):
    with pytest.raises(SettingError, match=r"has the shape \(16,\) and theirs \(64,\)"):
        inject_trial(graph, InjectConfig(attack="none", hidden=16, weights=weights), 0)
    weights.write_text("id,label")
    with pytest.raises(InputError, match="no file of weights"):
        load_trained(Linear, graph, weights)
    with pytest.raises(InputError, match="cannot read"):
        load_trained(Linear, graph, weights.parent / "absent")


def test_a_defence_acts_at_inference_alone(graph, trained):
    record = inject_trial(graph, InjectConfig(model=trained, attack="none", defense="prune"), 0).record
    pruned = defenses.prune().inference(KEY, graph)
    assert record["accuracy_clean"] == accuracy(trained.logits(pruned), graph)
    assert record["defense_cost"] != 0


@pytest.mark.parametrize("defense", ["purify", "rdlf", "purify+noise"])
def test_a_defence_that_needs_training_is_refused(graph, trained, defense):
    with pytest.raises(SettingError, match="changes a model's training"):
        inject_trial(graph, InjectConfig(model=trained, defense=defense), 0)


def test_settings_of_training_and_a_new_split_are_refused(small_graph, trained):
    for given in {"model": trained}, {"weights": "net.pt"}:
        with pytest.raises(InputError, match="trained already"):
            InjectConfig(threat="poisoning", **given)
        with pytest.raises(InputError, match="`max_epochs` has no effect"):
            grid(InjectConfig, max_epochs=5, **given)
    with pytest.raises(SettingError, match="needs the split that it was trained with"):
        inject_trial(small_graph, InjectConfig(model=trained), 0)
    masks = np.arange(200)[:, None] % 2 == np.arange(2)[None]
    with pytest.raises(SettingError, match="has several splits"):
        inject_trial(with_node_split(small_graph, masks, None, ~masks), InjectConfig(model=trained), 0)


def test_a_trained_models_features_are_not_rescaled():
    assert InjectConfig(dataset="edges.csv", weights="net.pt").scale_features == "no"
    assert InjectConfig(dataset="edges.csv").scale_features == "auto"


def test_features_that_are_normalised_already_bring_a_warning(graph, trained, caplog):
    normalised = graph.replace(features=(graph.features / graph.features.sum(1)[:, None]).tocsr())
    load_trained(trained, graph)
    load_trained(trained, normalised, normalize_features=True)
    assert not caplog.text
    load_trained(trained, normalised)
    assert "set normalize_features" in caplog.text


def test_a_trial_is_keyed_by_the_content_of_the_weights_wherever_they_lie(tmp_path):
    def job(folder, content):
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / "net.pt").write_bytes(content)
        return plan([InjectConfig(weights=tmp_path / folder / "net.pt")], [0])[0]

    first, moved, changed = job("a", b"1"), job("b", b"1"), job("a", b"2")
    assert first.config_id == moved.config_id != changed.config_id
    assert first.files_hash == changed.files_hash


def test_pytorch_is_not_imported_until_it_is_needed():
    script = "import sys, jgraphatk.sweeps.execute, jgraphatk.evaluation; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
