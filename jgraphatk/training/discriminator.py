"""The adversarial regulariser of ARGA and ARVGA."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from jgraphatk.graph import GraphArrays
from jgraphatk.models.noise import normal_noise
from jgraphatk.training.trainer import descend

STEPS_PER_EPOCH = 5
# At ten times this rate the discriminator wins within 50 epochs, and ARGA then accepts most non-edges.
LEARNING_RATE = 1e-4
# Against a young discriminator the validation loss swings, and patience would run out in a dip.
WARMUP_EPOCHS = 30

HIDDEN = 64

_OPTIMIZER = optax.adam(LEARNING_RATE)


class _Network(nn.Module):
    """An MLP with two hidden layers. With a column per node, its weights' gradients take a faster product."""

    @nn.compact
    def __call__(self, hidden: Float[Array, "width n"]) -> Float[Array, "n"]:
        init = nn.initializers.lecun_normal(in_axis=1, out_axis=0)
        for index, width in enumerate((HIDDEN, HIDDEN, 1)):
            kernel = self.param(f"kernel_{index}", init, (width, hidden.shape[0]))
            outputs = kernel @ hidden + self.param(f"bias_{index}", nn.initializers.zeros, (width, 1))
            hidden = nn.relu(outputs)
        return outputs[0]


class Discriminator(NamedTuple):
    """An MLP D that learns to tell draws from N(0, I) from embeddings."""

    variables: PyTree
    optimizer: optax.OptState

    @classmethod
    def init(cls, key: PRNGKeyArray, embeddings: Float[Array, "n width"]) -> "Discriminator":
        """An untrained one for embeddings of that width."""
        variables = _Network().init(key, embeddings.T)
        return cls(variables, _OPTIMIZER.init(variables))

    def trained(
        self, key: PRNGKeyArray, embeddings: Float[Array, "n width"], graph: GraphArrays
    ) -> "Discriminator":
        """The discriminator after an epoch's steps, each against a new draw."""
        columns = _by_rows(jax.lax.stop_gradient(embeddings)).T

        def step(index: Array, current: Discriminator) -> Discriminator:
            prior = normal_noise(jax.random.fold_in(key, index), columns.shape)
            grads = jax.grad(discriminator_loss)(current.variables, prior.T, columns.T, graph)
            return Discriminator(*descend(_OPTIMIZER, *current, grads))

        return jax.lax.fori_loop(0, STEPS_PER_EPOCH, step, self)


def discriminator_loss(
    variables: PyTree, prior: Float[Array, "n width"], embeddings: Float[Array, "n width"], graph: GraphArrays
) -> Float[Array, ""]:
    """−mean log σ(D(prior)) − mean log(1 − σ(D(Z)))."""
    real, fake = _logits(variables, prior), _logits(variables, embeddings)
    return graph.mean_over_nodes(jax.nn.softplus(-real) + jax.nn.softplus(fake))


def generator_loss(
    variables: PyTree, embeddings: Float[Array, "n width"], graph: GraphArrays
) -> Float[Array, ""]:
    """−mean log σ(D(Z)), which the encoder pays."""
    return graph.mean_over_nodes(jax.nn.softplus(-_logits(variables, _by_rows(embeddings))))


def _by_rows(embeddings: Array) -> Array:
    # To spare our transpose, XLA would store all the encoder's arrays by columns, which a GPU gathers slowly.
    return jax.lax.optimization_barrier(embeddings.ravel()).reshape(embeddings.shape)


def _logits(variables: PyTree, rows: Array) -> Array:
    return jnp.asarray(_Network().apply(variables, rows.T))
