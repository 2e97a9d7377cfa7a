"""The Graph Trojaning Attack (Xi, Pang, Ji and Wang, USENIX Security 2021), adapted to links."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree

from jgraphatk.attacks.backdoor.bridges import joint_neighbourhoods
from jgraphatk.attacks.backdoor.interface import Attacker, Backdoor, batches
from jgraphatk.attacks.backdoor.local import Weights, surroundings, triggered_logit
from jgraphatk.attacks.backdoor.rows import feature_rows
from jgraphatk.attacks.backdoor.selection import select_pairs
from jgraphatk.attacks.backdoor.templates import SLOTS, TEMPLATE_SIZE, allowed_slots, oriented, wire
from jgraphatk.attacks.backdoor.trainee import Trainee
from jgraphatk.graph import Graph, GraphArrays, Injection, to_arrays
from jgraphatk.graph.pairs import Pairs
from jgraphatk.keys import bulk_key, host_rng
from jgraphatk.settings.backdoor import BACKDOORS
from jgraphatk.training.loop import descend

_DEFAULTS = BACKDOORS["gta"].defaults
STEPS_PER_ROUND = 20  # Of the generator, and then as many of the surrogate.
_WIDTH = 128
_PAIRS_PER_ROUND = 64
_OPTIMIZER = optax.chain(optax.add_decayed_weights(5e-4), optax.adam(0.01))


class Generator(nn.Module):
    """From a pair's mean neighbourhood features to two nodes and their edges.

    Attributes:
      limit: the most non-zero features of a node.
      value_range: of real-valued features; None for binary ones.
      slots: which of the five edges may be used.
    """

    limit: int
    value_range: tuple[float, float] | None
    slots: tuple[bool, ...]

    @nn.compact
    def __call__(
        self, context: Float[Array, "pairs d"]
    ) -> tuple[Float[Array, "pairs 2 d"], Int[Array, "pairs 2 limit"], Float[Array, "pairs 5"]]:
        """The features, the columns in which they may be non-zero, and the edges as 0 or 1.

        The forward pass is discrete; the backward pass treats each cut as the identity.
        """
        count, width = context.shape
        hidden = nn.relu(nn.Dense(_WIDTH)(context))
        logits = nn.Dense(2 * width)(hidden).reshape(count, 2, width)
        low, high = self.value_range or (0.0, 1.0)
        soft = low + (high - low) * nn.sigmoid(logits)
        _, columns = jax.lax.top_k(logits, self.limit)
        kept = jnp.put_along_axis(jnp.zeros_like(soft), columns, 1, axis=2, inplace=False)
        features = _straight_through(soft, kept * (soft.clip(low, high) if self.value_range else logits > 0))
        edges = nn.sigmoid(nn.Dense(len(SLOTS))(hidden))
        return features, columns, _straight_through(edges, edges > 0.5) * np.float32([self.slots])


def graph_trojaning_attack(
    key: PRNGKeyArray,
    attacker: Attacker,
    *,
    trigger_features: int | None = _DEFAULTS["trigger_features"],
    rounds: int = _DEFAULTS["rounds"],
    selection: str = _DEFAULTS["selection"],
) -> Backdoor:
    """Trains a generator on −mean log s(u, v), in turn with a surrogate that learns from its poison.

    Args:
      trigger_features: the most non-zero features of a new node; None means as many as the fullest real one.
      rounds: how many turns each gets. With none, the generator keeps its random weights.
    """
    graph, (pair_key, init_key, train_key) = attacker.graph, jax.random.split(key, 3)
    limit = trigger_features or max(1, int(np.diff(graph.features.indptr).max()))
    generator = Generator(
        min(limit, graph.num_features),
        None if graph.has_binary_features else graph.feature_range,
        tuple(allowed_slots(graph).tolist()),
    )
    pairs = select_pairs(pair_key, attacker, selection)
    lessons = oriented(graph, pairs if len(pairs) else attacker.candidates)
    rng, size = host_rng(train_key), min(attacker.batch_size, _PAIRS_PER_ROUND)

    def backdoor(params: PyTree) -> Backdoor:
        trigger = functools.partial(_trigger, generator, params, size)
        return Backdoor.planted(key, graph, pairs, trigger, **TEMPLATE_SIZE)

    params, optimizer = _init(init_key, generator, graph.num_features)
    arrays, surrogate = (
        to_arrays(graph, padded=True, trainable=False),
        Trainee.from_proxy(train_key, attacker),
    )
    for index in range(rounds):
        if index and len(pairs):
            surrogate = surrogate.trained(STEPS_PER_ROUND, backdoor(params).poison)
        batch = rng.choice(lessons, size, replace=False)
        weights = Weights.of(surrogate.predictor)
        params, optimizer = _train(
            generator, params, optimizer, weights, arrays, batch, _context(graph, batch)
        )
    return backdoor(params)


def _straight_through(soft: Array, hard: Array) -> Array:
    return jax.lax.stop_gradient(hard) + (soft - jax.lax.stop_gradient(soft))


def _context(graph: Graph, pairs: Pairs) -> Float[np.ndarray, "pairs d"]:
    members = joint_neighbourhoods(graph, pairs)
    return (members @ graph.features).toarray() / members.sum(1)[:, None]


def _trigger(
    generator: Generator, params: PyTree, chunk: int, key: PRNGKeyArray, graph: Graph, pairs: Pairs
) -> Injection:
    # Only a chunk of pairs ever has dense rows.
    parts = [
        jax.device_get(_generate(generator, params, _context(graph, part))) for part in batches(pairs, chunk)
    ]
    columns, values, present = (np.concatenate(outputs)[: len(pairs)] for outputs in zip(*parts, strict=True))
    return wire(graph, pairs, feature_rows(graph, columns, values), present > 0)


@functools.partial(jax.jit, static_argnames=("generator", "num_features"))
def _init(key: PRNGKeyArray, generator: Generator, num_features: int) -> tuple[PyTree, optax.OptState]:
    params = generator.init(bulk_key(key), jnp.zeros((1, num_features)))
    return params, _OPTIMIZER.init(params)


@functools.partial(jax.jit, static_argnames="generator")
def _generate(generator: Generator, params: PyTree, context: Array) -> tuple[Array, Array, Array]:
    features, columns, present = generator.apply(params, context)
    return columns, jnp.take_along_axis(features, columns, 2), present


@functools.partial(jax.jit, static_argnames="generator")
def _train(
    generator: Generator,
    params: PyTree,
    optimizer: optax.OptState,
    weights: Weights,
    graph: GraphArrays,
    pairs: Array,
    context: Array,
) -> tuple[PyTree, optax.OptState]:
    ends = surroundings(weights, graph).at(pairs)
    logits = jax.vmap(triggered_logit, (None, 0, 0, None, 0))

    def loss(params: PyTree) -> Array:
        features, _, present = generator.apply(params, context)
        return jax.nn.softplus(-logits(weights, ends, features @ weights.first, SLOTS, present)).mean()

    def step(_: Array, carry: tuple[PyTree, optax.OptState]) -> tuple[PyTree, optax.OptState]:
        return descend(_OPTIMIZER, *carry, jax.grad(loss)(carry[0]))

    return jax.lax.fori_loop(0, STEPS_PER_ROUND, step, (params, optimizer))
