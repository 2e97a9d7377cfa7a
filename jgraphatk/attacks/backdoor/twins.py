"""Our backdoor against defences: two linked nodes per pair, which resemble its ends and share a signature.

Each twin makes the other's neighbours look close, and stands in for it when one neighbour is left out. A few
features of both ends carry its edges past a test of similarity. All the others are the signature, which the
poison teaches as that of `adaptive` does: on hubs, and a part at a time.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.tree_util import Partial
from jaxtyping import Array, Float, PRNGKeyArray

from jgraphatk.attacks.backdoor import rows
from jgraphatk.attacks.backdoor.interface import Attacker, Backdoor, Pairs, check_settings, lowest
from jgraphatk.attacks.backdoor.triggers import (
    TEMPLATE,
    TEMPLATE_SIZE,
    Design,
    checked_pairs,
    compiled_trigger,
    no_trigger,
)
from jgraphatk.defenses import Pipeline
from jgraphatk.graph import GraphArrays, GraphLike, Injection, inject, to_arrays
from jgraphatk.keys import random_rows
from jgraphatk.settings.backdoor import BACKDOORS
from jgraphatk.sparse.norms import quotient
from jgraphatk.sparse.products import dense_rows

_DEFAULTS = BACKDOORS["twins"].defaults
_COUNT_QUANTILE = 0.9  # A twin has as many features as the real node at this quantile.
_SURE_QUANTILE = 0.98  # A pair is won once it outscores this share of the attacker's non-edges.
_JITTER = 0.01  # Breaks ties between equally good features at random.


class _Move(NamedTuple):
    """One way to build a pair's twins.

    Attributes:
      share: of the features that a twin may have.
      cosine: the least with each end.
      at_limit: whether values are the greatest that the graph has, rather than typical ones.
      new_gradient: whether the victim's gradient is taken. From then on it stands in for the signature.
    """

    share: float
    cosine: float
    at_limit: bool = False
    new_gradient: bool = False


# Without access to the victim, only the first of each is used. Its cosine is just above that of `prune`.
_POISON_MOVES = _Move(2 / 3, 0.101), _Move(2 / 3, 0.201), _Move(2 / 3, 0.301), _Move(2 / 3, 0.451)
_TRIGGER_MOVES = (
    _Move(1, 0.101),
    _Move(0.85, 0.201),
    _Move(1, 0.301),
    _Move(1, 0.101, new_gradient=True),
    _Move(1, 0, at_limit=True, new_gradient=True),
    _Move(0.85, 0.201),
    _Move(0.85, 0.451),
    _Move(1, 0.301),
    _Move(1, 0.101, new_gradient=True),
)


def twins_backdoor(
    key: PRNGKeyArray,
    attacker: Attacker,
    *,
    trigger_features: int | None = _DEFAULTS["trigger_features"],
    access: str = _DEFAULTS["access"],
) -> Backdoor:
    """Joins two new nodes to each other and to both ends of a pair, and teaches the victim their signature.

    Args:
      key: decides the poison's features.
      attacker: what `make_attacker` returns.
      trigger_features: the most non-zero features of a twin. None means the 90th percentile of real nodes.
      access: "surrogate" uses no model at all. "white_box" changes the poison until the defence keeps its
        edges, and each pair's trigger until the pipeline from `attacker.fit_victim` takes it for a link.
        That search reads values, so it needs a plain call.

    Returns:
      The poison, and a trigger that gives each pair twins of its own.
    """
    check_settings(trigger_features=trigger_features, access=access)
    graph = to_arrays(attacker.graph).unlabelled()
    most = min(trigger_features, graph.num_features) if trigger_features else rows.fullest_row(graph)[1]
    recipe = _recipe(graph, most, bool(trigger_features))
    pairs = lowest(attacker.candidates, _negated_sizes(graph, attacker.candidates), attacker.num_pairs)
    weak, strong = (Partial(_plain, recipe, moves[0]) for moves in (_POISON_MOVES, _TRIGGER_MOVES))
    if access == "white_box":
        weak = Partial(_surviving, recipe, attacker.trained_on(no_trigger(graph)))
    backdoor = Backdoor.planted(key, graph, pairs, weak, **TEMPLATE_SIZE)
    if access == "white_box":
        victim = attacker.trained_on(backdoor.poison)
        goal = np.quantile(victim.score(graph, attacker.candidates), _SURE_QUANTILE)
        strong = Partial(_accepted, recipe, victim, goal)
    return backdoor.replace(trigger=strong)


class _Recipe(struct.PyTreeNode):
    signature: Float[Array, "d"]  # 1 in as many of the rarest columns as a twin may have features.
    most: int = struct.field(pytree_node=False)  # A bound on that number.


class _Plan(NamedTuple):
    """A move for each pair, and how much each twin gains from each feature. One row stands for all pairs."""

    move: _Move
    gains: Float[Array, "#pairs #2 d"]

    @classmethod
    def of(cls, move: _Move, gains: Array) -> _Plan:
        return cls(_Move._make(np.array(move, np.float32).reshape(-1, 1, 1, 1)), gains)


@functools.partial(jax.jit, static_argnums=(1, 2))
def _recipe(graph: GraphArrays, most: int, takes_most: bool) -> _Recipe:
    count = most if takes_most else jnp.quantile(rows.feature_counts(graph)[0], _COUNT_QUANTILE).clip(1)
    return _Recipe(jnp.float32(rows.rarity_ranks(graph) < count), most)


@jax.jit
def _negated_sizes(graph: GraphArrays, pairs: Array) -> Array:
    return -(1 + graph.adjacency.row_sums()[pairs]).prod(1)


def _plain(recipe: _Recipe, move: _Move, key: PRNGKeyArray, graph: GraphLike, pairs: Pairs) -> Injection:
    return _twins(key, graph, pairs, recipe=recipe, plan=_Plan.of(move, recipe.signature[None, None]))


def _surviving(
    recipe: _Recipe, victim: Pipeline, key: PRNGKeyArray, graph: GraphArrays, pairs: Pairs
) -> Injection:
    """The twins that lose the fewest edges to the defence before training."""
    if (purifier := victim.defense.training) is None:
        return _plain(recipe, _POISON_MOVES[0], key, graph, pairs)

    def degree_change(twins: Injection) -> Array:
        poisoned = inject(graph, twins)
        change = purifier(key, poisoned).adjacency.row_sums() - poisoned.adjacency.row_sums()
        return change[graph.num_nodes :].reshape(-1, 2).sum(1)

    return _search(recipe, _POISON_MOVES, victim, degree_change, 0, key, graph, pairs)


def _accepted(
    recipe: _Recipe, victim: Pipeline, goal: float, key: PRNGKeyArray, graph: GraphLike, pairs: Pairs
) -> Injection:
    """The first twins whose logit reaches the goal or, failing that, those of the highest."""
    arrays = to_arrays(graph)
    if not len(pairs := checked_pairs(pairs, arrays)):
        return no_trigger(arrays)

    def logits(twins: Injection) -> Array:
        return victim.score(inject(arrays, twins), pairs)

    return _search(recipe, _TRIGGER_MOVES, victim, logits, goal, key, arrays, pairs)


def _search(
    recipe: _Recipe,
    moves: Sequence[_Move],
    victim: Pipeline,
    judge: Callable[[Injection], Array],
    goal: float,
    key: PRNGKeyArray,
    graph: GraphArrays,
    pairs: Pairs,
) -> Injection:
    """Tries the moves in turn on the pairs that score below the goal, and keeps each pair's best."""

    def build(plan: _Plan) -> Injection:
        return _twins(key, graph, pairs, recipe=recipe, plan=plan)

    gains = recipe.signature[None, None]
    twins = build(best := _Plan.of(moves[0], gains))
    highest = np.asarray(judge(twins))
    for move in moves[1:]:
        if not (is_open := highest < goal).any():
            break
        if move.new_gradient:
            dense = twins.replace(features=twins.sparse_features().toarray())
            gains = _gradient(victim, graph, dense, pairs).reshape(len(pairs), 2, -1)
        scores = judge(build(plan := _where(is_open, _Plan.of(move, gains), best)))
        is_better = is_open & np.asarray(scores > highest)
        twins, highest = build(best := _where(is_better, plan, best)), np.where(is_better, scores, highest)
    return twins


