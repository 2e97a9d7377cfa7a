"""Whole trainings of both tasks."""

import dataclasses
import logging

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score

from jgraphatk import data, models
from jgraphatk.errors import DivergedError, InputError
from jgraphatk.graph import (
    UNLABELLED,
    Injection,
    poison_links,
    poison_nodes,
    split_links,
    split_nodes,
    to_arrays,
    to_jraph,
)
from jgraphatk.graph.splits import make_link_split
from jgraphatk.settings import LINK_SCHEDULE, NODE_SCHEDULE, Schedule
from jgraphatk.settings.classifiers import CLASSIFIERS
from jgraphatk.training import fit_links, fit_nodes, node_data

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
    embeddings = np.asarray(predictor.embed(to_jraph(links.train_graph)))
    assert_allclose(logits, embeddings[pairs].prod(1).sum(1), atol=1e-4)


@pytest.mark.parametrize("node", [-1, 200])
def test_a_pair_outside_the_graph_is_refused(predictor, links, node):
    with pytest.raises(InputError, match="names node"):
        predictor.score(links.train_graph, np.array([(0, node)]))


@pytest.mark.exact
def test_two_runs_agree_exactly_and_seeds_share_a_compilation(predictor, links, small_graph, caplog):
    assert_array_equal(weights(fit_links(KEY, models.gae(), links, SHORT)), weights(predictor))
    key = jax.random.key(1)
    with jax.log_compiles(), caplog.at_level(logging.WARNING):
        other = fit_links(
            key, models.gae(), split_links(key, small_graph), Schedule(9, 3, SHORT.learning_rate)
        )
        jax.jit(lambda x: x + 1)(0.0)  # It shows that a compilation would be seen.
    assert not np.allclose(weights(other), weights(predictor))
    assert sum(message.startswith("Compiling") for message in caplog.messages) == 1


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


def test_the_cross_entropy_is_the_mean_over_the_given_nodes(small_graph, nodes):
    logits = np.random.default_rng(0).normal(size=(200, 3))
    probabilities = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    expected = -np.log(probabilities[nodes.val, small_graph.labels[nodes.val]]).mean()
    loss = jax.jit(node_data(small_graph, nodes).val.cross_entropy)(logits)
    assert loss == pytest.approx(expected, rel=1e-5)


def test_unlabelled_training_nodes_are_refused(small_graph, nodes):
    labels = np.where(np.arange(200) == nodes.train[0], UNLABELLED, small_graph.labels)
    with pytest.raises(InputError, match="labelled nodes only"):
        node_data(small_graph.replace(labels=labels), nodes)


def test_a_model_with_fewer_outputs_than_classes_is_refused(small_graph, nodes):
    with pytest.raises(InputError, match="2 outputs, and the labels name 3"):
        fit_nodes(KEY, models.gcn(2), small_graph, nodes)
    assert not jax.jit(lambda graph: fit_nodes(KEY, models.gcn(2), graph, nodes).finite)(
        to_arrays(small_graph)
    )


@pytest.mark.parametrize(
    "train", [np.arange(200) < 20, np.array([0, 200]), np.array([-1]), np.array([], int)]
)
def test_a_split_that_is_no_list_of_nodes_is_refused(small_graph, nodes, train):
    with pytest.raises(InputError, match="training and validation"):
        node_data(small_graph, nodes.replace(train=train))


@pytest.mark.parametrize(
    "settings", [(0, 0, 0.1), (10, -1, 0.1), (2.5, 0, 0.1), (10, 0, -0.1), (10, 0, np.nan)]
)
def test_a_senseless_schedule_is_refused(settings):
    with pytest.raises(InputError, match="must be"):
        Schedule(*settings)


