"""Training and using a node classifier."""

from __future__ import annotations

import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree

from jgraphatk.errors import InputError
from jgraphatk.graph import UNLABELLED, Graph, GraphArrays, GraphLike, NodeSplit, for_scoring, to_arrays
from jgraphatk.settings import NODE_SCHEDULE, Schedule
from jgraphatk.sparse import capacity
from jgraphatk.training.loop import State, Variables, apply_training, descend, fit, init_variables

WEIGHT_DECAY = 5e-4


class Classifier(struct.PyTreeNode):
    """A trained network: a differentiable function from a graph to logits, and a pytree."""

    model: nn.Module = struct.field(pytree_node=False)
    variables: Variables
    epochs: int = 0

    @jax.jit
    def __call__(self, graph: GraphArrays) -> Float[Array, "n classes"]:
        """The logits of a graph on the device, differentiably."""
        return jnp.asarray(self.model.apply(self.variables, graph, False))

    def logits(self, graph: GraphLike) -> Float[np.ndarray, "n classes"]:
        """The logits for any graph, on the host."""
        arrays = for_scoring(graph)
        return np.asarray(self(arrays))[np.asarray(arrays.is_node)]


class Labelled(struct.PyTreeNode):
    """Some nodes and their classes. Unused slots have the class −1."""

    nodes: Int[Array, "slots"]
    labels: Int[Array, "slots"]

    def cross_entropy(self, logits: Float[Array, "n classes"]) -> Float[Array, ""]:
        """The mean of −log softmax(logits)[label] over these nodes."""
        wanted = jax.nn.one_hot(self.labels, logits.shape[1])
        return -(wanted * jax.nn.log_softmax(logits[self.nodes])).sum() / (self.labels != UNLABELLED).sum()


class NodeData(struct.PyTreeNode):
    """What an epoch of node classification reads."""

    graph: GraphArrays
    train: Labelled
    val: Labelled


def node_data(graph: Graph, split: NodeSplit, devices: int = 1) -> NodeData:
    """Moves a graph and its training and validation labels to the device."""

    def labelled(nodes: np.ndarray) -> Labelled:
        if not len(nodes) or not np.isin(nodes, np.flatnonzero(graph.labels != UNLABELLED)).all():
            raise InputError("training and validation each need at least one node, and labelled nodes only")
        padding = (0, capacity(len(nodes)) - len(nodes))
        labels = np.pad(graph.labels[nodes], padding, constant_values=UNLABELLED)
        return Labelled(*jax.device_put((np.pad(nodes, padding).astype(np.int32), labels)))

    return NodeData(
        to_arrays(graph, padded=True, devices=devices), labelled(split.train), labelled(split.val)
    )


@dataclasses.dataclass(frozen=True)
class NodeObjective:
    """Cross-entropy plus the model's own penalties, under Adam with L2 weight decay."""

    model: nn.Module
    learning_rate: float = NODE_SCHEDULE.learning_rate
    # On a few validation nodes the untrained weights can have the lowest loss, and would be restored.
    warmup: int = 10

    @property
    def optimizer(self) -> optax.GradientTransformation:
        return optax.chain(optax.add_decayed_weights(WEIGHT_DECAY), optax.adam(self.learning_rate))

    def init(self, key: PRNGKeyArray, data: NodeData) -> State:
        variables = init_variables(self.model, key, data.graph, False)
        return State(variables, self.optimizer.init(variables["params"]))

    def step(self, key: PRNGKeyArray, state: State, data: NodeData) -> tuple[State, Array]:
        def loss_of(params: PyTree) -> tuple[Array, Variables]:
            logits, penalty, updated = apply_training(
                self.model, state.variables | {"params": params}, key, data.graph
            )
            return data.train.cross_entropy(logits) + penalty, updated

        (loss, updated), grads = jax.value_and_grad(loss_of, has_aux=True)(state.variables["params"])
        params, optimizer = descend(self.optimizer, state.variables["params"], state.optimizer, grads)
        return State(updated | {"params": params}, optimizer), loss

    def validate(self, variables: Variables, data: NodeData) -> Array:
        return data.val.cross_entropy(jnp.asarray(self.model.apply(variables, data.graph, False)))


def fit_nodes(
    key: PRNGKeyArray, model: nn.Module, graph: Graph, split: NodeSplit, schedule: Schedule = NODE_SCHEDULE
) -> Classifier:
    """Trains a network with one output per class. Test labels are never read.

    Adam minimises −mean log softmax(z_v)[y_v] over the training nodes, plus (WEIGHT_DECAY / 2)‖θ‖².
    """
    data = node_data(graph, split, schedule.devices)
    result = fit(key, NodeObjective(model, schedule.learning_rate), data, schedule)
    return Classifier(model, result.variables, result.epochs)