@jax.jit
def _where(chosen: Array, new: _Plan, old: _Plan) -> _Plan:
    return jax.tree.map(lambda *parts: jnp.where(chosen[:, None, None], *parts), new, old)


@jax.jit
def _gradient(victim: Pipeline, graph: GraphArrays, twins: Injection, pairs: Array) -> rows.Rows:
    """Of the pairs' logits in the twins' features, through the whole defence."""

    def total(features: Array) -> Array:
        return victim.score(inject(graph, twins.replace(features=features)), pairs).sum()

    return jax.grad(total)(twins.features)


@compiled_trigger
def _twins(key: PRNGKeyArray, graph: GraphArrays, pairs: Array, recipe: _Recipe, plan: _Plan) -> Design:
    """Each twin has the fewest features of the ends that give it the cosine, and then those of most gain."""
    values, width, most = rows.FeatureRange.of(graph), graph.num_features, recipe.most
    typical, largest = rows.typical_value(graph), jax.vmap(functools.partial(rows.largest, most=most))

    def features(items: Array) -> tuple[rows.Rows, bool]:
        move, gains = jax.tree.map(lambda part: part[items % len(part)], plan)
        counts = jnp.ceil(move.share * recipe.signature.sum())
        jitter = 1 + _JITTER * random_rows(key, items, 2 * width).reshape(-1, 2, width)

        ends = dense_rows(graph.features, pairs[items].ravel()).reshape(-1, 2, width)
        sizes = quotient(abs(ends), jnp.linalg.norm(ends, axis=2, keepdims=True))
        # A feature that both ends have counts for both.
        priorities = jnp.where(ends != 0, jitter * sizes.sum(1, keepdims=True), -jnp.inf)
        taken = jnp.take_along_axis(sizes, jax.lax.top_k(priorities, most)[1], 2)
        needed = (taken.cumsum(2) - taken < move.cosine * jnp.sqrt(counts)).sum(2, keepdims=True)
        is_cover = largest(priorities, needed.clip(max=counts // 2)[..., 0])
        cover = jnp.sign((ends * is_cover).sum(1, keepdims=True))

        signs = jnp.where(values.low < 0, jnp.sign(gains), gains > 0)
        priorities = jnp.where((cover == 0) & (signs != 0), jitter * abs(gains), -jnp.inf)
        payload = signs * largest(priorities, (counts[..., 0] - abs(cover).sum(2)))
        size = jnp.where(move.at_limit, jnp.maximum(values.high, -values.low), typical)
        return (size * (cover + payload)).reshape(-1, width), True

    return TEMPLATE, features
