"""Whole trainings of both tasks."""

import dataclasses

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score

from jgraphatk import data, models
from jgraphatk.errors import DivergedError, InputError
from jgraphatk.graph import UNLABELLED, split_links, split_nodes, to_jraph
from jgraphatk.graph.splits import make_link_split
from jgraphatk.settings import LINK_SCHEDULE, NODE_SCHEDULE
from jgraphatk.settings.inject import CLASSIFIERS
from jgraphatk.training import fit_links, fit_nodes, loop
from jgraphatk.training.link_data import link_data
from jgraphatk.training.links import LinkObjective
from jgraphatk.training.nodes import NodeObjective, node_data

KEY = jax.random.key(0)
SHORT = dataclasses.replace(LINK_SCHEDULE, max_epochs=15, patience=0)


def weights(trained):
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(trained.variables)])


@pytest.fixture(scope="module")
def links(small_graph):
    return split_links(KEY, small_graph)


@pytest.fixture(scope="module")
def nodes(small_graph):
    return split_nodes(KEY, small_graph, train=0.2)


@pytest.fixture(scope="module")
def predictor(links):
    return fit_links(KEY, models.gae(), links, SHORT)


def test_a_link_predictor_learns_and_takes_a_graphs_tuple(predictor, links):
    pairs = np.r_[links.test_edges, links.test_negatives]
    logits = predictor.score(links.train_graph, pairs)
    assert roc_auc_score(np.arange(len(pairs)) < len(links.test_edges), logits) > 0.65
    embeddings = predictor.embed(to_jraph(links.train_graph))
    assert_allclose(logits, embeddings[pairs].prod(1).sum(1), atol=1e-4)


@pytest.mark.parametrize("node", [-1, 200])
def test_a_pair_outside_the_graph_is_refused(predictor, links, node):
    with pytest.raises(InputError, match="names a node"):
        predictor.score(links.train_graph, np.array([(0, node)]))


@pytest.mark.exact
def test_two_runs_agree_exactly_and_seeds_share_a_trace(predictor, links, small_graph):
    traces = loop._run._cache_size()
    assert_array_equal(weights(fit_links(KEY, models.gae(), links, SHORT)), weights(predictor))
    for key in map(jax.random.key, (1, 2)):
        other = fit_links(key, models.gae(), split_links(key, small_graph), SHORT)
        assert not np.allclose(weights(other), weights(predictor))
    assert loop._run._cache_size() == traces


@pytest.mark.exact
def test_held_out_edges_do_not_change_the_weights(links):
    def trained(val_edges, test_edges):
        split = make_link_split(np.random.default_rng(0), links.train_graph, val_edges, test_edges)
        return weights(fit_links(KEY, models.gae(), split, SHORT))

    others = links.test_negatives[: len(links.val_edges)], links.train_negatives[:50]
    assert_array_equal(trained(links.val_edges, links.test_edges), trained(*others))


def test_fixed_negatives_train_other_weights(predictor, links):
    fixed = fit_links(KEY, models.gae(), links, SHORT, fresh_negatives=False)
    assert np.abs(weights(fixed) - weights(predictor)).max() > 0.01


def test_an_overflow_raises(links):
    graph = links.train_graph.replace(features=links.train_graph.features * np.float32(1e30))
    with pytest.raises(DivergedError, match="scale the features"):
        fit_links(KEY, models.gae(), dataclasses.replace(links, train_graph=graph), SHORT)


@pytest.mark.parametrize("devices", [2, 4])
def test_devices_share_a_link_training(predictor, links, devices):
    shared = fit_links(KEY, models.gae(), links, dataclasses.replace(SHORT, devices=devices))
    assert_allclose(shared.embed(links.train_graph), predictor.embed(links.train_graph), atol=5e-3)


@pytest.mark.parametrize("name", ["gcn", "robust_gcn", "rgat", "gnn_guard"])
def test_a_classifier_learns_without_test_labels(name, small_graph, nodes):
    hidden = np.where(np.isin(np.arange(200), nodes.test), UNLABELLED, small_graph.labels)
    classifier = fit_nodes(KEY, CLASSIFIERS[name].load()(3), small_graph.replace(labels=hidden), nodes)
    assert (classifier.logits(small_graph).argmax(1) == small_graph.labels)[nodes.test].mean() > 0.65


def test_devices_share_a_node_training(small_graph, nodes):
    def logits(devices):
        schedule = dataclasses.replace(NODE_SCHEDULE, max_epochs=5, patience=0, devices=devices)
        return fit_nodes(KEY, models.GnnGuard(3), small_graph, nodes, schedule).logits(small_graph)

    assert_allclose(logits(4), logits(1), atol=1e-3)


def test_the_cross_entropy_leaves_padding_out(small_graph, nodes):
    logits = np.random.default_rng(0).normal(size=(264, 3))
    probabilities = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    expected = -np.log(probabilities[nodes.val, small_graph.labels[nodes.val]]).mean()
    loss = jax.jit(node_data(small_graph, nodes).val.cross_entropy)(logits)
    assert loss == pytest.approx(expected, rel=1e-5)


def test_unlabelled_training_nodes_are_refused(small_graph, nodes):
    labels = np.where(np.arange(200) == nodes.train[0], UNLABELLED, small_graph.labels)
    with pytest.raises(InputError, match="labelled nodes only"):
        node_data(small_graph.replace(labels=labels), nodes)


AUTOENCODERS = {
    "gae": models.gae(),
    "vgae": models.vgae(decoder=models.MlpDecoder()),
    "arga": models.arga(models.sage_encoder),
    "arvga": models.arvga(models.gat_encoder),
}


@pytest.mark.parametrize("name", [*AUTOENCODERS, *CLASSIFIERS])
def test_every_training_step_lowers_for_gpus_and_tpus(name, small_graph, links, nodes):
    if name in AUTOENCODERS:
        objective, data = LinkObjective(AUTOENCODERS[name]), link_data(KEY, links)
    else:
        objective, data = NodeObjective(CLASSIFIERS[name].load()(3)), node_data(small_graph, nodes)
    leaves, structure = jax.tree.flatten(data)

    def train(key, leaves):
        return jax.tree.leaves(
            loop._run.__wrapped__(key, objective, jax.tree.unflatten(structure, leaves), 5, 2)
        )

    exported = jax.export.export(jax.jit(train), platforms=["cuda", "tpu"])(KEY, leaves)
    assert "cpu_csr" not in exported.mlir_module()


def test_memory_per_device_falls_as_devices_are_added():
    graph = data.synthetic(nodes=3000, mean_degree=20)
    split, objective = split_nodes(KEY, graph), NodeObjective(models.gcn(graph.num_classes))

    def needed(devices):
        compiled = loop._run.lower(KEY, objective, node_data(graph, split, devices), 1, 0).compile()
        memory = compiled.memory_analysis()
        return memory.argument_size_in_bytes + memory.temp_size_in_bytes

    one, two, four = map(needed, (1, 2, 4))
    assert four < 0.9 * two < 0.8 * one
