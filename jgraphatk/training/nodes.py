"""Training and using a node classifier."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jgraphatk.errors import InputError, SettingError
from jgraphatk.graph import UNLABELLED, GraphArrays, GraphLike, NodeSplit, for_scoring, to_arrays
from jgraphatk.keys import stream
from jgraphatk.settings import NODE_SCHEDULE, Schedule
from jgraphatk.tracing import fetched, is_traced
from jgraphatk.training.loop import Losses, fit
from jgraphatk.training.margins import tanh_margin
from jgraphatk.training.trainer import State, Trainer, Variables, adam, apply_training, init_variables

WEIGHT_DECAY = 5e-4


class Classifier(struct.PyTreeNode):
    """A trained network: a differentiable function from a graph to logits, and a pytree.

    Attributes:
      model: the network.
      variables: its weights.
      epochs: how many it trained.
      losses: their trace.
      finite: False if its training diverged under a transformation, where nothing can be raised.
    """

    model: nn.Module = struct.field(pytree_node=False)
    variables: Variables
    epochs: Int[Array, ""] | int = 0
    losses: Losses | None = None
    finite: Bool[Array, ""] | bool = True

    def __call__(self, graph: GraphLike) -> Float[Array, "n classes"]:
        """A row of class logits for each node of any graph, on the device."""
        return _logits(self.model, self.variables, for_scoring(graph))

    def logits(self, graph: GraphLike) -> Float[Array | np.ndarray, "n classes"]:
        """The same logits. A plain call gives a NumPy array."""
        return fetched(self(graph))


_logits = jax.jit(lambda model, variables, graph: model.apply(variables, graph, False), static_argnums=0)


class Labelled(struct.PyTreeNode):
    """Some nodes and their classes. A label's `trust` is 1 to learn it, 0 to drop it and −1 to unlearn it."""

    nodes: Int[Array | np.ndarray, "count"]
    labels: Int[Array | np.ndarray, "count"]
    trust: Int[Array, "count"] | None = None

    def spread(self, num_nodes: int) -> tuple[Int[Array, "n"], Bool[Array, "n"]]:
        """A class for every node, and whether it is one of these labels to learn."""
        blank, is_learnt = jnp.zeros(num_nodes, jnp.int32), True if self.trust is None else self.trust > 0
        return blank.at[self.nodes].set(self.labels), blank.astype(bool).at[self.nodes].set(is_learnt)

    def cross_entropy(self, logits: Float[Array, "n classes"]) -> Float[Array, ""]:
        """The mean of −log softmax(logits)[label] over these nodes; NaN if a label has no logit.

        With `trust` that mean is over the labels to learn, and the mean probability of those to unlearn is
        added.
        """
        wanted = jax.nn.one_hot(self.labels, logits.shape[1])
        likelihoods = (wanted * jax.nn.log_softmax(logits[self.nodes])).sum(1) / wanted.sum(1)
        if self.trust is None:
            return -likelihoods.mean()
        learn, unlearn = (chosen / chosen.sum().clip(1) for chosen in (self.trust > 0, self.trust < 0))
        return (unlearn * jnp.exp(likelihoods) - learn * likelihoods).sum()

    def soft_errors(self, logits: Float[Array, "n classes"]) -> Float[Array, ""]:
        """The mean of tanh(−margin) over these nodes. It is bounded, so a wrong label weighs little."""
        trust = jnp.ones(len(self.nodes)) if self.trust is None else self.trust
        return trust @ tanh_margin(logits[self.nodes], jnp.asarray(self.labels)) / abs(trust).sum()


# From a key, the model as it is now, the graph and the nodes that are scored to the graph that it then sees.
Perturb = Callable[[PRNGKeyArray, Classifier, GraphArrays, Labelled], GraphArrays]


class NodeData(struct.PyTreeNode):
    """What an epoch of node classification reads."""

    graph: GraphArrays
    train: Labelled
    val: Labelled
    perturb: Perturb | None = None


def node_data(
    graph: GraphLike, split: NodeSplit, labels: Int[Array, "n"] | None = None, devices: int = 1
) -> NodeData:
    """The data of a `NodeObjective`.

    Args:
      graph: the graph over which messages pass.
      split: its training and validation nodes are read.
      labels: a class per node, or −1, in place of the graph's own.
      devices: how many share a `Graph`.

    Returns:
      The graph on the device, and the training and validation labels. No other label is in it.
    """
    arrays = to_arrays(graph, devices=devices)
    known = arrays.labels if labels is None else labels
    if known is None or np.shape(known) != (arrays.num_nodes,):
        raise InputError(
            f"training needs a class, or -1, for each of the {arrays.num_nodes:,} nodes; give `labels`"
        )
    classes = jnp.asarray(known) if is_traced() else np.asarray(known)

    def labelled(nodes: Array | np.ndarray) -> Labelled:
        if nodes.ndim != 1 or not len(nodes) or nodes.dtype.kind not in "iu":
            raise InputError("training and validation each need at least one node, given by its row number")
        if not is_traced() and (
            nodes.min() < 0 or nodes.max() >= len(classes) or UNLABELLED in classes[nodes]
        ):
            raise InputError("training and validation take labelled nodes only, and this split names others")
        return Labelled(nodes, classes[nodes])

    return NodeData(for_scoring(arrays), labelled(split.train), labelled(split.val))


