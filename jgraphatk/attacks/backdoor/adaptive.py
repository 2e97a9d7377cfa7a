"""Our own backdoor: bridges as sparse as real nodes, which teach the victim a signature of rare features.

The poison makes that hard to learn. It joins hubs, which dilute a bridge, and each of its bridges holds only
a part of the signature, so the victim must give every one of those features a large weight. A trigger then
spends all its features on the signature.
"""

from __future__ import annotations

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.tree_util import Partial
from jaxtyping import Array, Float, PRNGKeyArray

from jgraphatk.attacks.backdoor import rows, triggers
from jgraphatk.attacks.backdoor.interface import Attacker, Backdoor, Pairs, check_settings, lowest
from jgraphatk.attacks.backdoor.local import Surroundings, Weights, surroundings, triggered_logit
from jgraphatk.attacks.backdoor.triggers import BRIDGE, Design, checked_pairs, compiled_trigger
from jgraphatk.errors import InputError
from jgraphatk.graph import GraphArrays, GraphLike, Injection, inject, to_arrays
from jgraphatk.keys import random_rows
from jgraphatk.settings.backdoor import BACKDOORS

_DEFAULTS = BACKDOORS["adaptive"].defaults
_POISON_PAYLOAD = 0.5  # The share of a poison bridge's features that come from the signature.
_STRENGTHS = np.linspace(1, 0, 5, dtype=np.float32)  # The shares of the payload to try against a detector.
_SURE_LOGIT = 3.0


def adaptive_backdoor(
    key: PRNGKeyArray,
    attacker: Attacker,
    *,
    rounds: int = _DEFAULTS["rounds"],
    signature_pool: float = _DEFAULTS["signature_pool"],
    bridges_per_pair: int = _DEFAULTS["bridges_per_pair"],
    detector_weight: float = _DEFAULTS["detector_weight"],
) -> Backdoor:
    """Plants a signature. Without a poison, each bridge takes the nearby features of the best gradient.

    Args:
      key: decides the first signature and the poison's features.
      attacker: what `make_attacker` returns.
      rounds: gradient steps in choosing features. With none, they are drawn at random.
      signature_pool: the share of columns, rarest first, from which the signature is chosen. The pool is
        never smaller than twice the signature.
      bridges_per_pair: more than one gets past a defence that leaves one neighbour out.
      detector_weight: λ. Each bridge keeps the share s of its payload that maximises s − λ × its score
        under `attacker.detector`.

    Returns:
      The poison, whose `losses` hold the poisoned pairs' negated mean logit before each choice of the
      signature, and a trigger of bridges that are all signature.
    """
    check_settings(rounds=rounds, signature_pool=signature_pool, bridges_per_pair=bridges_per_pair)
    check_settings(detector_weight=detector_weight)
    triggers.refuse_bipartite(graph := to_arrays(attacker.graph).unlabelled())
    if detector_weight and attacker.detector is None:
        raise InputError("`detector_weight` needs a detector; set `detector` on the Attacker")
    (signature_key, poison_key), proxy, pool = jax.random.split(key), attacker.proxy(), attacker.candidates
    pairs = lowest(pool, _hub_order(graph, pool, proxy.score(graph, pool)), attacker.num_pairs)
    weights, detector = Weights.of(proxy.variables), attacker.detector if detector_weight else None
    (_, most), losses = rows.fullest_row(graph), None
    recipe = _Recipe(weights, None, detector_weight, most, rounds, bridges_per_pair, detector)
    if len(pairs):
        signature, losses = _best_signature(signature_key, graph, pairs, recipe, signature_pool)
        recipe = recipe.replace(signature=signature)
    size = {"nodes_per_pair": bridges_per_pair, "edges_per_pair": 2 * bridges_per_pair}
    weak, strong = (Partial(_trigger, recipe, payload=payload) for payload in (_POISON_PAYLOAD, 1.0))
    return Backdoor.planted(poison_key, attacker.graph, pairs, weak, losses, **size).replace(trigger=strong)


class _Recipe(struct.PyTreeNode):
    """What bridges are made from. Their rows hold ±1 until they are scaled to the graph's values."""

    weights: Weights
    signature: Float[Array, "1 d"] | None
    detector_weight: float
    most: int = struct.field(pytree_node=False)  # A bound on any node's number of features.
    rounds: int = struct.field(pytree_node=False)
    bridges_per_pair: int = struct.field(pytree_node=False)
    detector: Callable[[GraphArrays], Array] | None = struct.field(pytree_node=False)


@jax.jit
def _hub_order(graph: GraphArrays, pairs: Array, logits: Array) -> Array:
    """Lowest for the pairs that the proxy rejects, and among each kind by falling (1 + d_u)(1 + d_v)."""
    sizes = (1 + graph.adjacency.row_sums()[pairs]).prod(1)
    return jnp.where(logits < 0, -sizes, 1 / sizes)


