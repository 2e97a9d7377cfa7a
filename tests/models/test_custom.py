"""Users' own models and attacks, named by import path as on the command line."""

import pickle
import sys

import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
import numpy as np
import pytest

from jgraphatk import models
from jgraphatk.errors import BudgetError, InputError
from jgraphatk.evaluation.backdoor import backdoor_trial
from jgraphatk.evaluation.inject import inject_trial
from jgraphatk.graph import Injection, attach_edges, attach_mask, inject, to_arrays, to_jraph
from jgraphatk.models.build import link_model, node_model
from jgraphatk.models.custom import own_network
from jgraphatk.models.graphs_tuple import as_graphs_tuple
from jgraphatk.models.weights import load_weights, save_weights
from jgraphatk.settings import BackdoorConfig, InjectConfig
from jgraphatk.training import Classifier

KEY = jax.random.key(0)
EPOCHS = {"max_epochs": 30, "patience": 0}


class Linear(nn.Module):
    outputs: int

    @nn.compact
    def __call__(self, graph, train):
        kernel = self.param(
            "kernel", nn.initializers.glorot_uniform(), (graph.features.shape[1], self.outputs)
        )
        smoothed = graph.adjacency.normalized() @ (graph.features @ kernel)
        return nn.Dropout(0.1, deterministic=not train)(smoothed)


class JraphGcn(nn.Module):
    hidden: int = 16
    num_classes: int = 0

    @nn.compact
    def __call__(self, graph):
        graph = jraph.GraphConvolution(nn.Dense(self.hidden), add_self_edges=True)(graph)
        graph = graph._replace(nodes=nn.relu(graph.nodes))
        return jraph.GraphConvolution(nn.Dense(self.num_classes), add_self_edges=True)(graph)


def _init(key, graph, outputs):
    return [(0.1 * jax.random.normal(key, (graph.features.shape[1], outputs)), jnp.zeros((1, outputs)))]


def _apply(params, graph):
    ((kernel, bias),) = params
    return graph.adjacency.normalized() @ (graph.features @ kernel) + bias


PAIR = _init, _apply


def jraph_pair(width):
    def apply(params, graph, key):
        messages = graph.nodes @ params
        return messages + jraph.segment_sum(messages[graph.senders], graph.receivers, len(messages))

    return lambda key, graph: 0.01 * jax.random.normal(key, (graph.nodes.shape[1], width)), apply


def lone_node(key, problem):
    return Injection(np.eye(1, problem.num_features), np.array([[0, problem.num_nodes]]))


def cheat(key, problem):
    return Injection(np.eye(1, problem.num_features), np.array([[0, 1]]))


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    module = type(sys)("mine")
    vars(module).update(globals())
    monkeypatch.setitem(sys.modules, "mine", module)


@pytest.mark.parametrize("name", ["Linear", "PAIR", "JraphGcn"])
def test_each_kind_of_model_learns_and_is_attacked_in_both_tasks(small_graph, name):
    nodes = inject_trial(small_graph, InjectConfig(model=f"mine:{name}", attack="random", **EPOCHS), 0).record
    assert nodes["accuracy_clean"] > 0.5  # Chance is a third.
    assert (nodes["model"], nodes["injected_nodes"]) == (f"mine:{name}", 2)
    config = BackdoorConfig(model=f"mine:{name}", selection="random", **EPOCHS)
    links = backdoor_trial(small_graph, config, 0).record
    assert links["auc_clean"] > 0.6
    assert links["injected_nodes"] == links["poisoned_pairs"] > 0


def test_an_nnx_class_with_batch_norm_and_dropout_learns(small_graph, monkeypatch):
    # Flax 0.12.12 cannot import its own NNX under JAX 0.12.2.
    nnx = pytest.importorskip("flax.nnx", exc_type=ImportError)

    class NnxNet(nnx.Module):
        def __init__(self, inputs, outputs, *, rngs):
            self.linear, self.norm = (
                nnx.Linear(inputs, outputs, rngs=rngs),
                nnx.BatchNorm(outputs, momentum=0.5, rngs=rngs),
            )
            self.dropout = nnx.Dropout(0.1, rngs=rngs)

        def __call__(self, graph, train):
            graph = jraph.GraphConvolution(self.linear, add_self_edges=True)(graph)
            return self.dropout(
                self.norm(graph.nodes, use_running_average=not train), deterministic=not train
            )

    monkeypatch.setattr(sys.modules["mine"], "NnxNet", NnxNet, raising=False)
    record = inject_trial(small_graph, InjectConfig(model="mine:NnxNet", attack="none", **EPOCHS), 0).record
    assert record["accuracy_clean"] > 0.5


