"""The inductive protocol hides the test nodes from all training."""

import jax
import numpy as np
import pytest
import scipy.sparse as sp

from jgraphatk import graph as jg
from jgraphatk.defenses import Defense
from jgraphatk.errors import SettingError
from jgraphatk.evaluation import flip_trial, inject_trial, node_backdoor_trial
from jgraphatk.settings import FlipConfig, InjectConfig, NodeBackdoorConfig
from jgraphatk.training import fit_nodes

KEY = jax.random.key(0)


def memorise(key, graph, outputs):
    smooth = graph.adjacency.normalized()
    rows = smooth @ (smooth @ (graph.features @ jax.numpy.eye(graph.num_features)))
    return {"rows": rows, "kernel": 0.01 * jax.random.normal(key, (graph.num_features, outputs))}


def recall(params, graph):
    return jax.lax.stop_gradient(params["rows"]) @ params["kernel"]


def test_a_model_that_memorises_the_graph_gains_nothing_inductively(small_graph):
    seen, unseen = (
        flip_trial(
            small_graph, FlipConfig(model=(memorise, recall), attack="dice", protocol=protocol), 0
        ).record
        for protocol in ("transductive", "inductive")
    )
    assert seen["accuracy_attacked"] == seen["accuracy_clean"] > seen["accuracy_majority"] + 0.3
    assert unseen["accuracy_attacked"] < 0.5


def test_the_split_takes_each_class_apart():
    labels = np.repeat([0, 1, 2, -1], [101, 9, 1, 4])
    split = jg.split_by_class(KEY, jg.make_graph([(0, 114)], labels=labels))
    counts = [
        np.bincount(labels[part], minlength=3).tolist() for part in (split.train, split.val, split.test)
    ]
    assert counts == [[20, 4, 0], [20, 4, 0], [11, 1, 1]]
    assert len(np.unique(np.r_[split.train, split.val, split.test])) == 61


@pytest.mark.parametrize(("defense", "threat"), [("none", "poisoning"), ("adversarial", "evasion")])
def test_no_training_sees_a_test_node(small_graph, monkeypatch, defense, threat):
    trainings = []

    def spy(key, model, graph, split, *others, **options):
        trainings.append((jg.to_arrays(graph), split))
        return fit_nodes(key, model, graph, split, *others, **options)

    monkeypatch.setattr("jgraphatk.evaluation.node_victims.fit_nodes", spy)
    settings = {"attack": "random", "protocol": "inductive", "defense": defense, "threat": threat}
    inject_trial(small_graph, InjectConfig(**settings, max_epochs=3), 0)
    assert len(trainings) >= 2
    for graph, split in trainings:
        stays = np.setdiff1d(np.arange(200), split.test)
        adjacency, features = (
            np.asarray(part @ np.eye(part.shape[1], dtype=np.float32))
            for part in (graph.adjacency, graph.features)
        )
        assert not adjacency[split.test].any() and not features[split.test].any()
        assert (np.asarray(graph.labels)[split.test] == -1).all()
        assert not (sp.csr_array(adjacency[stays][:, stays]) != small_graph.adjacency[stays][:, stays]).nnz


def test_a_purifier_on_the_host_sees_no_test_label(small_graph):
    shown = []
    defense = Defense(training=lambda key, graph: shown.append(graph.labels) or graph)
    trial = flip_trial(small_graph, FlipConfig(attack="none", protocol="inductive", defense=defense), 0)
    assert np.flatnonzero(shown[0] == -1).tolist() == trial.arrays["idx_test"].tolist()


def test_a_model_from_which_no_edge_can_be_hidden_is_refused(small_graph):
    def unweighted(params, graph):
        (rows, columns, _), own = graph.adjacency.entries(), graph.features @ params["kernel"]
        return own.at[rows].add(own[columns])

    with pytest.raises(SettingError, match="whose weight is 0"):
        flip_trial(
            small_graph, FlipConfig(model=(memorise, unweighted), attack="none", protocol="inductive"), 0
        )


def test_an_inductive_ratio_counts_the_edges_at_the_test_nodes(small_graph):
    trial = flip_trial(small_graph, FlipConfig(attack="dice", protocol="inductive", edge_ratio=0.5), 0)
    touching = np.isin(small_graph.edges, trial.arrays["idx_test"]).any(1).sum()
    assert trial.record["flipped_edges"] == pytest.approx(touching / 2, rel=0.25)


def test_a_transductive_backdoor_hides_no_edge(small_graph):
    trial = node_backdoor_trial(small_graph, NodeBackdoorConfig(attack="none", protocol="transductive"), 0)
    assert len(trial.graph.edges) == len(small_graph.edges)
