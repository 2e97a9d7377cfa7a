"""What holds for every classifier, and the plain ones against PyTorch Geometric."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from jgraphatk import models
from jgraphatk.errors import SettingError
from jgraphatk.graph import attach_edges, attach_mask, make_graph, to_arrays, to_jraph
from jgraphatk.models.networks import RowNormalized
from jgraphatk.settings.classifiers import CLASSIFIERS
from jgraphatk.settings.links import ENCODERS
from jgraphatk.sparse import EdgeList

CLOSE = {"rtol": 1e-4, "atol": 1e-4}
# The first new node copies node 5, so that its edge to it passes any threshold. The last has no edge.
NEW_EDGES = np.array([(30, 5), (30, 0), (31, 28), (31, 7), (31, 9), (30, 12), (32, 3)])
WEIGHTS = np.float32([1, 1, 1, 1, 0, 0, 0])


@pytest.fixture(scope="module", params=CLASSIFIERS)
def views(request, odd_graph, random_variables):
    """One model's logits for one injected graph in each form, and its gradients on the relaxed form."""
    model = CLASSIFIERS[request.param].load()(3)
    features = odd_graph.features[[5, 8, 0]].toarray()
    whole = make_graph(
        np.r_[odd_graph.edges, NEW_EDGES[WEIGHTS > 0]], sp.vstack([odd_graph.features, features])
    )
    mask = np.zeros((3, 30), np.float32)
    mask[NEW_EDGES[:, 0] - 30, NEW_EDGES[:, 1]] = WEIGHTS

    @jax.jit
    def compute(variables, base, laid_out, graphs_tuple):
        def relaxed(variables, features, mask):
            return model.apply(variables, attach_mask(base, features, mask))

        masked, pull_back = jax.vjp(relaxed, variables, features, mask)
        return {
            "laid_out": model.apply(variables, laid_out),
            "graphs_tuple": model.apply(variables, graphs_tuple),
            "edges": model.apply(variables, attach_edges(base, features, NEW_EDGES, WEIGHTS)),
            "mask": masked,
            "gradients": pull_back(jnp.cos(jnp.arange(99.0)).reshape(33, 3)),
        }

    base = to_arrays(odd_graph)
    return compute(random_variables(model, base), base, to_arrays(whole), to_jraph(whole))


@pytest.mark.parametrize("form", ["graphs_tuple", "edges", "mask"])
def test_the_graphs_form_and_edges_of_weight_zero_change_nothing(views, form):
    assert np.isfinite(views["laid_out"]).all()
    assert_allclose(views[form], views["laid_out"], **CLOSE)


@pytest.mark.parametrize("name", [*CLASSIFIERS, "vgae"])
def test_forward_mode_and_second_derivatives_agree_with_reverse_mode(name, odd_graph, random_variables):
    graph, pairs = to_arrays(odd_graph), EdgeList.of_pairs(jnp.asarray(odd_graph.edges), 31)
    model = (
        models.vgae(decoder=models.MlpDecoder(), width=4) if name == "vgae" else CLASSIFIERS[name].load()(3)
    )
    others = [pairs] * (name == "vgae")
    variables = random_variables(model, attach_mask(graph, jnp.ones((1, 24)), jnp.ones((1, 30))), *others)

    def value(point):
        attacked = attach_mask(graph, point[None, :24], point[None, 24:])
        return jnp.tanh(model.apply(variables, attacked, *others) / 10).sum()

    @jax.jit
    def derivatives(point, u, v):
        (_, slope), (along_u, curvature) = jax.jvp(jax.value_and_grad(value), (point,), (u,))
        reverse = jax.grad(lambda point: jax.grad(value)(point) @ v)(point) @ u
        return (along_u, curvature @ v), (slope @ u, reverse)

    forward, reverse = derivatives(*np.random.default_rng(0).uniform(0.1, 0.9, (3, 54)).astype(np.float32))
    assert np.all(np.abs(reverse) > 0)
    assert_allclose(forward, reverse, rtol=5e-3)


def test_gradients_are_finite_with_isolated_and_featureless_nodes(views):
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(views["gradients"]))


def test_an_attacker_gets_gradients_to_features_and_to_absent_edges(views, request):
    _, to_features, to_mask = views["gradients"]
    assert (np.asarray(to_features)[:2] != 0).mean() > 0.9
    assert not to_mask.any() if request.node.callspec.params["views"] == "mlp" else abs(to_mask[1, 8]) > 1e-4


def test_appnp_is_an_mlp_followed_by_pytorch_geometrics_propagation(odd_graph, random_variables):
    torch, geometric = pytest.importorskip("torch"), pytest.importorskip("torch_geometric.nn")
    variables = random_variables(models.Appnp(3), to_arrays(odd_graph))
    (weights,) = variables["params"].values()
    first, second = jax.device_get((weights["layer_0"], weights["layer_1"]))
    own = (odd_graph.features @ first["kernel"] + first["bias"]).clip(0) @ second["kernel"] + second["bias"]
    assert_allclose(models.mlp(3).apply({"params": weights}, odd_graph), own, **CLOSE)
    edges = torch.tensor(np.array(odd_graph.adjacency.nonzero())).long()
    expected = geometric.APPNP(K=10, alpha=0.1)(torch.tensor(own), edges)
    assert_allclose(models.Appnp(3).apply(variables, odd_graph), expected, **CLOSE)


