"""Cosines across edges, and the threshold on them, for the models that distrust unlike neighbours."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jgraphatk.graph import GraphArrays
from jgraphatk.models.straight_through import straight_through
from jgraphatk.sparse import Operator
from jgraphatk.sparse.row_dots import row_dots

SMOOTHING = 0.1  # The width, in cosine, of the sigmoid that stands for a threshold in the backward pass.

_LEAST_SQUARE = 1e-16


class ComparesFeatures:
    """Marks a model that reads `feature_cosines`, which training then computes once, before its loop."""


class _WithCosines(GraphArrays):
    """A graph that holds its feature cosines. A changed copy of it does not."""

    cosines: Float[Array, "slots"] | None = None


def _fields(graph: GraphArrays) -> dict[str, Any]:
    return {field.name: getattr(graph, field.name) for field in dataclasses.fields(GraphArrays)}


_WithCosines.replace = lambda graph, **changes: GraphArrays(**_fields(graph) | changes)  # type: ignore


def with_cosines(graph: GraphArrays) -> GraphArrays:
    """The same graph for a loop, out of which XLA lifts nothing on a GPU."""
    return _WithCosines(**_fields(graph), cosines=_cosines(graph))


def feature_cosines(graph: GraphArrays) -> Float[Array, "slots"]:
    """cos(x_i, x_j) for every stored entry (i, j) of the adjacency, and 0 where either row is zero."""
    graph.require_features("a model that compares linked nodes")
    held = graph.cosines if isinstance(graph, _WithCosines) else None
    return _cosines(graph) if held is None else held


@jax.jit
def _cosines(graph: GraphArrays) -> Float[Array, "slots"]:
    features = graph.features
    scale = _inverse_lengths(features.with_values(features.entries().values ** 2).row_sums())
    rows, columns, _ = graph.adjacency.entries()
    return scale[rows] * row_dots(graph.adjacency, features) * scale[columns]


def edge_cosines(adjacency: Operator, vectors: Float[Array, "n width"]) -> Float[Array, "slots"]:
    """cos(v_i, v_j) for every stored entry (i, j), and 0 where either vector is zero."""
    units = vectors * _inverse_lengths((vectors**2).sum(1))[:, None]
    return adjacency.pair_scores(units, units)


def passes(cosines: Float[Array, "slots"], threshold: float, smooth: bool) -> Float[Array, "slots"]:
    """1 where cosine ≥ threshold, and 0 elsewhere.

    With `smooth`, the gradient is that of σ((cosine − threshold) / SMOOTHING), which tells an attacker how to
    bring a pruned edge back. The true gradient, zero, would only make the model look robust.
    """
    exact = (cosines >= threshold).astype(cosines.dtype)
    return straight_through(exact, jax.nn.sigmoid((cosines - threshold) / SMOOTHING)) if smooth else exact


def _inverse_lengths(squares: Float[Array, "n"]) -> Float[Array, "n"]:
    return jnp.where(squares > _LEAST_SQUARE, jax.lax.rsqrt(jnp.maximum(squares, _LEAST_SQUARE)), 0)