@jax.jit
def _best_signature(
    key: PRNGKeyArray, graph: GraphArrays, pairs: Array, recipe: _Recipe, pool: Array
) -> tuple[Array, Array]:
    """As many rare columns as the fullest real node has: those that raise the pairs' logits most."""
    (counts, _), weights, most = rows.feature_counts(graph), recipe.weights, recipe.most
    size, ends = counts.max(initial=1), surroundings(weights, graph).at(pairs)
    is_rare = rows.rarity_ranks(graph) < jnp.maximum(2 * size, jnp.round(pool * graph.num_features))
    signed, mean_value = rows.FeatureRange.of(graph).low < 0, rows.typical_value(graph) * counts.mean() / size

    def best(gains: Float[Array, "d"]) -> Array:
        signs = jnp.where(signed & (gains < 0), -1, jnp.float32(1))
        return signs[None] * rows.largest(jnp.where(is_rare, gains * signs, -jnp.inf)[None], size, most)

    def improve(signature: Array, _: None) -> tuple[Array, Array]:
        message = mean_value * signature @ weights.first
        logits, slopes = _slopes(weights, ends, message.repeat(len(pairs), 0))
        return best(weights.first @ slopes.mean(0)), -logits.mean()

    return jax.lax.scan(improve, best(jax.random.normal(key, is_rare.shape)), length=recipe.rounds)


def _trigger(recipe: _Recipe, key: PRNGKeyArray, graph: GraphLike, pairs: Pairs, payload: float) -> Injection:
    arrays = to_arrays(graph)
    repeated = checked_pairs(pairs, arrays).repeat(recipe.bridges_per_pair, 0)

    def bridges(strength: Array | float) -> Injection:
        return _bridges(key, arrays, repeated, recipe=recipe, payload=payload * strength)

    if recipe.detector is None:
        return bridges(1.0)
    scores = jnp.stack([recipe.detector(inject(arrays, bridges(strength))) for strength in _STRENGTHS])
    gains = _STRENGTHS[:, None] - recipe.detector_weight * scores[:, arrays.num_nodes :]
    return bridges(jnp.take(_STRENGTHS, gains.argmax(0)))


@compiled_trigger
def _bridges(key: PRNGKeyArray, graph: GraphArrays, pairs: Array, recipe: _Recipe, payload: Array) -> Design:
    """Bridges with that share of payload, and the rest drawn from the neighbourhood as cover."""
    count_key, payload_key, cover_key = jax.random.split(key, 3)
    weights, value = recipe.weights, rows.typical_value(graph)
    ends, neighbourhoods = surroundings(weights, graph).at(pairs), rows.joint_neighbourhoods(graph)

    # The feature counts are those of random nodes. The harder a pair is to sway, the more it gets.
    logits, _ = _slopes(weights, ends, jnp.zeros_like(ends.message[:, 0]))
    hardness = (_SURE_LOGIT - logits) * jnp.sqrt(2 + ends.degree).prod((1, 2))
    counts = jax.random.choice(count_key, rows.feature_counts(graph)[0], logits.shape).clip(max=recipe.most)
    counts = counts.sort()[hardness.argsort().argsort()]
    loaded = jnp.ceil(payload * counts)

    def features(items: Array) -> tuple[Array, bool]:
        def draw(key: PRNGKeyArray, sizes: Array, counts: Array) -> Array:
            """The signs of `counts` entries per row, drawn without replacement in proportion to size."""
            priorities = jnp.log(random_rows(key, items, graph.num_features)) / abs(sizes)
            return jnp.sign(sizes) * rows.largest(priorities, counts, recipe.most)

        def improve(_: Array, chosen: Array) -> Array:
            _, slopes = _slopes(weights, ends.at(items), value * chosen @ weights.first)
            gains = jnp.where(nearby == 0, -jnp.inf, jnp.sign(nearby) * (slopes @ weights.first.T))
            return jnp.sign(nearby) * rows.largest(gains, loaded[items], recipe.most)

        def covered(chosen: Array) -> Array:
            return chosen + draw(cover_key, jnp.where(chosen == 0, nearby, 0), missing)

        nearby, _ = neighbourhoods(pairs[items])
        if recipe.signature is None:
            chosen = jax.lax.fori_loop(0, recipe.rounds, improve, draw(payload_key, nearby, loaded[items]))
        else:
            chosen = draw(payload_key, recipe.signature, loaded[items])
        missing = counts[items] - abs(chosen).sum(1)
        return value * jax.lax.cond(missing.any(), covered, lambda chosen: chosen, chosen), True

    return BRIDGE, features


def _slopes(weights: Weights, ends: Surroundings, messages: Array) -> tuple[Array, Array]:
    """Each pair's logit with a bridge that sends that message, and its gradient in the message."""

    def logit(message: Array, ends: Surroundings) -> Array:
        return triggered_logit(weights, ends, message[None], BRIDGE, jnp.ones(2, jnp.float32))

    return jax.vmap(jax.value_and_grad(logit))(messages, ends)
