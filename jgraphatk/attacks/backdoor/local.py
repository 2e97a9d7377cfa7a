"""A two-layer GAE's logit for a triggered pair, at a cost that does not depend on the graph's size.

With m = xW₁ and s = (1 + degree)^-½, the hidden state is h_i = ReLU(s_i Σ s_j m_j + b₁) and the embedding
z_i = s_i Σ s_j h_j W₂ + b₂, both summed over i and its neighbours. The sums over old neighbours are taken
once, on the graph without triggers; the pair's ends and the new nodes are computed afresh. This leaves out
only how an end's higher degree changes its old neighbours' hidden states, and the triggers of other pairs.
"""

from __future__ import annotations

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jgraphatk.graph import GraphArrays
from jgraphatk.training.trainer import Variables


class Weights(NamedTuple):
    """The parameters of `models.gae()`."""

    first: Float[Array, "d hidden"]
    first_bias: Float[Array, "hidden"]
    second: Float[Array, "hidden width"]
    second_bias: Float[Array, "width"]

    @classmethod
    def of(cls, variables: Variables) -> Weights:
        """The weights among a GAE's variables."""
        layers = variables["params"]["encoder"]
        return cls(*(layers[layer][name] for layer in ("layer_0", "layer_1") for name in ("kernel", "bias")))


class Surroundings(NamedTuple):
    """Per node: its degree, its message m, and Σ s_j m_j and Σ s_j h_j over its neighbours."""

    degree: Float[Array, "*nodes 1"]
    message: Float[Array, "*nodes hidden"]
    incoming: Float[Array, "*nodes hidden"]
    incoming_hidden: Float[Array, "*nodes hidden"]

    def at(self, pairs: Int[Array, "pairs 2"]) -> Surroundings:
        """The surroundings of each pair's two ends."""
        return jax.tree.map(lambda table: table[pairs], self)


def surroundings(weights: Weights, graph: GraphArrays) -> Surroundings:
    """Every node's surroundings, for the price of one forward pass."""
    degree = graph.adjacency.row_sums()[:, None]
    scale, message = jax.lax.rsqrt(1 + degree), graph.features @ weights.first
    incoming = graph.adjacency @ (scale * message)
    hidden = jax.nn.relu(scale * (incoming + scale * message) + weights.first_bias[None])
    return Surroundings(degree, message, incoming, graph.adjacency @ (scale * hidden))


def triggered_logit(
    weights: Weights,
    ends: Surroundings,
    messages: Float[Array, "new hidden"],
    edges: Int[np.ndarray, "edges 2"],
    present: Float[Array, "edges"],
) -> Float[Array, ""]:
    """z_u · z_v for one pair, differentiable in the trigger's messages and edges.

    Args:
      ends: the surroundings of u and v.
      messages: x W₁ for each new node.
      edges: the trigger's possible edges, where u is 0, v is 1 and the new nodes count from 2.
      present: the weight of each.
    """
    size = 2 + len(messages)
    one_way = jnp.zeros((size, size)).at[edges[:, 0], edges[:, 1]].set(present)
    looped = one_way + one_way.T + jnp.eye(size)
    old = jax.tree.map(lambda part: jnp.pad(part, ((0, len(messages)), (0, 0))), ends)
    scale = jax.lax.rsqrt(old.degree + looped.sum(1, keepdims=True))

    def aggregate(incoming: Array, values: Array) -> Array:
        return scale * (incoming + (looped[:, :, None] * (scale * values)[None]).sum(1))

    hidden = aggregate(old.incoming, jnp.concatenate([ends.message, messages])) + weights.first_bias[None]
    mixed = aggregate(old.incoming_hidden, jax.nn.relu(hidden))[:2]
    u, v = mixed @ weights.second + weights.second_bias[None]
    return u @ v
