"""The attacker's own GCN, against which a generator is trained."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax.training.train_state import TrainState
from jaxtyping import Array, Float, PRNGKeyArray

from jgraphatk.attacks.node_backdoor.generator import Affine, Triggers
from jgraphatk.attacks.node_backdoor.interface import Attacker, Nodes, wired
from jgraphatk.graph import GraphArrays, inject
from jgraphatk.sparse import DenseMatrix
from jgraphatk.training.nodes import WEIGHT_DECAY
from jgraphatk.training.trainer import adam, descend

WIDTH = 32
OPTIMIZER = adam(0.01, WEIGHT_DECAY)


class Outputs(NamedTuple):
    """The two layers of the surrogate, for every node."""

    hidden: Float[Array, "n width"]
    logits: Float[Array, "n classes"]


class Surrogate(NamedTuple):
    """The weights of a two-layer GCN without dropout. It reads triggers only through their first product."""

    first: Affine
    second: Affine

    @classmethod
    def init(cls, key: PRNGKeyArray, attacker: Attacker) -> Surrogate:
        first, second = jax.random.split(key)
        inputs = attacker.graph.num_features
        return cls(Affine.init(first, inputs, WIDTH), Affine.init(second, WIDTH, attacker.classes))

    def __call__(self, graph: GraphArrays, hosts: Any = None, triggers: Triggers | None = None) -> Outputs:
        """On the graph, with those triggers on those hosts if there are any."""
        messages = graph.features @ self.first.kernel
        if triggers is not None:
            added = wired(graph.num_nodes, hosts, sent := triggers @ self.first.kernel, triggers.links)
            graph = inject(graph.replace(features=DenseMatrix(messages)), added)
            messages = jnp.concatenate([messages, sent])
        adjacency = graph.adjacency.normalized()
        hidden = jax.nn.relu(adjacency @ messages + self.first.bias[None])
        return Outputs(hidden, adjacency @ (hidden @ self.second.kernel) + self.second.bias[None])

    def loss(self, attacker: Attacker, hosts: Nodes, triggers: Triggers) -> Float[Array, ""]:
        """The cross-entropy of the training nodes and of the triggered hosts, in the target class."""
        return attacker.labelled(hosts).cross_entropy(self(attacker.graph, hosts, triggers).logits)


def improved(state: TrainState, loss: Callable[[Any], Array]) -> tuple[Any, Float[Array, ""]]:
    """One step of the state's optimiser, and the loss of its parameters before that."""
    value, grads = jax.value_and_grad(loss)(state.params)
    params, optimizer = descend(state.tx, state.params, state.opt_state, grads)
    return state.replace(params=params, opt_state=optimizer), value