def test_a_graphs_tuple_with_labels_trains_the_same_classifier(small_graph, nodes):
    expected = fit_nodes(KEY, models.gcn(3), small_graph, nodes, SHORT)
    found = fit_nodes(KEY, models.gcn(3), to_jraph(small_graph), nodes, SHORT, labels=small_graph.labels)
    assert_allclose(weights(found), weights(expected), atol=1e-4)
    with pytest.raises(InputError, match="`labels`"):
        fit_nodes(KEY, models.gcn(3), to_jraph(small_graph), nodes)


def test_a_poison_around_the_clean_matrix_trains_as_the_poisoned_graph_does(links):
    pairs = links.train_negatives[:3]
    edges = np.stack([pairs.ravel(), 200 + np.arange(3).repeat(2)], 1)
    poison = Injection(links.train_graph.features[:3], edges, flipped_pairs=pairs)
    laid_out, in_blocks = (
        fit_links(KEY, models.gae(), poison_links(s, poison), SHORT) for s in (links, links.on_device())
    )
    assert_allclose(in_blocks.losses.train, laid_out.losses.train, rtol=1e-3)


def test_any_optimiser_trains_even_one_with_a_line_search(small_graph, nodes):
    trained = fit_nodes(KEY, models.Sgc(3), small_graph, nodes, SHORT, optimizer=optax.lbfgs())
    assert trained.losses.train[-1] < 0.01 * trained.losses.train[0]


@pytest.mark.parametrize("patience", [0, 2])
def test_the_gradient_through_training_matches_a_finite_difference(small_graph, nodes, patience):
    edges = jnp.stack([nodes.train[:4], jnp.full(4, 200)], 1)

    def val_loss(edge_weights):
        graph, split = poison_nodes(small_graph, nodes, Injection(jnp.ones((1, 96)), edges, edge_weights))
        trained = fit_nodes(KEY, models.Sgc(3), graph, split, Schedule(20, patience, 0.02))
        return node_data(small_graph, nodes).val.cross_entropy(trained(small_graph))

    at, step, value = jnp.full(4, 0.5), 0.02 * jnp.eye(4), jax.jit(jax.value_and_grad(val_loss))
    expected = [(value(at + move)[0] - value(at - move)[0]) / 0.04 for move in step]
    assert np.abs(expected).max() > 1e-3
    assert_allclose(value(at)[1], expected, rtol=0.05, atol=2e-4)


def test_training_works_with_64_bit_numbers_switched_on(small_graph, links, nodes):
    with jax.enable_x64(True):
        trainings = (
            fit_nodes(KEY, models.gcn(3), small_graph, nodes, SHORT),
            fit_links(KEY, models.vgae(), links, SHORT),
        )
    assert all(trained.losses.train[-1] < trained.losses.train[0] for trained in trainings)


AUTOENCODERS = {
    "gae": models.gae(),
    "vgae": models.vgae(decoder=models.MlpDecoder()),
    "arga": models.arga(models.sage_encoder),
    "arvga": models.arvga(models.gat_encoder),
}


@pytest.mark.parametrize("name", [*AUTOENCODERS, *CLASSIFIERS])
def test_every_training_lowers_for_gpus_and_tpus(name, small_graph, links, nodes):
    def train(key):
        if name in AUTOENCODERS:
            return fit_links(key, AUTOENCODERS[name], links).losses.train
        return fit_nodes(key, CLASSIFIERS[name].load()(3), small_graph, nodes).losses.train

    exported = jax.export.export(jax.jit(train), platforms=["cuda", "tpu"])(KEY)
    assert "stablehlo.while" in exported.mlir_module()


def test_memory_per_device_falls_as_devices_are_added():
    graph = data.synthetic(nodes=3000, mean_degree=20)
    split, model = split_nodes(KEY, graph), models.gcn(graph.num_classes)

    def needed(devices):
        train = jax.jit(lambda arrays: fit_nodes(KEY, model, arrays, split).variables)
        memory = train.lower(to_arrays(graph, devices=devices)).compile().memory_analysis()
        return memory.argument_size_in_bytes + memory.temp_size_in_bytes

    one, two, four = map(needed, (1, 2, 4))
    assert four < 0.9 * two < 0.8 * one
