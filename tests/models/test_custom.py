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
from jgraphatk.graph import Injection, attach_edges, attach_mask, inject, split_nodes, to_arrays, to_jraph
from jgraphatk.models.build import link_model, node_model
from jgraphatk.models.custom import own_network
from jgraphatk.models.graphs_tuple import as_graphs_tuple
from jgraphatk.models.weights import load_weights, save_weights
from jgraphatk.settings import BackdoorConfig, InjectConfig, Schedule
from jgraphatk.training import Classifier, fit_nodes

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


def in_both_modes(definition, graph):
    """A model's outputs in evaluation, its outputs in training under two keys, and its variables."""
    network, graph = own_network(definition, 3), to_arrays(graph)

    @jax.jit
    def outputs():
        variables = network.init(KEY, graph, False)
        trained = [network.apply(variables, graph, True, rngs={"dropout": k}) for k in jax.random.split(KEY)]
        return network.apply(variables, graph, False), *trained, variables

    return jax.device_get(outputs())


def ones(graph):
    return jnp.ones((graph.features.shape[0], 3))


def assert_dropout_is_on_in_training_only(definition, graph):
    evaluated, first, second, _ = in_both_modes(definition, graph)
    assert (set(evaluated.ravel()), set(first.ravel())) == ({1}, {0, 2})
    assert (first != second).any()


class RequiredField(nn.Module):
    deterministic: bool

    @nn.compact
    def __call__(self, graph):
        return nn.Dropout(0.5, deterministic=self.deterministic)(ones(graph))


class MergedField(nn.Module):
    deterministic: bool | None = None

    @nn.compact
    def __call__(self, graph, deterministic=None):
        deterministic = nn.merge_param("deterministic", self.deterministic, deterministic)
        return nn.Dropout(0.5, deterministic=deterministic)(ones(graph))


class OwnStream(nn.Module):
    outputs: int
    training: bool = True

    @nn.compact
    def __call__(self, graph):
        return nn.Dropout(0.5, deterministic=not self.training, rng_collection="noise")(ones(graph))


@pytest.mark.parametrize(
    "definition",
    [
        lambda outputs, deterministic: RequiredField(deterministic),
        RequiredField(True),
        MergedField(),
        MergedField(False),
        OwnStream,
        nn.Sequential([ones, nn.Dropout(0.5, deterministic=False)]),
    ],
    ids=["factory", "instance", "argument", "field and argument", "own stream", "held module"],
)
def test_a_linen_module_is_told_the_mode_through_its_fields(odd_graph, definition):
    assert_dropout_is_on_in_training_only(definition, odd_graph)


def test_a_module_that_is_held_twice_keeps_one_set_of_weights(odd_graph):
    shared = nn.Dense(3)
    *_, variables = in_both_modes(nn.Sequential([ones, shared, shared]), odd_graph)
    assert list(variables["params"]["network"]) == ["layers_1"]


def test_state_is_kept_penalties_are_paid_and_what_is_sown_is_dropped(small_graph):
    class Sowing(nn.Module):
        outputs: int

        @nn.compact
        def __call__(self, graph, train):
            logits, epochs = Linear(self.outputs)(graph, train), self.variable("stats", "epochs", lambda: 0)
            if train:
                epochs.value += 1
            self.sow("stats", "logits", logits)
            self.sow("activations", "logits", logits)
            self.sow("losses", "pull", (self.param("pulled", nn.initializers.zeros, ()) - 1) ** 2)
            return logits

    split = split_nodes(KEY, small_graph)
    variables = fit_nodes(KEY, own_network(Sowing, 3), small_graph, split, Schedule(30, 0, 0.01)).variables
    assert variables.keys() == {"params", "stats"} and variables["stats"] == {"network": {"epochs": 30}}
    assert variables["params"]["network"]["pulled"] == pytest.approx(0.3, abs=0.02)  # Adam moves 0.01 a step.


@pytest.fixture
def nnx():
    # Flax 0.12.12 cannot import its own NNX under JAX 0.12.2.
    return pytest.importorskip("flax.nnx", exc_type=ImportError)


@pytest.mark.parametrize("streams_at_call", [False, True])
def test_an_nnx_model_is_switched_by_train_and_eval(odd_graph, nnx, streams_at_call):
    class Net(nnx.Module):
        def __init__(self, inputs, outputs, *, rngs):
            self.dropout = nnx.Dropout(0.5, rngs=None if streams_at_call else rngs)

        def __call__(self, graph, rngs=None):
            return self.dropout(ones(graph), rngs=rngs if streams_at_call else None)

    assert_dropout_is_on_in_training_only(Net, odd_graph)
    with pytest.raises(InputError, match="a flax.nnx class"):
        own_network(Net(1, 3, rngs=nnx.Rngs(0)), 3)


