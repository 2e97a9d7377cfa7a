"""Trained PyTorch models, held against PyTorch Geometric itself."""

import argparse
import functools
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jgraphatk import data
from jgraphatk.errors import InputError, SettingError
from jgraphatk.evaluation import inject_trial
from jgraphatk.graph import (
    Injection,
    attach_edges,
    from_pyg,
    inject,
    split_nodes,
    to_arrays,
    to_pyg,
    with_node_split,
)
from jgraphatk.settings import InjectConfig
from jgraphatk.sweeps.jobs import plan
from jgraphatk.training import load_trained
from jgraphatk.training.trained import is_slow

torch = pytest.importorskip("torch")
pyg = pytest.importorskip("torch_geometric.nn")
F = torch.nn.functional

NODES, WIDTH, CLASSES = 200, 96, 3
# Two fake nodes, a candidate edge of weight 0, and a third fake node that stays alone.
FAKES = np.random.default_rng(0).random((3, WIDTH), np.float32)
EDGES, WEIGHTS = np.array([(0, 200), (5, 200), (5, 201), (9, 201)]), np.float32([1, 1, 1, 0])
INJECTION = Injection(FAKES, EDGES, WEIGHTS)


class Gcn(torch.nn.Module):
    def __init__(self, in_channels, hidden, out_channels, dropout, batch_norm=False):
        super().__init__()
        self.first = pyg.GCNConv(in_channels, hidden, cached=True)
        self.norm = torch.nn.BatchNorm1d(hidden) if batch_norm else torch.nn.Identity()
        self.second = pyg.GCNConv(hidden, out_channels, cached=True)
        self.dropout = dropout

    def forward(self, x, edge_index, edge_weight=None):
        x = F.dropout(x, self.dropout, self.training)
        x = self.norm(self.first(x, edge_index, edge_weight)).relu()
        return F.log_softmax(self.second(x, edge_index, edge_weight), dim=1)


class Gat(torch.nn.Module):
    def __init__(self, dataset, hidden, heads, layer=pyg.GATConv):
        super().__init__()
        self.first = layer(dataset.num_features, hidden, heads)
        self.second = layer(hidden * heads, dataset.num_classes, 2, concat=False)

    def forward(self, data):
        hidden = F.elu(self.first(data.x, data.edge_index))
        return hidden, self.second(hidden, data.edge_index).softmax(-1)


class Tutorial(pyg.MessagePassing):
    """A user's own layer, which computes its normalisation by itself."""

    def forward(self, x, edge_index):
        degrees = torch.bincount(edge_index[1], minlength=len(x))
        return self.propagate(edge_index, x=x, norm=1 / degrees[edge_index[1]])

    def message(self, x_j, norm):
        return norm.view(-1, 1) * x_j


class Zoo(torch.nn.Module):
    """Many layers side by side, so that they share a compilation."""

    def __init__(self):
        super().__init__()
        mlp = torch.nn.Sequential(torch.nn.Linear(WIDTH, 4), torch.nn.ReLU(inplace=True))
        self.wide = torch.nn.ModuleList(
            [
                pyg.SAGEConv(-1, 4, normalize=True),
                pyg.GINConv(mlp, eps=0.3),
                pyg.SGConv(WIDTH, 4, K=2, cached=True),
                pyg.ChebConv(WIDTH, 4, K=3),
                pyg.GraphConv(WIDTH, 4),
                pyg.TAGConv(WIDTH, 4, K=2),
                pyg.GATv2Conv(WIDTH, 2, heads=2, add_self_loops=False),
                pyg.TransformerConv(WIDTH, 2, heads=2, beta=True),
            ]
        )
        self.gcnii, self.appnp, self.own = pyg.GCN2Conv(32, 0.1), pyg.APPNP(2, 0.1), Tutorial()
        self.norms = torch.nn.Sequential(torch.nn.LayerNorm(32), torch.nn.PReLU(), pyg.LayerNorm(32))
        self.jump, self.last = pyg.JumpingKnowledge("max"), torch.nn.Linear(32, CLASSES)

    def forward(self, x, adj_t):
        x = F.normalize(x) + x / x.sum(1, keepdim=True).clamp(min=1)
        start = torch.cat([layer(x, adj_t) for layer in self.wide], dim=-1)
        hidden = self.gcnii(F.gelu(start), start, adj_t)
        hidden += self.own(self.norms(hidden), adj_t)
        return self.appnp(self.last(self.jump([start, hidden])), adj_t)


