"""GAFNC, the generative adversarial fake node camouflage (Jiang, He, Chapman and Wu, ICMR 2022)."""

import functools
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from flax.training.train_state import TrainState
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from jgraphatk.attacks.driver import run, train_state
from jgraphatk.attacks.injection.ascent import Fakes, ascend
from jgraphatk.attacks.injection.features import Features, column_moment, typical_values
from jgraphatk.attacks.injection.interface import attack
from jgraphatk.attacks.injection.mask import Mask
from jgraphatk.attacks.losses import LOSSES
from jgraphatk.attacks.problem import Problem
from jgraphatk.attacks.projections import top_k_mask
from jgraphatk.graph import Injection
from jgraphatk.models.straight_through import straight_through
from jgraphatk.sparse import Operator

_BATCH = 64
_NOISE = 128
_RAREST = 1e-4  # Keeps the log-odds of an empty or a full column finite.
_GENERATOR_OPTIMIZER = optax.adam(3e-3, b1=0.5, b2=0.81)
_DISCRIMINATOR_OPTIMIZER = optax.adam(1e-3, b1=0.5, b2=0.9)


class Generator(nn.Module):
    """From noise to each column's log-odds of being non-zero and, unless the data is binary, its value.

    Both are learnt as offsets from the columns' own statistics, which a short training could not reach.
    """

    binary: bool

    @nn.compact
    def __call__(self, key: PRNGKeyArray, real: Operator, count: int) -> tuple[Array, Array]:
        noise_key, bit_key = jax.random.split(key)
        shape, density = (count, real.shape[1]), column_moment(real, 0).clip(_RAREST, 1 - _RAREST)
        hidden = nn.Dense(128)(jax.random.normal(noise_key, (count, _NOISE)))
        hidden = nn.relu(jax.nn.standardize(hidden, axis=0))
        head = functools.partial(nn.Dense, shape[1], kernel_init=nn.initializers.zeros)
        # A bit is 1 where its log-odds plus logistic noise are positive.
        odds = jax.scipy.special.logit(density)[None] + head()(hidden) + jax.random.logistic(bit_key, shape)
        if self.binary:
            return odds, jnp.ones(shape)
        size = jnp.sqrt(column_moment(real, 2) / density)
        return odds, typical_values(real)[None] + size[None] * head()(hidden)


class _Gan(NamedTuple):
    generator: TrainState
    discriminator: TrainState


def train_gan(key: PRNGKeyArray, generator: Generator, real: Operator, steps: int) -> PyTree:
    """The generator's weights after `steps` rounds of the non-saturating game against a discriminator."""
    generator_key, discriminator_key, step_key = jax.random.split(key, 3)
    leaky = functools.partial(nn.leaky_relu, negative_slope=0.2)
    discriminator = nn.Sequential([nn.Dense(64), leaky, nn.Dense(64), leaky, nn.Dense(1)])

    def generate(params: PyTree, key: PRNGKeyArray) -> Array:
        odds, values = map(jnp.asarray, generator.apply(params, key, real, _BATCH))
        return values * straight_through(odds > 0, jax.nn.sigmoid(odds))

    def loss(params: PyTree, rows: Array, label: float) -> Array:
        return optax.sigmoid_binary_cross_entropy(discriminator.apply(params, rows), label).mean()

    def step(index: Array, gan: _Gan) -> tuple[_Gan, Array]:
        real_key, fake_key = jax.random.split(jax.random.fold_in(step_key, index))
        sample = real.take_rows(jax.random.randint(real_key, (_BATCH,), 0, real.shape[0]))
        fake, pull_back = jax.vjp(lambda params: generate(params, fake_key), gan.generator.params)
        both = jax.grad(lambda params: loss(params, sample, 1.0) + loss(params, fake, 0.0))
        updated = gan.discriminator.apply_gradients(grads=both(gan.discriminator.params))
        value, slope = jax.value_and_grad(loss, 1)(updated.params, fake, 1.0)
        return _Gan(gan.generator.apply_gradients(grads=pull_back(slope)[0]), updated), value

    first = generator.init(generator_key, generator_key, real, _BATCH)
    second = discriminator.init(discriminator_key, jnp.zeros((1, real.shape[1])))
    start = _Gan(train_state(first, _GENERATOR_OPTIMIZER), train_state(second, _DISCRIMINATOR_OPTIMIZER))
    return run(step, start, steps).state.generator.params


def gan_features(key: PRNGKeyArray, problem: Problem, steps: int) -> Float[Array, "m d"]:
    """Rows from a GAN that is trained on the real ones, each with its k likeliest entries.

    Where every entry is allowed, a row has just those that the generator draws.
    """
    training_key, sample_key = jax.random.split(key)
    budget, real, count = problem.budget, problem.graph.features, problem.budget.features_per_node
    generator = Generator(budget.binary)
    params = train_gan(training_key, generator, real, steps)
    # Batch normalisation needs a whole batch, however few the fake nodes are.
    odds, values = map(jnp.asarray, generator.apply(params, sample_key, real, max(_BATCH, budget.nodes)))
    present = odds > 0 if count >= problem.num_features else top_k_mask(odds, count)
    return (present * values)[: budget.nodes].clip(budget.low, budget.high)


@attack
def gafnc(
    key: PRNGKeyArray, problem: Problem, *, attack_steps: int = 200, attack_loss: str = "tanh_margin"
) -> Injection:
    """GAFNC (Jiang et al. 2022), as IMGIA's paper describes it: a GAN's features, and learnt links.

    A GAN learns the real rows and gives the features. A mask over all fake × real pairs is then learnt by
    gradient to maximise the harm. Each fake node takes the label of a random training node.

    Args:
      key: for the attack's random draws.
      problem: the victim, the graph, the targets and the budget.
      attack_steps: rounds of the GAN's training, and again steps on the mask.
      attack_loss: "tanh_margin", "probability_margin" or "cross_entropy".

    Returns:
      The labelled fake nodes and their edges. Its `losses` are minus the harm before each step on the mask.
    """
    gan_key, mask_key, ascent_key, label_key = jax.random.split(key, 4)
    features = Features(None, gan_features(gan_key, problem, attack_steps))
    start = Fakes(Mask.uniform(mask_key, problem), features)
    end = ascend(ascent_key, problem, start, attack_steps, LOSSES[attack_loss], feature_step=0)
    labels = jax.random.choice(label_key, problem.labels, (problem.budget.nodes,), p=problem.is_train)
    if problem.target_class is not None:
        labels = jnp.full_like(labels, problem.target_class)
    return end.best.injection(problem, end.losses).replace(labels=labels)
