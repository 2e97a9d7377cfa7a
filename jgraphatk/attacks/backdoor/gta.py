"""The Graph Trojaning Attack (Xi, Pang, Ji and Wang, USENIX Security 2021), adapted to links."""

import functools
from typing import NamedTuple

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
from jgraphatk.graph import Graph, GraphArrays, Injection, for_scoring
from jgraphatk.graph.pairs import Pairs
from jgraphatk.keys import bulk_key, host_rng
from jgraphatk.models.straight_through import straight_through
from jgraphatk.settings.backdoor import BACKDOORS
from jgraphatk.training.trainer import descend

_DEFAULTS = BACKDOORS["gta"].defaults
STEPS_PER_ROUND = 20  # Of the generator, and then as many of the surrogate.
_WIDTH = 128
_PAIRS_PER_ROUND = 64
_OPTIMIZER = optax.chain(optax.add_decayed_weights(5e-4), optax.adam(0.01))


class Generated(NamedTuple):
    """Two nodes per pair and their edges. The backward pass treats each cut as the identity."""

    columns: Int[Array, "pairs 2 limit"]
    values: Float[Array, "pairs 2 limit"]
    present: Float[Array, "pairs 5"]
    uncut: Float[Array, "pairs 2 d"]

    def features(self) -> Float[Array, "pairs 2 d"]:
        """The values in their columns, with the gradient of the uncut features."""
        cut = jnp.put_along_axis(jnp.zeros_like(self.uncut), self.columns, self.values, 2, inplace=False)
        return straight_through(cut, self.uncut)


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
    def __call__(self, context: Float[Array, "pairs d"]) -> Generated:
        count, width = context.shape
        hidden = nn.relu(nn.Dense(_WIDTH)(context))
        logits = nn.Dense(2 * width)(hidden).reshape(count, 2, width)
        low, high = self.value_range or (0.0, 1.0)
        top, columns = jax.lax.top_k(logits, self.limit)
        values = low + (high - low) * nn.sigmoid(top) if self.value_range else jnp.float32(top > 0)
        edges = nn.sigmoid(nn.Dense(len(SLOTS))(hidden))
        present = straight_through(edges > 0.5, edges) * np.array([self.slots])
        return Generated(columns, values, present, low + (high - low) * nn.sigmoid(logits))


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
    limit = trigger_features or max(1, int(graph.feature_counts.max()))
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
    arrays, surrogate = for_scoring(graph), Trainee.from_proxy(train_key, attacker)
    for index in range(rounds):
        if index and len(pairs):
            surrogate = surrogate.trained(STEPS_PER_ROUND, backdoor(params).poison)
        batch = rng.choice(lessons, size, replace=False)
        weights = Weights.of(surrogate.predictor)
        params, optimizer = _train(
            generator, params, optimizer, weights, arrays, batch, _context(graph, batch)
        )
    return backdoor(params)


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
    return Generated(*generator.apply(params, context))[:3]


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
        generated = Generated(*generator.apply(params, context))
        messages = generated.features() @ weights.first
        return jax.nn.softplus(-logits(weights, ends, messages, SLOTS, generated.present)).mean()

    def step(_: Array, carry: tuple[PyTree, optax.OptState]) -> tuple[PyTree, optax.OptState]:
        return descend(_OPTIMIZER, *carry, jax.grad(loss)(carry[0]))

    return jax.lax.fori_loop(0, STEPS_PER_ROUND, step, (params, optimizer))
