"""The robust classifiers against dense NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jgraphatk.graph import attach_mask, make_graph, to_arrays
from jgraphatk.models import GnnGuard, Rgat, RobustGcn
from jgraphatk.models.similarity import SMOOTHING, passes

CLOSE = {"rtol": 2e-4, "atol": 1e-4}


def cosines(vectors):
    units = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-8)
    return units @ units.T


def symmetric(matrix):
    return matrix / np.sqrt(np.outer(matrix.sum(1), matrix.sum(1)))


def gaussians(layer, mean, variance):
    mean = mean @ layer["mean_kernel"]
    return np.where(mean > 0, mean, np.expm1(mean)), np.maximum(variance @ layer["variance_kernel"], 0)


def dense_robust_gcn(params, adjacency, features):
    looped, mean, variance = adjacency + np.eye(len(adjacency)), features, features
    for index in range(3):
        mean, variance = gaussians(params[f"layer_{index}"], mean, variance)
        mean = symmetric(looped) @ (mean * np.exp(-variance))
        variance = looped / np.outer(looped.sum(1), looped.sum(1)) @ (variance * np.exp(-2 * variance))
    return mean, variance


def dense_rgat(params, adjacency, hidden):
    for index in range(3):
        layer = params[f"layer_{index}"]
        messages = hidden @ layer["kernel"]
        scores, threshold = (cosines(messages), 0.5) if hidden.shape[1] > 500 else (cosines(hidden), 0.1)
        attention = (adjacency + np.eye(len(adjacency))) * np.where(scores < threshold, 1e-6, scores)
        outputs = attention / attention.sum(1, keepdims=True) @ messages + layer["bias"]
        if norm := params.get(f"norm_{index}"):
            standard = (outputs - outputs.mean(1)[:, None]) / np.sqrt(outputs.var(1)[:, None] + 1e-5)
            hidden = np.maximum(standard * norm["scale"] + norm["bias"], 0)
    return outputs


def dense_gnn_guard(params, adjacency, hidden):
    for index in range(3):
        layer, scores = params[f"layer_{index}"], cosines(hidden)
        adjacency = adjacency * (scores >= 0.1)
        sums = (adjacency * scores).sum(1)
        matrix = np.diag(np.exp(1 / (adjacency.sum(1) + 1)))
        for i, j in zip(*adjacency.nonzero(), strict=True):
            rest = (1 - adjacency[i, j]) * scores[i, j]
            matrix[i, j] = adjacency[i, j] * np.exp(
                scores[i, j] / np.sqrt((sums[i] + rest) * (sums[j] + rest))
            )
        outputs = symmetric(matrix) @ hidden @ layer["kernel"] + layer["bias"]
        hidden = np.maximum(outputs, 0)
    return outputs


@pytest.mark.parametrize(
    ("kind", "reference", "copies"),
    [
        (RobustGcn, lambda *inputs: dense_robust_gcn(*inputs)[0], 1),
        (Rgat, dense_rgat, 1),
        (Rgat, dense_rgat, 21),  # 504 columns take the branch for wide inputs.
        (GnnGuard, dense_gnn_guard, 1),
    ],
    ids=["robust_gcn", "rgat", "wide_rgat", "gnn_guard"],
)
def test_logits_match_a_dense_reference_with_fractional_edges(
    kind, reference, copies, odd_graph, random_variables
):
    rng, model = np.random.default_rng(2), kind(3, hidden=5, layers=3)
    features = np.tile(odd_graph.features.toarray(), copies)
    new, mask = features[[4, 9]] + features[[6, 2]], rng.uniform(-1, 1.3, (2, 30)).clip(0, 1).astype("f4")
    graph = attach_mask(to_arrays(make_graph(odd_graph.edges, features)), jnp.array(new), jnp.array(mask))
    variables = random_variables(model, graph)
    adjacency = np.block([[odd_graph.adjacency.toarray(), mask.T], [mask, np.zeros((2, 2))]])
    expected = reference(variables["params"], adjacency, np.r_[features, new].astype(float))
    assert_allclose(jax.jit(model.apply)(variables, graph), expected, **CLOSE)


def test_robust_gcn_trains_on_samples_and_penalises_its_first_layer(odd_graph, random_variables):
    model, arrays = RobustGcn(200, hidden=5, layers=3, dropout=0.0), to_arrays(odd_graph)
    variables, features = random_variables(model, arrays), odd_graph.features.toarray()
    logits, sown = jax.jit(lambda key: model.apply(variables, arrays, True, rngs=key, mutable="losses"))(
        {"dropout": jax.random.key(0)}
    )
    first = variables["params"]["layer_0"]
    mean, variance = gaussians(first, features, features)
    kl = 0.5 * (mean**2 + variance - np.log(variance + 1e-8)).mean(1).sum()
    squares = (first["mean_kernel"] ** 2).sum() + (first["variance_kernel"] ** 2).sum()
    assert_allclose(jax.tree.leaves(sown), [5e-4 * (kl + squares)], rtol=1e-4)

    mean, variance = dense_robust_gcn(variables["params"], odd_graph.adjacency.toarray(), features)
    standard = (logits - mean) / np.sqrt(variance + 1e-8)
    assert_allclose([standard.mean(), standard.std()], [0, 1], atol=0.05)


def test_the_threshold_is_exact_forwards_and_smooth_only_on_request():
    values = jnp.array([-1.0, 0.099, 0.1, 0.9])
    for smooth, slope in [(False, 0), (True, 0.25 / SMOOTHING)]:
        kept, slopes = jax.jvp(lambda x, smooth=smooth: passes(x, 0.1, smooth), (values,), (jnp.ones(4),))
        assert kept.tolist() == [0, 0, 1, 1]
        assert slopes[2] == pytest.approx(slope)


@pytest.mark.parametrize("kind", [Rgat, GnnGuard])
def test_the_gradient_shows_how_to_bring_a_pruned_edge_back(kind):
    # Only column 2 moves the logit, and only column 0 makes the new node resemble node 0.
    graph = to_arrays(make_graph([(0, 1)], np.eye(2, 8)))
    variables = {"params": {"layer_0": {"kernel": np.eye(8)[:, 2:3], "bias": np.zeros(1)}}}

    @jax.jit
    @jax.value_and_grad
    def logit(features):
        return kind(1, layers=1).apply(variables, attach_mask(graph, features, jnp.eye(1, 2)))[0, 0]

    start = jnp.eye(8)[2:3]
    before, gradient = logit(start)
    assert before < 1e-5
    assert gradient.argmax() == 0
    assert logit(start + gradient / gradient.max())[0] > 0.2
