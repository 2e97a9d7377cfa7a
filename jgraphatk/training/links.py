"""Training and using a link predictor."""

from __future__ import annotations

import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jgraphatk.errors import InputError
from jgraphatk.graph import GraphArrays, GraphLike, LinkSplit, for_scoring
from jgraphatk.graph.making import checked_edges
from jgraphatk.keys import stream
from jgraphatk.models import Autoencoder
from jgraphatk.settings import LINK_SCHEDULE, Schedule
from jgraphatk.sparse import EdgeList, Operator
from jgraphatk.tracing import fetched, is_traced
from jgraphatk.training.discriminator import WARMUP_EPOCHS, Discriminator, generator_loss
from jgraphatk.training.link_pairs import LinkData, link_data
from jgraphatk.training.loop import Losses, fit
from jgraphatk.training.trainer import State, Trainer, Variables, adam, apply_training, init_variables


class LinkPredictor(struct.PyTreeNode):
    """A trained autoencoder, and a pytree. Its methods are differentiable; plain calls give NumPy arrays.

    Attributes:
      model: the autoencoder.
      variables: its weights.
      epochs: how many it trained.
      losses: their trace.
      finite: False if its training diverged under a transformation, where nothing can be raised.
    """

    model: Autoencoder = struct.field(pytree_node=False)
    variables: Variables
    epochs: Int[Array, ""] | int = 0
    losses: Losses | None = None
    finite: Bool[Array, ""] | bool = True

    def embed(self, graph: GraphLike) -> Float[Array, "n width"]:
        """An embedding for each node of any graph."""
        return fetched(_embed(self.model, self.variables, for_scoring(graph)))

    def score(self, graph: GraphLike, pairs: Int[Array | np.ndarray, "pairs 2"]) -> Float[Array, "pairs"]:
        """The logit of a link for each pair of nodes of any graph."""
        arrays = for_scoring(graph)
        pairs = pairs if is_traced() else checked_edges(pairs, arrays.num_nodes)
        return fetched(_score(self.model, self.variables, arrays, pairs))


_embed = jax.jit(
    lambda model, variables, graph: model.apply(variables, graph, method="encode"), static_argnums=0
)


@functools.partial(jax.jit, static_argnames="model")
def _score(model: Autoencoder, variables: Variables, graph: GraphArrays, pairs: Array) -> Array:
    return jnp.asarray(model.apply(variables, graph, EdgeList.of_pairs(pairs, graph.num_nodes)))


def link_loss(
    positive: Float[Array, "p"],
    positive_weights: Float[Array, "p"],
    negative: Float[Array, "q"],
    negative_weights: Float[Array, "q"],
) -> Float[Array, ""]:
    """−mean log σ(positive) − mean log(1 − σ(negative)), on logits, as weighted means."""

    def mean(losses: Array, weights: Array) -> Array:
        return (weights * losses).sum() / jnp.maximum(weights.sum(), 1)

    return mean(jax.nn.softplus(-positive), positive_weights) + mean(
        jax.nn.softplus(negative), negative_weights
    )


class LinkState(NamedTuple):
    """A link objective's own state."""

    negatives_key: PRNGKeyArray  # Of the one set that training keeps, unless its negatives are fresh.
    discriminator: Discriminator | None = None


@dataclasses.dataclass(frozen=True)
class LinkObjective:
    """Reconstruction, plus the model's own penalties, plus the adversarial term if it has one.

    Attributes:
      model: the autoencoder.
      fresh_negatives: draw new negatives in each epoch, rather than one set for all.
    """

    model: Autoencoder
    fresh_negatives: bool = True

    @property
    def warmup(self) -> int:
        return WARMUP_EPOCHS if self.model.adversarial else 0

    def init(self, key: PRNGKeyArray, data: LinkData) -> State:
        model_key, discriminator_key = jax.random.split(key)
        variables, discriminator = init_variables(self.model, model_key, data.graph, data.val_pairs), None
        if self.model.adversarial:
            discriminator = Discriminator.init(discriminator_key, _embed(self.model, variables, data.graph))
        return State(variables, extra=LinkState(stream(key, "negatives"), discriminator))

    def loss(self, key: PRNGKeyArray, state: State, data: LinkData) -> tuple[Array, State]:
        noise_key, negatives_key, prior_key = jax.random.split(key, 3)
        embeddings, penalty, variables = apply_training(
            self.model, state.variables, noise_key, data.graph, "encode"
        )
        extra = state.extra
        if self.model.adversarial:
            extra = extra._replace(
                discriminator=extra.discriminator.trained(prior_key, embeddings, data.graph)
            )
            penalty += generator_loss(extra.discriminator.variables, embeddings, data.graph)

        def decode(pairs: Operator, *nodes: Array | None) -> tuple[Array, Array]:
            ends = (embeddings if part is None else embeddings[part] for part in nodes)
            return jnp.asarray(
                self.model.apply(variables, *ends, pairs, method="decode")
            ), pairs.entries().values

        negatives = data.negatives(negatives_key if self.fresh_negatives else extra.negatives_key)
        loss = link_loss(
            *decode(data.positives, None, None), *decode(negatives.pairs, negatives.left, negatives.right)
        )
        return loss + penalty, state._replace(variables=variables, extra=extra)

    def validate(self, variables: Variables, data: LinkData) -> Array:
        logits, signs = (
            jnp.asarray(self.model.apply(variables, data.graph, data.val_pairs)),
            data.val_pairs.values,
        )
        return link_loss(logits, signs > 0, logits, signs < 0)


def fit_links(
    key: PRNGKeyArray,
    model: Autoencoder,
    split: LinkSplit,
    schedule: Schedule = LINK_SCHEDULE,
    *,
    fresh_negatives: bool = True,
    optimizer: optax.GradientTransformation | None = None,
) -> LinkPredictor:
    """Trains a link predictor on `link_loss` of the training edges and about as many random non-edges.

    It works under `jit` and `vmap`, and can be differentiated through. Non-edges are drawn among all nodes
    of the training graph, so training cannot tell an injected node from a real one.

    Args:
      key: decides the first weights, the negatives and any noise.
      model: an autoencoder, such as `models.gae()`.
      split: its validation pairs decide only when to stop. As an argument of a transformed function, pass
        `split.on_device()`.
      schedule: how long to train, and Adam's step size.
      fresh_negatives: draw new non-edges in each epoch, rather than one set for all.
      optimizer: any optax optimiser, in place of Adam.

    Returns:
      The predictor with the best weights, and the trace of its losses.

    Examples:
      >>> from jgraphatk import data, graph as jg, models
      >>> split = jg.split_links(jax.random.key(0), data.load("synthetic:200"))
      >>> trained = fit_links(jax.random.key(1), models.gae(), split)
      >>> edges = trained.score(split.train_graph, split.test_edges)
      >>> bool(edges.mean() > trained.score(split.train_graph, split.test_negatives).mean())
      True
    """
    if not isinstance(model, Autoencoder):
        raise InputError(
            "a link predictor is an autoencoder; make one of an encoder with models.gae(encoder)"
        )
    if schedule.patience and not len(split.val_edges):
        raise InputError("early stopping needs validation edges; hold some out, or set `patience` to 0")
    trainer = Trainer(LinkObjective(model, fresh_negatives), optimizer or adam(schedule.learning_rate))
    result = fit(key, trainer, link_data(split, schedule.devices), schedule)
    return LinkPredictor(model, result.variables, result.epochs, result.losses, result.finite)