def torch_layer(name, params):
    """The PyTorch Geometric layer, and its tensors in our layout."""
    geometric = pytest.importorskip("torch_geometric.nn")
    sizes = params["kernel"].shape
    if name == "gcn":
        layer = geometric.GCNConv(*sizes)
        return layer, {"kernel": [layer.lin.weight], "bias": [layer.bias]}
    if name == "sage":
        layer = geometric.SAGEConv(*sizes)
        return layer, {
            "kernel": [layer.lin_l.weight],
            "self_kernel": [layer.lin_r.weight],
            "bias": [layer.lin_l.bias],
        }
    if name == "gat":
        layer = geometric.GATConv(*sizes)
        return layer, {
            "kernel": [layer.lin.weight],
            "attention": [layer.att_dst, layer.att_src],
            "bias": [layer.bias],
        }
    layer = geometric.SGConv(*sizes, K=3)
    return layer, {"kernel": [layer.lin.weight], "bias": [layer.lin.bias]}


@pytest.mark.parametrize("name", ["gcn", "sgc", "sage", "gat"])
def test_logits_and_gradients_match_pytorch_geometric(name, odd_graph, random_variables):
    torch = pytest.importorskip("torch")
    model, arrays = CLASSIFIERS[name].load()(3, layers=3), to_arrays(odd_graph)
    variables = random_variables(model, arrays)

    def loss(variables):
        logits = model.apply(variables, arrays)
        return jnp.sin(logits).mean(), logits

    grads, logits = jax.jit(jax.grad(loss, has_aux=True))(variables)

    def by_layer(tree):
        return [tree["params"]] if name == "sgc" else [tree["params"][f"layer_{i}"] for i in range(3)]

    edges, hidden = torch.tensor(np.array(odd_graph.adjacency.nonzero())).long(), odd_graph.features.toarray()
    hidden, tensors = torch.tensor(hidden), []
    for params in by_layer(variables):
        layer, own = torch_layer(name, params)
        for key, parts in own.items():
            for part, values in zip(parts, np.split(params[key].T, len(parts)), strict=True):
                part.data = torch.tensor(values).reshape(part.shape)
        expected = layer(hidden, edges)
        hidden = expected.relu()
        tensors.append(own)
    expected.sin().mean().backward()

    assert_allclose(logits, expected.detach(), **CLOSE)
    for ours, theirs in zip(by_layer(grads), tensors, strict=True):
        assert ours.keys() == theirs.keys()
        for key, parts in theirs.items():
            assert_allclose(ours[key].T.ravel(), torch.cat([p.grad.ravel() for p in parts]), 1e-3, 1e-4)


def test_attention_is_exact_when_an_absent_edge_would_have_dominated():
    graph = to_arrays(make_graph([(0, 1)], np.float32([[1], [2]])))
    layer = {"kernel": np.ones((1, 1)), "attention": np.array([[0.0, 1.0]]), "bias": np.zeros(1)}
    attached = attach_mask(graph, jnp.array([[1000.0]]), jnp.zeros((1, 2)))
    logits = jax.jit(models.gat(1, layers=1).apply)({"params": {"layer_0": layer}}, attached)
    assert_allclose(logits[:, 0], [(1 + 2 * np.e) / (1 + np.e)] * 2 + [1000], **CLOSE)


def test_row_normalisation_equals_scaling_the_data(odd_graph, random_variables):
    model, dense = models.GnnGuard(3, layers=1), odd_graph.features.toarray()
    scaled = make_graph(odd_graph.edges, dense / np.maximum(dense.sum(1, keepdims=True), 1))
    variables, arrays = random_variables(model, to_arrays(scaled)), to_arrays(odd_graph)
    attached = attach_mask(arrays, jnp.ones((1, 24)), jnp.zeros((1, 30)))
    logits = jax.jit(RowNormalized(model).apply)({"params": {"network": variables["params"]}}, attached)
    assert_allclose(logits[:30], jax.jit(model.apply)(variables, to_arrays(scaled)), **CLOSE)


@pytest.mark.parametrize(
    "method", [*CLASSIFIERS.values(), *ENCODERS.values()], ids=lambda method: method.path
)
def test_the_library_and_the_command_line_have_the_same_defaults(method):
    assert method.load()(3) == method.load()(3, **method.defaults)


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda: models.gcn(0), "outputs"),
        (lambda: models.gcn(3, layers=0), "layers"),
        (lambda: models.Sgc(3, layers=-1), "layers"),
        (lambda: models.Rgat(3, hidden=1.5), "hidden"),
        (lambda: models.sage(3, dropout=1), "dropout"),
        (lambda: models.gat(3, dropout=-0.1), "dropout"),
        (lambda: models.gae(models.gcn_encoder(8)), "encoder"),
        (lambda: models.vgae(decoder=models.DotDecoder), "decoder"),
    ],
)
def test_a_model_that_makes_no_sense_is_refused(make, name):
    with pytest.raises(SettingError, match=f"`{name}"):
        make()
