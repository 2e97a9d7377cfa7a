"""GAFNC, the generative adversarial fake node camouflage (Jiang, He, Chapman and Wu, ICMR 2022)."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from jgraphatk.attacks.injection.ascent import Fakes, StepSizes, ascend, attack_objective
from jgraphatk.attacks.injection.features import Features, column_moment, features_per_fake, typical_values
from jgraphatk.attacks.injection.interface import Problem
from jgraphatk.attacks.injection.losses import LOSSES
from jgraphatk.attacks.injection.mask import Mask
from jgraphatk.attacks.injection.projections import top_k_mask
from jgraphatk.graph import Injection
from jgraphatk.keys import bulk_key
from jgraphatk.models.straight_through import straight_through
from jgraphatk.settings.inject import INJECTION_ATTACKS
from jgraphatk.sparse import Operator
from jgraphatk.training.trainer import descend

_DEFAULTS = INJECTION_ATTACKS["gafnc"].defaults
_BATCH = 64
_NOISE = 128
_RAREST = 1e-4  # Keeps the log-odds of an empty or a full column finite.
_GENERATOR_OPTIMIZER = optax.adam(3e-3, b1=0.5, b2=0.81)
_CRITIC_OPTIMIZER = optax.adam(1e-3, b1=0.5, b2=0.9)

_Player = tuple[PyTree, optax.OptState]  # A network's weights and its optimiser's state.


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


def _critic() -> nn.Module:
    leaky = functools.partial(nn.leaky_relu, negative_slope=0.2)
    return nn.Sequential([nn.Dense(64), leaky, nn.Dense(64), leaky, nn.Dense(1)])


def train_gan(key: PRNGKeyArray, generator: Generator, real: Operator, steps: int) -> PyTree:
    """The generator's weights after `steps` rounds of the non-saturating game against a discriminator."""
    generator_key, critic_key, step_key = jax.random.split(key, 3)
    critic = _critic()

    def rows_of(params: PyTree, key: PRNGKeyArray) -> Array:
        odds, values = map(jnp.asarray, generator.apply(params, key, real, _BATCH))
        return values * straight_through(odds > 0, jax.nn.sigmoid(odds))

    def loss(critic_params: PyTree, rows: Array, are_real: bool) -> Array:
        return optax.sigmoid_binary_cross_entropy(critic.apply(critic_params, rows), float(are_real)).mean()

    def step(index: Array, state: tuple[_Player, _Player]) -> tuple[_Player, _Player]:
        forging, judging = state
        real_key, fake_key = jax.random.split(jax.random.fold_in(step_key, index))
        sample = real.take_rows(jax.random.randint(real_key, (_BATCH,), 0, real.shape[0]))
        forged, pull_back = jax.vjp(lambda params: rows_of(params, fake_key), forging[0])
        grads = jax.grad(lambda params: loss(params, sample, True) + loss(params, forged, False))(judging[0])
        judging = descend(_CRITIC_OPTIMIZER, *judging, grads)
        [grads] = pull_back(jax.grad(loss, 1)(judging[0], forged, True))
        return descend(_GENERATOR_OPTIMIZER, *forging, grads), judging

    forger = generator.init(generator_key, generator_key, real, _BATCH)
    judge = critic.init(critic_key, jnp.zeros((1, real.shape[1])))
    start = (forger, _GENERATOR_OPTIMIZER.init(forger)), (judge, _CRITIC_OPTIMIZER.init(judge))
    return jax.lax.fori_loop(0, steps, step, start)[0][0]


def gan_features(key: PRNGKeyArray, problem: Problem, steps: int) -> Float[Array, "m d"]:
    """Rows from a GAN that is trained on the real ones, each with its k likeliest entries.

    Where every entry is allowed, a row has just those that the generator draws.
    """
    training_key, sample_key = jax.random.split(key)
    budget, real, count = problem.budget, problem.graph.features, features_per_fake(problem.budget)
    generator = Generator(budget.binary)
    params = train_gan(training_key, generator, real, steps)
    # Batch normalisation needs a whole batch, however few the fake nodes are.
    odds, values = map(jnp.asarray, generator.apply(params, sample_key, real, max(_BATCH, budget.nodes)))
    present = odds > 0 if count >= problem.num_features else top_k_mask(odds, count)
    return (present * values)[: budget.nodes].clip(budget.low, budget.high)


@functools.partial(jax.jit, static_argnames="attack_loss")
def gafnc(
    key: PRNGKeyArray,
    problem: Problem,
    *,
    attack_steps: int = _DEFAULTS["attack_steps"],
    attack_loss: str = _DEFAULTS["attack_loss"],
) -> Injection:
    """Takes features from a GAN and links from a learnt mask. Each fake node copies a real node's label.

    Args:
      attack_steps: rounds of the GAN's training, and again steps on the mask.
      attack_loss: a name in `LOSSES`.
    """
    gan_key, mask_key, ascent_key, label_key = jax.random.split(bulk_key(key), 4)
    budget = problem.budget
    start = Fakes(
        Mask.uniform(mask_key, problem), Features(None, gan_features(gan_key, problem, attack_steps))
    )
    objective = attack_objective(problem, LOSSES[attack_loss])
    fakes = ascend(ascent_key, objective, start, budget, attack_steps, StepSizes(features=None))
    labels = jax.random.choice(label_key, problem.labels, (budget.nodes,), p=problem.is_train)
    if problem.target_class is not None:
        labels = jnp.full_like(labels, problem.target_class)
    return fakes.injection(budget).replace(labels=labels)
