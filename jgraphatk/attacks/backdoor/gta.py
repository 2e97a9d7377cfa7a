"""The Graph Trojaning Attack (Xi, Pang, Ji and Wang, USENIX Security 2021), adapted to links."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from flax import struct
from jax.tree_util import Partial
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree

from jgraphatk import models
from jgraphatk.attacks.backdoor import rows, triggers
from jgraphatk.attacks.backdoor.interface import Attacker, Backdoor, Victim, check_settings
from jgraphatk.attacks.backdoor.local import Weights, surroundings, triggered_logit
from jgraphatk.attacks.backdoor.rows import FeatureRange, Rows
from jgraphatk.attacks.backdoor.selection import select_pairs
from jgraphatk.attacks.backdoor.triggers import TEMPLATE, TEMPLATE_SIZE
from jgraphatk.graph import GraphArrays, GraphLike, Injection, to_arrays
from jgraphatk.keys import bulk_key
from jgraphatk.settings.backdoor import BACKDOORS
from jgraphatk.tracing import jit_loop
from jgraphatk.training.links import LinkState
from jgraphatk.training.trainer import State, Variables, adam, descend

_DEFAULTS = BACKDOORS["gta"].defaults
STEPS_PER_ROUND = 20  # Of the generator, and then as many of the surrogate.
_WIDTH = 128
_PAIRS_PER_ROUND = 64
_OPTIMIZER = optax.chain(optax.add_decayed_weights(5e-4), optax.adam(0.01))


def graph_trojaning_attack(
    key: PRNGKeyArray,
    attacker: Attacker,
    *,
    trigger_features: int | None = _DEFAULTS["trigger_features"],
    rounds: int = _DEFAULTS["rounds"],
    selection: str = _DEFAULTS["selection"],
) -> Backdoor:
    """GTA: trains a generator of triggers, in turn with a surrogate that learns from its poison.

    Args:
      key: decides the generator, its batches and any random pairs.
      attacker: what `make_attacker` returns.
      trigger_features: the most non-zero features of a new node; None means as many as the fullest real one.
      rounds: how many turns each gets. With none, the generator keeps its random weights.
      selection: "random", "confidence" or "sparsest".

    Returns:
      The poison, whose `losses` hold −mean log s(u, v) at each step of the generator, and a trigger that
      generates two nodes and their edges for each pair.
    """
    check_settings(trigger_features=trigger_features, rounds=rounds, selection=selection)
    graph, (pair_key, train_key) = to_arrays(attacker.graph), jax.random.split(key)
    pairs, proxy = select_pairs(pair_key, attacker, selection), attacker.proxy().variables
    limit, most = (trigger_features,) * 2 if trigger_features else rows.fullest_row(graph)
    untrained = Generator(None, limit, min(most, graph.num_features))
    generator, losses = _alternate(train_key, attacker.on_device(), untrained, proxy, pairs, rounds)
    trigger = Partial(Generator.trigger, generator)
    return Backdoor.planted(key, attacker.graph, pairs, trigger, losses, **TEMPLATE_SIZE)


class _Network(nn.Module):
    @nn.compact
    def __call__(self, context: Rows) -> tuple[Float[Array, "2*pairs d"], Float[Array, "pairs 5"]]:
        hidden, width = nn.relu(nn.Dense(_WIDTH)(context)), context.shape[1]
        return nn.Dense(2 * width)(hidden).reshape(-1, width), nn.Dense(len(TEMPLATE))(hidden)


class Generator(struct.PyTreeNode):
    """From the mean features of each pair's neighbourhood to two nodes and their edges.

    Attributes:
      params: the network's weights.
      limit: the most non-zero features of a node.
      most: a static bound on `limit`.
    """

    params: PyTree
    limit: Int[Any, ""]
    most: int = struct.field(pytree_node=False)

    def __call__(self, context: Rows, values: FeatureRange) -> tuple[Rows, Float[Array, "pairs 5"]]:
        """Features and edges, cut to what a node may have. The backward pass treats a cut as the identity."""
        logits, edge_logits = jax.tree.leaves(_Network().apply(self.params, context))
        kept = rows.largest(jax.lax.stop_gradient(logits), self.limit, self.most)
        return rows.realistic(logits, values, kept), rows.present(edge_logits)

    def trigger(self, key: PRNGKeyArray, graph: GraphLike, pairs: Array) -> Injection:
        """The nodes and edges for those pairs. Their number of features has a bound, also under a trace."""
        return _generated(key, graph, pairs, 2 * len(pairs) * self.most + 1, generator=self)


@triggers.compiled_trigger
def _generated(key: PRNGKeyArray, graph: GraphArrays, pairs: Array, generator: Generator) -> triggers.Design:
    nearby, values = rows.joint_neighbourhoods(graph), FeatureRange.of(graph)

    def nodes(items: Array) -> tuple[Rows, Array]:
        features, present = generator(jnp.divide(*nearby(pairs[items])), values)
        return features, present > 0

    return TEMPLATE, nodes


class _Players(NamedTuple):
    generator: Generator
    optimizer: optax.OptState
    surrogate: State


@functools.partial(jit_loop, static_argnames="rounds")
def _alternate(
    key: PRNGKeyArray, attacker: Attacker, generator: Generator, proxy: Variables, pairs: Array, rounds: int
) -> tuple[Generator, Array]:
    graph, (init_key, key) = attacker.graph, jax.random.split(key)
    examples = triggers.oriented(graph, pairs if len(pairs) else attacker.candidates)
    values, allowed = FeatureRange.of(graph), triggers.allowed_edges(graph)[None]
    logits = jax.vmap(triggered_logit, (None, 0, 0, None, 0))

    def train_surrogate(key: PRNGKeyArray, players: _Players) -> _Players:
        poison = players.generator.trigger(key, graph, pairs).replace(flipped_pairs=pairs)
        trained = attacker.train(Victim(key, models.gae()), poison, STEPS_PER_ROUND, players.surrogate)
        return players._replace(surrogate=trained.state)

    def one_round(players: _Players, index: Array) -> tuple[_Players, Array]:
        surrogate_key, batch_key = jax.random.split(jax.random.fold_in(key, index))
        if len(pairs):
            players = jax.lax.cond(index > 0, train_surrogate, lambda _, same: same, surrogate_key, players)
        batch = jax.random.choice(batch_key, examples, (min(attacker.batch_size, _PAIRS_PER_ROUND),), False)
        weights = Weights.of(players.surrogate.variables)
        ends = surroundings(weights, graph).at(batch)
        context = jnp.divide(*rows.joint_neighbourhoods(graph)(batch))

        def loss(params: PyTree) -> Array:
            features, present = generator.replace(params=params)(context, values)
            messages = (features @ weights.first).reshape(len(batch), 2, -1)
            return jax.nn.softplus(-logits(weights, ends, messages, TEMPLATE, present * allowed)).mean()

        def step(players: _Players, _: None) -> tuple[_Players, Array]:
            value, grads = jax.value_and_grad(loss)(players.generator.params)
            params, optimizer = descend(_OPTIMIZER, players.generator.params, players.optimizer, grads)
            return _Players(generator.replace(params=params), optimizer, players.surrogate), value

        return jax.lax.scan(step, players, length=STEPS_PER_ROUND)

    params = _Network().init(bulk_key(init_key), jnp.zeros((1, graph.num_features), jnp.float32))
    surrogate = State(proxy, adam(attacker.schedule.learning_rate).init(proxy["params"]), LinkState(key))
    start = _Players(generator.replace(params=params), _OPTIMIZER.init(params), surrogate)
    end, losses = jax.lax.scan(one_round, start, jnp.arange(rounds))
    return end.generator, losses.ravel()
