"""Training and using a link predictor."""

from __future__ import annotations

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct
from jaxtyping import Array, Bool, Float, PRNGKeyArray, PyTree

from jgraphatk.errors import InputError
from jgraphatk.graph import GraphArrays, GraphLike, LinkSplit, for_scoring
from jgraphatk.graph.pairs import Pairs
from jgraphatk.models import Autoencoder
from jgraphatk.settings import LINK_SCHEDULE, Schedule
from jgraphatk.sparse import Operator
from jgraphatk.training.discriminator import WARMUP_EPOCHS, Discriminator, generator_loss
from jgraphatk.training.link_data import LinkData, link_data, padded_pairs
from jgraphatk.training.loop import State, Variables, apply_training, descend, fit, init_variables


class LinkPredictor(struct.PyTreeNode):
    """A trained autoencoder. It is a pytree, so compiled functions can take it as an argument."""

    model: Autoencoder = struct.field(pytree_node=False)
    variables: Variables
    epochs: int = 0

    @jax.jit
    def encode(self, graph: GraphArrays) -> Float[Array, "n width"]:
        """The embeddings of a graph on the device, differentiably."""
        return jnp.asarray(self.model.apply(self.variables, graph, method="encode"))

    @jax.jit
    def decode(self, embeddings: Float[Array, "n width"], pairs: Operator) -> Float[Array, "slots"]:
        """The logits of the stored entries of `pairs`, differentiably."""
        return jnp.asarray(self.model.apply(self.variables, embeddings, embeddings, pairs, method="decode"))

    def embed(self, graph: GraphLike) -> Float[np.ndarray, "n width"]:
        """The embeddings of any graph, on the host."""
        arrays = for_scoring(graph)
        return np.asarray(self.encode(arrays))[np.asarray(arrays.is_node)]

    def score(self, graph: GraphLike, pairs: Pairs) -> Float[np.ndarray, "pairs"]:
        """The logit of a link for each pair, on the host."""
        arrays, pairs = for_scoring(graph), np.asarray(pairs)
        if ((pairs < 0) | (pairs >= np.asarray(arrays.is_node).sum())).any():
            raise InputError("a pair names a node that the graph does not have")
        listed = padded_pairs(pairs, np.ones(len(pairs), np.float32), arrays.num_rows)
        return np.asarray(self.decode(self.encode(arrays), listed))[: len(pairs)]


def link_loss(
    positive: Float[Array, "p"],
    is_positive: Bool[Array, "p"],
    negative: Float[Array, "q"],
    is_negative: Bool[Array, "q"],
) -> Float[Array, ""]:
    """−mean log σ(positive) − mean log(1 − σ(negative)), on logits, over the slots that are marked."""

    def mean(losses: Array, marked: Array) -> Array:
        return jnp.where(marked, losses, 0).sum() / jnp.maximum(marked.sum(), 1)

    return mean(jax.nn.softplus(-positive), is_positive) + mean(jax.nn.softplus(negative), is_negative)


@dataclasses.dataclass(frozen=True)
class LinkObjective:
    """Reconstruction, plus the model's own penalties, plus the adversarial term if it has one."""

    model: Autoencoder
    learning_rate: float = LINK_SCHEDULE.learning_rate
    fresh_negatives: bool = True

    @property
    def warmup(self) -> int:
        return WARMUP_EPOCHS if self.model.adversarial else 0

    def init(self, key: PRNGKeyArray, data: LinkData) -> State:
        model_key, discriminator_key = jax.random.split(key)
        variables = init_variables(self.model, model_key, data.graph, data.val_pairs)
        state = State(variables, optax.adam(self.learning_rate).init(variables["params"]))
        if not self.model.adversarial:
            return state
        embeddings = LinkPredictor(self.model, variables).encode(data.graph)
        return state._replace(extra=Discriminator.init(discriminator_key, embeddings))

    def loss(self, params: PyTree, key: PRNGKeyArray, state: State, data: LinkData) -> tuple[Array, State]:
        """The training loss at `params`, and the state with all but the optimiser's work done."""
        noise_key, shift_key, prior_key = jax.random.split(key, 3)
        variables = state.variables | {"params": params}
        embeddings, penalty, updated = apply_training(self.model, variables, noise_key, data.graph, "encode")
        discriminator = state.extra
        if self.model.adversarial:
            discriminator = discriminator.trained(prior_key, embeddings, data.graph)
            penalty += generator_loss(discriminator.variables, embeddings, data.graph)

        def decode(right: Array, pairs: Operator) -> Array:
            return jnp.asarray(self.model.apply(variables, embeddings, right, pairs, method="decode"))

        shift = jax.random.randint(shift_key, (), 0, data.negatives.pairs.shape[1]) * self.fresh_negatives
        seated, is_negative = data.negatives.rotated(shift, embeddings, data.positives)
        positive, negative = decode(embeddings, data.positives), decode(seated, data.negatives.pairs)
        reconstruction = link_loss(positive, data.positives.values > 0, negative, is_negative)
        return reconstruction + penalty, State(variables | updated, state.optimizer, discriminator)

    def step(self, key: PRNGKeyArray, state: State, data: LinkData) -> tuple[State, Array]:
        params = state.variables["params"]
        (loss, state), grads = jax.value_and_grad(self.loss, has_aux=True)(params, key, state, data)
        params, optimizer = descend(optax.adam(self.learning_rate), params, state.optimizer, grads)
        return State(state.variables | {"params": params}, optimizer, state.extra), loss

    def validate(self, variables: Variables, data: LinkData) -> Array:
        logits = jnp.asarray(self.model.apply(variables, data.graph, data.val_pairs))
        signs = data.val_pairs.values
        return link_loss(logits, signs > 0, logits, signs < 0)


def fit_links(
    key: PRNGKeyArray,
    model: Autoencoder,
    split: LinkSplit,
    schedule: Schedule = LINK_SCHEDULE,
    *,
    fresh_negatives: bool = True,
) -> LinkPredictor:
    """Trains an autoencoder on a split. The validation pairs decide only when to stop.

    Adam minimises `link_loss` of the training edges and as many non-edges, plus the model's own terms.

    Args:
      fresh_negatives: draw new non-edges each epoch, rather than keep `split.train_negatives`.
    """
    objective = LinkObjective(model, schedule.learning_rate, fresh_negatives)
    result = fit(key, objective, link_data(key, split, devices=schedule.devices), schedule)
    return LinkPredictor(model, result.variables, result.epochs)