@pytest.fixture(scope="module")
def graph(small_graph):
    split = split_nodes(jax.random.key(0), small_graph, 0.3)
    return with_node_split(small_graph, split.train, split.val, split.test)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def in_pytorch(model, graph):
    """A model's class scores as its user would get them, with nothing cached."""
    given = to_pyg(graph)
    for layer in model.eval().modules():
        layer._cached_edge_index = layer._cached_x = None
    with torch.no_grad():
        return (model(given)[1].log() if isinstance(model, Gat) else model(given.x, given.edge_index)).numpy()


def saved(content, folder, name="weights.pt"):
    torch.save(content, folder / name)
    return folder / name


@pytest.fixture(scope="module")
def gcn(graph):
    """Trained, and left in training mode with its caches full."""
    torch.manual_seed(0)
    model, given = Gcn(WIDTH, 8, CLASSES, 0.5, batch_norm=True), to_pyg(graph)
    optimizer = torch.optim.Adam(model.parameters(), 0.03)
    for _ in range(20):
        optimizer.zero_grad()
        F.nll_loss(model(given.x, given.edge_index)[given.train_mask], given.y[given.train_mask]).backward()
        optimizer.step()
    return model


def twin(model):
    return pickle.loads(pickle.dumps(model))


@jax.jit
def attacked_logits(victim, graph, features, weights):
    return victim(attach_edges(graph, features, EDGES, weights))


@pytest.mark.parametrize(
    "make", [Zoo, lambda: Gat(argparse.Namespace(num_features=WIDTH, num_classes=3), 4, 3)]
)
def test_a_translation_has_pytorchs_logits_on_an_attacked_graph(graph, make):
    in_pytorch(model := make(), graph)
    victim, expected = load_trained(model, graph), in_pytorch(model, inject(graph, INJECTION))
    assert not is_slow(victim)
    found = attacked_logits(victim, to_arrays(graph), FAKES, WEIGHTS)
    np.testing.assert_allclose(found, expected, atol=1e-4)


def pytorch_gradients(model, graph, weighted):
    """Of the first class's summed scores, in the fake nodes' features and in the weights of EDGES."""
    given, kept = to_pyg(graph), torch.tensor(EDGES if weighted else EDGES[WEIGHTS > 0]).T
    fakes, weights = (torch.tensor(part, requires_grad=True) for part in (FAKES, WEIGHTS))
    inputs = [torch.cat([given.x, fakes]), torch.cat([given.edge_index, kept, kept.flip(0)], 1)]
    inputs += [torch.cat([torch.ones(given.num_edges), weights, weights])] * weighted
    model(*inputs)[:, 0].sum().backward()
    return fakes.grad, weights.grad


def gradients(victim, graph):
    total = lambda *attack: attacked_logits(victim, to_arrays(graph), *attack)[:, 0].sum()  # noqa: E731
    return jax.jit(jax.grad(total, (0, 1)))(FAKES, WEIGHTS)


def test_a_translation_has_pytorchs_gradients_also_to_absent_edges(graph, gcn):
    model = twin(gcn).eval()
    for layer in model.first, model.second:
        layer.cached, layer._cached_edge_index = False, None
    expected = pytorch_gradients(model, graph, weighted=True)
    assert abs(expected[1][-1]) > 1e-3
    for found, wanted in zip(gradients(load_trained(gcn, graph), graph), expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-3, atol=1e-4)


def test_other_layers_are_called_in_pytorch(graph, caplog):
    model = pyg.GraphSAGE(WIDTH, 8, 2, CLASSES, aggr="max")
    victim = load_trained(model, graph)
    assert "slow: it uses the messages of SAGEConv" in caplog.text
    assert is_slow({"pipeline": victim})
    found = attacked_logits(victim, to_arrays(graph), FAKES, WEIGHTS)
    np.testing.assert_allclose(found, in_pytorch(model, inject(graph, INJECTION)), atol=1e-6)
    to_features, to_edges = gradients(victim, graph)
    np.testing.assert_allclose(to_features, pytorch_gradients(model, graph, weighted=False)[0], atol=1e-5)
    assert jnp.all(to_edges != 0)