@pytest.mark.parametrize("definition", [JraphGcn, jraph_pair])
def test_a_jraph_model_sees_exactly_the_graph_despite_padding_and_attached_nodes(small_graph, definition):
    network, padded = own_network(definition, 3), to_arrays(small_graph, padded=True)
    variables = jax.jit(network.init)(KEY, padded)
    n, rows, features = small_graph.num_nodes, padded.num_rows, np.eye(2, small_graph.num_features)
    edges = np.array([[0, 0], [5, 1], [7, 1]])
    grown = attach_edges(
        padded, jnp.asarray(features), jnp.asarray(edges + [0, rows]), jnp.array([1.0, 1, 0])
    )
    got = np.asarray(jax.jit(network.apply)(variables, grown))[np.asarray(grown.is_node)]

    plain = to_jraph(inject(small_graph, Injection(features, edges[:2] + [0, n])))
    direct = jax.jit(network.network.apply)({"params": variables["params"]["network"]}, plain)
    np.testing.assert_allclose(got, getattr(direct, "nodes", direct), atol=1e-5)


def test_the_graphs_tuple_is_padded_as_jraph_pads(small_graph):
    padded, _ = jax.jit(as_graphs_tuple)(to_arrays(small_graph, padded=True))
    got, expected = jraph.unpad_with_graphs(padded), to_jraph(small_graph)
    for field in ("nodes", "senders", "receivers", "n_node", "n_edge"):
        np.testing.assert_array_equal(getattr(got, field), getattr(expected, field))


def test_edge_gradients_reach_a_native_model_and_are_refused_by_a_jraph_model(small_graph):
    graph = to_arrays(small_graph)

    def gradient(definition):
        network = own_network(definition, 3)
        variables, features = jax.jit(network.init)(KEY, graph), jnp.ones((1, small_graph.num_features))
        mask = jnp.zeros((1, small_graph.num_nodes))
        return jax.jit(jax.grad(lambda m: network.apply(variables, attach_mask(graph, features, m)).sum()))(
            mask
        )

    assert np.asarray(gradient(PAIR)).all()
    with pytest.raises(InputError, match="by transfer"):
        gradient(JraphGcn)


def test_a_factory_of_closures_gives_equal_models_so_that_seeds_share_a_compilation():
    config = InjectConfig(model="mine:jraph_pair")
    assert node_model(config, 3) == node_model(config, 3)


def test_an_own_encoder_serves_a_variational_autoencoder(small_graph):
    model, graph = link_model(BackdoorConfig(model="vgae", encoder="mine:Linear")), to_arrays(small_graph)
    embeddings, _ = jax.eval_shape(lambda: model.init_with_output(KEY, graph, method="encode"))
    assert model.variational and embeddings.shape == (small_graph.num_nodes, 64)


@pytest.mark.parametrize(
    ("definition", "message"),
    [
        (Linear(5), r"shape \(200, 5\).* 3 outputs"),
        ((_init, lambda params, graph: (_apply(params, graph), 0)), "returned a tuple"),
        (lambda depth, width: None, "needs the arguments depth, width"),
        (lambda outputs: print, "must make a flax.linen module"),
        (7, "not a model"),
    ],
)
def test_a_model_that_does_not_fit_is_refused(small_graph, definition, message):
    with pytest.raises(InputError, match=message):
        jax.eval_shape(own_network(definition, 3).init, KEY, to_arrays(small_graph))


def test_an_own_attack_is_counted_and_checked_like_ours(small_graph):
    record = inject_trial(small_graph, InjectConfig(attack="mine:lone_node", **EPOCHS), 0).record
    assert [record[f"injected_{what}"] for what in ("nodes", "edges", "features")] == [1, 1, 1]
    with pytest.raises(BudgetError, match="two original nodes"):
        inject_trial(small_graph, InjectConfig(attack="mine:cheat", **EPOCHS), 0)


@pytest.mark.parametrize("network", [models.gcn(3), own_network(PAIR, 3)], ids=["ours", "pair"])
@pytest.mark.exact
def test_weights_come_back_exactly(small_graph, tmp_path, network):
    before = Classifier(network, jax.jit(network.init)(KEY, to_arrays(small_graph)))
    save_weights(tmp_path / "weights", before.variables)
    after = Classifier(network, load_weights(tmp_path / "weights"))
    np.testing.assert_array_equal(after.logits(small_graph), before.logits(small_graph))


@pytest.mark.parametrize("content", [b"", b"\x81\xa1a\x01", pickle.dumps({"params": {}})])
def test_a_file_that_holds_no_weights_is_refused(tmp_path, content):
    (tmp_path / "weights").write_bytes(content)
    with pytest.raises(InputError, match="save_weights"):
        load_weights(tmp_path / "weights")