@dataclasses.dataclass(frozen=True)
class NodeObjective:
    """Cross-entropy on the training nodes, plus the model's own penalties.

    Attributes:
      model: a network with one output per class.
      classes: how many outputs it needs, if that is known.
      warmup: on a few validation nodes the untrained weights can have the lowest loss, so this many epochs
        are never restored.
      criterion: the loss of some labels under the logits.
    """

    model: nn.Module
    classes: int = 0
    warmup: int = 10
    criterion: Callable[[Labelled, Array], Array] = Labelled.cross_entropy

    def init(self, key: PRNGKeyArray, data: NodeData) -> State:
        return State(init_variables(self.model, key, data.graph, False))

    def loss(self, key: PRNGKeyArray, state: State, data: NodeData) -> tuple[Array, State]:
        graph = self._seen(key, state.variables, data, data.train)
        logits, penalty, variables = apply_training(self.model, state.variables, key, graph)
        if logits.shape[1] < self.classes:
            raise SettingError(
                f"the model has {logits.shape[1]} outputs, and the labels name {self.classes} classes"
            )
        return self.criterion(data.train, logits) + penalty, state._replace(variables=variables)

    def validate(self, variables: Variables, data: NodeData) -> Array:
        # The same draws in each epoch, so that their losses compare.
        graph = self._seen(jax.random.key(0), variables, data, data.val)
        return self.criterion(data.val, jnp.asarray(self.model.apply(variables, graph, False)))

    def _seen(self, key: PRNGKeyArray, variables: Variables, data: NodeData, nodes: Labelled) -> GraphArrays:
        if data.perturb is None:
            return data.graph
        model = Classifier(self.model, jax.lax.stop_gradient(variables))
        return data.perturb(stream(key, "perturb"), model, data.graph, nodes)


def fit_nodes(
    key: PRNGKeyArray,
    model: nn.Module,
    graph: GraphLike,
    split: NodeSplit,
    schedule: Schedule = NODE_SCHEDULE,
    *,
    labels: Int[Array, "n"] | None = None,
    optimizer: optax.GradientTransformation | None = None,
    trust: Callable[[NodeData, int], Int[Array, "train"]] | None = None,
    perturb: Perturb | None = None,
    self_training: bool = False,
) -> Classifier:
    """Trains a node classifier on −mean log softmax(z_v)[y_v] over the training nodes.

    It works under `jit` and `vmap`, and can be differentiated through. No test label reaches the model.

    Args:
      key: decides the first weights and the dropout.
      model: a network with one output per class, such as `models.gcn(classes)`.
      graph: the graph over which messages pass.
      split: the validation nodes decide only when to stop.
      schedule: how long to train, and Adam's step size.
      labels: a class per node, or −1, for a graph that holds none.
      optimizer: any optax optimiser, in place of Adam with a weight decay of 0.0005.
      trust: what `fit_pipeline` passes for a defence that judges labels. From the data and the number of
        classes it gives each training label 1 to learn it, 0 to drop it, or −1 to unlearn it.
      perturb: a callable pytree that changes the graph in each epoch, such as an adversary or noise. It is
        given a key, the current `Classifier`, the graph, and the training or the validation labels.
      self_training: first train a teacher on the clean graph. Training goes on from its weights, with its
        predictions as the labels of the nodes that are in no part of the split, and tanh(−margin)
        as the loss.

    Returns:
      The classifier with the best weights, and the trace of its losses.

    Examples:
      >>> from jgraphatk import data, graph as jg, models
      >>> key, graph = jax.random.key(0), data.load("synthetic:200")
      >>> trained = fit_nodes(key, models.gcn(graph.num_classes), graph, jg.split_nodes(key, graph))
      >>> bool(trained.losses.train[trained.epochs - 1] < trained.losses.train[0])
      True
    """
    data, known = node_data(graph, split, labels, schedule.devices), getattr(graph, "labels", None)
    known = known if labels is None else labels
    classes = 0 if isinstance(known, jax.core.Tracer) else int(np.asarray(known).max()) + 1
    if trust is not None:
        logits, _ = jax.eval_shape(lambda seen: model.init_with_output(key, seen, False), data.graph)
        verdicts = trust(data, logits.shape[1])
        if not is_traced() and not (np.asarray(verdicts) > 0).any():
            raise SettingError("the defence trusts none of the training labels; weaken it")
        data = data.replace(train=data.train.replace(trust=verdicts))
    trainer = Trainer(NodeObjective(model, classes), optimizer or adam(schedule.learning_rate, WEIGHT_DECAY))
    state = None
    if self_training:
        teacher = fit(stream(key, "teacher"), trainer, data, schedule).variables
        data = _with_pseudo_labels(data, _logits(model, teacher, data.graph).argmax(1), split.test)
        trainer = Trainer(NodeObjective(model, classes, criterion=Labelled.soft_errors), trainer.optimizer)
        state = State(teacher, trainer.optimizer.init(teacher["params"]))
    result = fit(key, trainer, data.replace(perturb=perturb), schedule, state)
    return Classifier(model, result.variables, result.epochs, result.losses, result.finite)


@jax.jit
def _with_pseudo_labels(data: NodeData, predicted: Int[Array, "n"], test: Int[Array, "test"]) -> NodeData:
    """Test nodes get none: a model that learnt their clean predictions by heart would seem immune."""
    train, trust = data.train, jnp.int32(data.graph.is_node).at[jnp.append(data.val.nodes, test)].set(0)
    trust = trust.at[train.nodes].set(1 if train.trust is None else train.trust)
    labels = predicted.at[train.nodes].set(train.labels)
    return data.replace(train=Labelled(jnp.arange(len(labels)), labels, trust))