@pytest.mark.parametrize("normalize", [False, True])
def test_a_trial_reports_pytorchs_accuracy_on_the_clean_and_the_saved_graph(graph, gcn, tmp_path, normalize):
    config = InjectConfig(model=gcn, attack="random", fake_nodes=40, normalize_features=normalize)
    trial = inject_trial(graph, config, 0)
    data.save_graph(tmp_path / "attacked.npz", trial.graph, trial.arrays)
    test = trial.arrays["idx_test"]
    for seen, column in (
        (graph, "accuracy_clean"),
        (data.load(tmp_path / "attacked.npz"), "accuracy_attacked"),
    ):
        if normalize:
            seen = seen.replace(features=seen.features.multiply(1 / seen.features.sum(1)[:, None]).tocsr())
        assert trial.record[column] == (in_pytorch(twin(gcn), seen).argmax(1) == seen.labels)[test].mean()
    assert trial.record["translated"] == 1 and trial.record["epochs_clean"] == 0
    assert gcn.training and gcn.first._cached_edge_index is not None


def test_wide_layers_sum_without_laying_out_their_messages(graph, monkeypatch):
    from jgraphatk.models.pytorch import memory

    model = pyg.Sequential(
        "x, edge_index",
        [(pyg.SAGEConv(WIDTH, 8), "x, edge_index -> x"), (pyg.SGConv(8, CLASSES, 2), "x, edge_index -> x")],
    )
    victim, expected = load_trained(model, graph), in_pytorch(model, graph)
    monkeypatch.setattr(memory, "MOST_VALUES", 80 * WIDTH)
    for kind in pyg.SAGEConv, pyg.SGConv:
        monkeypatch.setattr(kind, "message", None)
    np.testing.assert_allclose(victim.logits(graph), expected, atol=1e-5)


def built(definition, model, graph):
    from jgraphatk.models.pytorch.building import build

    return build(definition, model.state_dict(), graph)[1]


def test_the_weights_tell_a_constructors_arguments(graph, gcn):
    sizes = {"in_channels": WIDTH, "out_channels": CLASSES}
    assert built(Gcn, gcn, graph) == sizes | {"hidden": 8, "batch_norm": True}
    assert built(Gat, Gat(graph, 8, 5), graph) == {"hidden": 8, "heads": 5}
    for kind, more in (
        (pyg.GraphSAGE, {"num_layers": 1}),
        (pyg.GAT, {"num_layers": 3, "heads": 7, "v2": True}),
    ):
        arguments = sizes | {"hidden_channels": 14} | more
        definition = functools.partial(kind, hidden_channels=14) if more["num_layers"] == 1 else kind
        assert {"hidden_channels": 14} | built(definition, kind(**arguments), graph) == arguments


def test_arguments_that_the_weights_leave_open_are_asked_for(graph, gcn):
    transformer = functools.partial(Gat, layer=pyg.TransformerConv)
    with pytest.raises(SettingError, match="do not decide `model.hidden` and `model.heads`"):
        built(transformer, transformer(graph, 4, 6), graph)
    assert built(functools.partial(transformer, heads=6), transformer(graph, 4, 6), graph) == {"hidden": 4}
    with pytest.raises(SettingError, match="do not decide `model.hops`"):
        built(lambda hops: pyg.SGConv(WIDTH, CLASSES, hops), pyg.SGConv(WIDTH, CLASSES, 3), graph)
    with pytest.raises(SettingError, match="do not fit GCN: it has no norms.0.module.weight"):
        built(pyg.GCN, pyg.GCN(WIDTH, 8, 2, CLASSES, norm="batch_norm"), graph)


def test_settings_reach_a_class_and_its_keywords(graph, tmp_path):
    model = pyg.GraphSAGE(WIDTH, 8, 2, CLASSES, act="elu", aggr="sum")
    settings = {"model.act": "elu", "model.aggr": "sum", "weights": saved(model.state_dict(), tmp_path)}
    config = InjectConfig(model="torch_geometric.nn:GraphSAGE", **settings)
    victim = load_trained(config.bind("model"), graph, config.weights)
    np.testing.assert_array_equal(victim.logits(graph), in_pytorch(model, graph))
    with pytest.raises(InputError, match="`aggr` is not a setting"):
        InjectConfig(model="torch_geometric.nn:GraphSAGE", aggr="sum")