def test_an_nnx_model_learns_and_is_scored_with_its_running_statistics(small_graph, nnx):
    class Net(nnx.Module):
        def __init__(self, inputs, outputs, *, rngs):
            self.linear = nnx.Linear(inputs, outputs, rngs=rngs)
            self.norm = nnx.BatchNorm(outputs, momentum=0.5, rngs=rngs)

        def __call__(self, graph):
            return self.norm(jraph.GraphConvolution(self.linear, add_self_edges=True)(graph).nodes)

    split = split_nodes(KEY, small_graph)
    trained = fit_nodes(KEY, own_network(Net, 3), small_graph, split, Schedule(30, 0, 0.01))
    logits = trained.logits(small_graph)
    assert (logits.argmax(1) == small_graph.labels).mean() > 0.5
    # Statistics of the batch would carry an isolated outlier to every other node.
    outlier = Injection(np.full((1, small_graph.num_features), 1e3), np.empty((0, 2), int))
    np.testing.assert_allclose(trained.logits(inject(small_graph, outlier))[:-1], logits, atol=1e-4)


@pytest.mark.parametrize("definition", [JraphGcn, jraph_pair])
def test_a_jraph_model_sees_exactly_the_graph_despite_unused_slots(small_graph, definition):
    network, arrays = own_network(definition, 3), to_arrays(small_graph)
    variables = jax.jit(network.init)(KEY, arrays)
    features, edges = np.eye(2, small_graph.num_features), np.array([[0, 200], [5, 201], [7, 201]])
    grown = attach_edges(arrays, jnp.asarray(features), jnp.asarray(edges), jnp.array([1.0, 1, 0]))

    plain = to_jraph(inject(small_graph, Injection(features, edges[:2])))
    direct = jax.jit(network.modules.evaluation.apply)({"params": variables["params"]["network"]}, plain)
    got = jax.jit(network.apply)(variables, grown)
    np.testing.assert_allclose(got, getattr(direct, "nodes", direct), atol=1e-5)


def test_the_graphs_tuple_is_padded_as_jraph_pads(small_graph):
    got = jraph.unpad_with_graphs(jax.jit(as_graphs_tuple)(to_arrays(small_graph)))
    for field in ("nodes", "senders", "receivers", "n_node", "n_edge"):
        np.testing.assert_array_equal(getattr(got, field), getattr(to_jraph(small_graph), field))


def summing(weights_of):
    """A jraph model that returns A X."""

    def apply(params, graph):
        messages = weights_of(graph.edges) * graph.nodes[graph.senders]
        return jraph.segment_sum(messages, graph.receivers, len(graph.nodes))

    return lambda key, graph: jnp.zeros(()), apply


def mask_gradient(definition, graph):
    network, arrays = own_network(definition, graph.num_features), to_arrays(graph)
    variables, fake = jax.jit(network.init)(KEY, arrays), jnp.ones((1, graph.num_features))
    slope = jax.grad(lambda mask: network.apply(variables, attach_mask(arrays, fake, mask)).sum())
    return jax.jit(slope)(jnp.eye(1, graph.num_nodes))[0]


@pytest.mark.parametrize("weights_of", [lambda e: e, lambda e: e[:, None], lambda e: 1 if e is None else e])
def test_a_jraph_model_that_reads_weights_has_gradients_to_present_and_absent_edges(odd_graph, weights_of):
    expected = odd_graph.features.sum(1) + odd_graph.num_features  # Each end receives the other's features.
    np.testing.assert_allclose(mask_gradient(summing(weights_of), odd_graph), expected, rtol=1e-5)


class Concatenating(nn.Module):
    outputs: int

    @nn.compact
    def __call__(self, graph):
        return jraph.GraphNetwork(*(jraph.concatenated_args(nn.Dense(self.outputs)) for _ in range(2)))(graph)


@pytest.mark.parametrize("definition", [JraphGcn, summing(lambda edges: edges > 0), Concatenating])
def test_a_jraph_model_without_such_gradients_is_refused_rather_than_given_zeros(odd_graph, definition):
    with pytest.raises(InputError, match="by transfer"):
        mask_gradient(definition, odd_graph)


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


def test_only_variables_are_saved(tmp_path):
    with pytest.raises(InputError, match="give its `variables`"):
        save_weights(tmp_path / "weights", Classifier(models.gcn(3), {"params": {}}))
