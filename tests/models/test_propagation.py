"""GPRGNN, Soft Median and our bounded model against dense NumPy."""

import hypothesis
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import softmax

from jgraphatk.graph import attach_mask, to_arrays
from jgraphatk.models import Bounded, GprGnn, SoftMedian, gcn
from jgraphatk.models.soft_median import weighted_medians
from jgraphatk.sparse import Entries


def mlp(params, features):
    first, second = params["Stack_0"]["layer_0"], params["Stack_0"]["layer_1"]
    return np.maximum(features @ first["kernel"] + first["bias"], 0) @ second["kernel"] + second["bias"]


def normalized(adjacency):
    looped = adjacency + np.eye(len(adjacency))
    return looped / np.sqrt(np.outer(looped.sum(1), looped.sum(1)))


def median(values, weights):
    order = np.argsort(values)
    return values[order][np.argmax(np.cumsum(weights[order]) >= weights.sum() / 2 - 1e-7)]


def dense_gprgnn(params, adjacency, features):
    powers = (np.linalg.matrix_power(normalized(adjacency), hop) for hop in range(11))
    return sum(map(np.multiply, params["hop_weights"], powers)) @ mlp(params, features)


def dense_soft_median(params, adjacency, hidden):
    for layer in params["Stack_0"].values():
        messages, outputs = hidden @ layer["kernel"], []
        for weights in normalized(adjacency):
            centre = [median(column, weights) for column in messages.T]
            distances = np.linalg.norm(messages - centre, axis=1)
            shares = weights * softmax(-distances / (0.5 * np.sqrt(messages.shape[1])))
            outputs.append(weights.sum() * shares @ messages / shares.sum() + layer["bias"])
        hidden = np.maximum(outputs, 0)
    return outputs


def dense_bounded(params, adjacency, features):
    own = softmax(mlp(params, features), 1)

    def averaged(weights, hops, teleport):
        looped, beliefs = weights + 0.6 * np.eye(len(own)), own
        for _ in range(hops):
            beliefs = (1 - teleport) * (looped / looped.sum(1)[:, None]) @ beliefs + teleport * own
        return beliefs

    first = averaged(adjacency, 4, 0.25)
    units, around = first**2 / np.linalg.norm(first**2, axis=1)[:, None], adjacency @ first + 1e-6
    sureness = np.linalg.norm(around / around.sum(1)[:, None], axis=1) ** 3
    return np.log(0.9 * averaged(adjacency * (units @ units.T) ** 2 * sureness, 10, 0.03) + 0.1 * own + 1e-6)


@pytest.mark.parametrize(
    ("kind", "reference"), [(GprGnn, dense_gprgnn), (SoftMedian, dense_soft_median), (Bounded, dense_bounded)]
)
def test_logits_match_a_dense_reference_with_fractional_edges(kind, reference, odd_graph, random_variables):
    rng, model = np.random.default_rng(0), kind(3, hidden=8)
    rows, mask = (
        np.float32(rng.random((2, 24))),
        np.float32(rng.random((2, 30)) * (rng.random((2, 30)) < 0.2)),
    )
    adjacency = np.block([[odd_graph.adjacency.toarray(), mask.T], [mask, np.zeros((2, 2))]])
    variables = random_variables(model, to_arrays(odd_graph))
    logits = jax.jit(model.apply)(variables, attach_mask(odd_graph, rows, mask))
    expected = reference(variables["params"], adjacency, np.r_[odd_graph.features.toarray(), rows])
    assert_allclose(logits, expected, rtol=1e-3, atol=1e-3)


@hypothesis.given(st.integers(0, 1000))
def test_weighted_medians_with_ties_and_absent_edges(seed):
    rng = np.random.default_rng(seed)
    rows, values = np.arange(24) % 4, np.float32(rng.integers(-9, 9, (24, 3)))
    weights = np.float32(rng.integers(0, 3, 24) + (np.arange(24) < 4))
    found = jax.jit(weighted_medians, static_argnums=2)(Entries(rows, rows, weights), values, 4)
    expected = [
        [median(column, weights[rows == row]) for column in values[rows == row].T] for row in range(4)
    ]
    assert_allclose(found, expected, atol=1e-5)


def test_a_warm_soft_median_is_a_gcn(odd_graph, random_variables):
    arrays = to_arrays(odd_graph)
    params = random_variables(gcn(3), arrays)["params"]
    warm = jax.jit(SoftMedian(3, temperature=1e6).apply)({"params": {"Stack_0": params}}, arrays)
    assert_allclose(warm, gcn(3).apply({"params": params}, arrays), atol=1e-4)


def test_no_features_move_a_bounded_model_further_than_a_sure_vote_does(odd_graph, random_variables):
    arrays, row = to_arrays(odd_graph), jnp.asarray(np.random.default_rng(0).normal(size=(1, 24)))
    mask = jnp.zeros((1, 30)).at[0, odd_graph.degrees.argmax()].set(1)

    def shifts(model):
        shares = jax.jit(
            lambda graph: jax.nn.softmax(model.apply(random_variables(model, arrays), graph))[:30]
        )
        return [
            abs(shares(attach_mask(arrays, size * row, mask)) - shares(arrays)).max() for size in (1e2, 1e8)
        ]

    near, far = map(float, shifts(Bounded(3)))
    assert near == pytest.approx(far, abs=1e-4) and far < 0.1 < 0.3 < shifts(gcn(3))[1]