def test_checkpoints_are_read_in_their_usual_forms(graph, tmp_path):
    from safetensors.torch import save_file

    from jgraphatk.models.pytorch.building import build
    from jgraphatk.models.pytorch.checkpoints import read_state

    state = (model := Gat(graph, 4, 2)).state_dict()
    save_file(state, tmp_path / "safe")
    torch.save(state, tmp_path / "legacy", _use_new_zipfile_serialization=False)
    extras = {"args": argparse.Namespace(a=1), "best": np.float64(0.8), "stats": {"loss": torch.ones(1)}}
    wrapped = {f"model.module.{key}": value for key, value in state.items()} | {"loss.weight": torch.ones(3)}
    old = {key.replace("lin.", f"lin_{end}."): state[key] for key in state for end in ("src", "dst")}
    contents = {
        "nested": {"model_state_dict": state} | extras,
        "wrapped": {"state_dict": wrapped},
        "old": old,
    }
    for path in tmp_path / "safe", tmp_path / "legacy", *(saved(v, tmp_path, k) for k, v in contents.items()):
        loaded, _ = build(Gat, read_state(path), graph)
        np.testing.assert_array_equal(in_pytorch(loaded, graph), in_pytorch(model, graph))


def test_no_code_runs_from_a_file(graph, gcn, tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    for content in {"state_dict": gcn.state_dict(), "extra": Payload()}, gcn:
        with pytest.raises(SettingError, match="could run code"):
            load_trained(Gcn, graph, saved(content, tmp_path))
    assert not (tmp_path / "ran").exists()
    (tmp_path / "cut").write_bytes(saved(gcn.state_dict(), tmp_path).read_bytes()[:300])
    with pytest.raises(SettingError, match="cannot read"):
        load_trained(Gcn, graph, tmp_path / "cut")


class Faulty(torch.nn.Module):
    def __init__(self, fault, edges=None):
        super().__init__()
        self.layer, self.fault, self.edges = pyg.GCNConv(WIDTH, CLASSES), fault, edges
        self.embedding = torch.nn.Parameter(torch.zeros(NODES, CLASSES))

    def forward(self, x, edge_index):
        return self.fault(self, self.layer(x, edge_index if self.edges is None else self.edges))


def test_models_that_would_give_false_figures_are_refused(graph):
    faults = {
        "other outputs each time": Faulty(lambda _, scores: F.dropout(scores)),
        "do not depend on the edges": Faulty(lambda _, scores: scores, to_pyg(graph).edge_index),
        r"returned the shape \(200, 2\)": Faulty(lambda _, scores: scores[:, :2]),
        "several tensors of class scores": Faulty(lambda _, scores: (scores, -scores)),
    }
    for message, model in faults.items():
        with pytest.raises(SettingError, match=message):
            load_trained(model, graph)
    victim = load_trained(Faulty(lambda model, scores: scores + model.embedding), graph)
    with pytest.raises(SettingError, match="runs only on 200 nodes"):
        victim(inject(graph, INJECTION))


def test_one_score_for_two_classes_becomes_two_logits(graph):
    binary = graph.replace(labels=graph.labels % 2)
    model = Faulty(lambda _, scores: scores[:, 0].sigmoid())
    logits = load_trained(model, binary).logits(binary)
    np.testing.assert_allclose(jax.nn.softmax(logits)[:, 1], in_pytorch(model, graph), atol=1e-6)


def test_a_graph_that_reading_has_changed_is_refused(graph, gcn):
    given = to_pyg(graph).to_dict()
    edges = given["edge_index"]
    changes = {
        "one-way edges": {"edge_index": edges[:, 1:]},
        "self-loops": {"edge_index": torch.cat([edges, torch.zeros(2, 1, dtype=int)], 1)},
        "duplicate": {"edge_index": torch.cat([edges, edges[:, :1]], 1)},
        "edge weights": {"edge_weight": torch.rand(edges.shape[1])},
        "edge_attr": {"edge_attr": torch.rand(edges.shape[1], 2)},
        "rescaled": {"x": 1e4 * torch.rand(NODES, WIDTH)},
        "no features given": {"x": None},
    }
    for message, change in changes.items():
        with pytest.raises(SettingError, match=message):
            load_trained(gcn, from_pyg(given | change))
    assert load_trained(gcn, from_pyg(given)).is_translated


def test_a_pytorch_class_needs_weights(graph):
    with pytest.raises(SettingError, match="give `weights`"):
        inject_trial(graph, InjectConfig(model=Gcn, attack="none"), 0)


def test_a_model_object_is_keyed_by_its_weights(gcn):
    def key(model):
        return plan([InjectConfig(model=model)], [0])[0].config_id

    other = twin(gcn)
    assert key(other) == key(twin(gcn))
    other.second.bias.data[0] += 1
    assert key(other) != key(twin(gcn))
