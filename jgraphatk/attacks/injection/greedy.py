"""Our greedy attack: a discrete search over links and features, judged by the victim's real outputs."""

import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jgraphatk.attacks.injection.features import features_per_fake
from jgraphatk.attacks.injection.homophily import fake_homophily
from jgraphatk.attacks.injection.interface import Problem
from jgraphatk.attacks.injection.losses import node_harm, tanh_margin
from jgraphatk.attacks.injection.mask import Mask, draw_candidates, slots_per_fake
from jgraphatk.attacks.injection.projections import by_largest, top_k_mask
from jgraphatk.attacks.injection.random import random_links
from jgraphatk.graph import Budget, Injection
from jgraphatk.keys import bulk_key
from jgraphatk.settings.inject import INJECTION_ATTACKS
from jgraphatk.sparse import Operator

_DEFAULTS = INJECTION_ATTACKS["greedy"].defaults
_SHORTLIST_TEMPERATURE = 3.0  # A whole link can flip a node whose margin is too wide to have a gradient.
_CANDIDATES = 1024  # Real nodes per fake node that each shortlist is drawn from.
_SWAPS_PER_ROUND = 8  # Batches between changes of features. Each tries a quarter of the links.


class _Search(NamedTuple):
    """Fake nodes that could be injected as they are, and what each node adds to the objective."""

    mask: Mask
    features: Float[Array, "m d"]
    worth: Float[Array, "n+m"]


def local_gains(
    adjacency: Operator, change: Float[Array, "n"], moves: Int[Array, "..."]
) -> Float[Array, "..."]:
    """Divides each node's `change` among the moves made within two hops of it, by their weights in Â².

    A move changes nothing beyond two hops, so one whose neighbourhood meets no other's gets its exact gain.

    Args:
      moves: the nodes at which something was changed.
    """
    normalized = adjacency.normalized()

    def spread(values: Array) -> Array:
        return (normalized @ (normalized @ values[:, None]))[:, 0]

    influence = spread(jnp.zeros_like(change).at[moves].add(1))
    return spread(jnp.where(influence > 0, change / influence, 0))[moves]


@functools.partial(jax.jit, static_argnames=("concentration", "homophily_weight"))
def greedy(
    key: PRNGKeyArray,
    problem: Problem,
    *,
    attack_steps: int = _DEFAULTS["attack_steps"],
    homophily_weight: float = _DEFAULTS["homophily_weight"],
    concentration: float = _DEFAULTS["concentration"],
) -> Injection:
    """Improves links and features in turn. Gradients only shortlist; a change stays if the victim suffers.

    One pass of the victim tries a batch of swaps, and `local_gains` tells the good ones from the bad.

    Args:
      attack_steps: batches of swaps.
      homophily_weight: λ, as in IMGIA.
      concentration: put all edges and features on this many times fewer nodes than the budget allows,
        though on at least one per class. A node's pull grows with its features and falls only with the
        root of its degree, so few large nodes do more harm than many small ones, and stand out more.
    """
    budget = _concentrated(problem.budget, concentration, problem.num_classes)
    problem = problem.replace(budget=budget)
    start_key, search_key = jax.random.split(bulk_key(key))
    n, m, width = problem.num_nodes, budget.nodes, slots_per_fake(budget)
    batch = -(-width // 4)

    def worth(mask: Mask, features: Array, temperature: float = 1.0) -> Array:
        logits = problem.victim(mask.attach(problem.graph, features))[:n] / temperature
        harms = jnp.where(problem.is_target, node_harm(problem, logits, problem.labels, tanh_margin), 0)
        homophily = fake_homophily(problem.graph, mask, features) if homophily_weight else jnp.zeros(m)
        return jnp.concatenate([harms / budget.edges, homophily_weight * homophily / m])

    def if_better(search: _Search, mask: Mask, features: Array) -> _Search:
        tried = _Search(mask, features, worth(mask, features))
        return optax.tree.where((tried.worth - search.worth).sum() > 0, tried, search)

    def swap_links(search: _Search, move: tuple[Array, Array]) -> tuple[_Search, None]:
        slots, offered = move
        mask, held = search.mask, search.mask.reals[:, slots]

        def linked_to(nodes: Array) -> Mask:
            return mask.replace(candidates=mask.reals.at[:, slots].set(nodes))

        offered = jnp.where(offered < 0, held, offered)
        change = worth(linked_to(offered), search.features) - search.worth
        both = _widened(mask, offered, 1.0).attach(problem.graph, search.features).adjacency
        gains = local_gains(both, change, jnp.stack([held, offered])).sum(0)
        return if_better(search, linked_to(jnp.where(gains > 0, offered, held)), search.features), None

    def run_round(index: Array, search: _Search) -> _Search:
        draw_key, order_key, inertia_key = jax.random.split(jax.random.fold_in(search_key, index), 3)
        candidates = draw_candidates(draw_key, (m, min(n, _CANDIDATES)), n)
        wide = _widened(search.mask, candidates, 0.0)
        link_slope, feature_slope = jax.grad(
            lambda w, x: worth(wide.replace(weights=w), x, _SHORTLIST_TEMPERATURE).sum(), (0, 1)
        )(wide.weights, search.features)
        is_held = (candidates[:, :, None] == search.mask.reals[:, None, :]).any(-1)
        count = min(_SWAPS_PER_ROUND, candidates.shape[1] // batch)
        slopes, best = jax.lax.top_k(jnp.where(is_held, -jnp.inf, link_slope[:, width:]), count * batch)
        shortlist = jnp.where(slopes > -jnp.inf, jnp.take_along_axis(candidates, best, 1), -1)
        slots = jnp.resize(jax.random.permutation(order_key, width), (count, batch))
        search, _ = jax.lax.scan(
            swap_links, search, (slots, shortlist.reshape(m, count, batch).swapaxes(0, 1))
        )

        inertia = jax.random.uniform(inertia_key, (m, 1)) ** 2 * search.features / (budget.high - budget.low)
        return if_better(search, search.mask, _best_rows(by_largest(feature_slope) + inertia, budget))

    mask = random_links(start_key, problem, problem.is_target)
    features = _class_rows(problem, mask)
    rounds = -(-attack_steps // _SWAPS_PER_ROUND)
    search = jax.lax.fori_loop(0, rounds, run_round, _Search(mask, features, worth(mask, features)))
    return Injection(search.features, *search.mask.edges(budget))


def _concentrated(budget: Budget, concentration: float, num_classes: int) -> Budget:
    """The same edges and features on fewer nodes."""
    nodes = max(round(budget.nodes / concentration), num_classes, -(-budget.edges // budget.max_degree))
    return dataclasses.replace(budget, nodes=min(nodes, budget.nodes))


def _widened(mask: Mask, candidates: Int[Array, "m k"], weight: float) -> Mask:
    weights = jnp.concatenate([mask.weights, jnp.full(candidates.shape, weight)], 1)
    return mask.replace(weights=weights, candidates=jnp.concatenate([mask.reals, candidates], 1))


def _best_rows(slope: Float[Array, "m d"], budget: Budget) -> Float[Array, "m d"]:
    """The rows within the budget that maximise slope · x."""
    extremes = jnp.where(slope > 0, budget.high, budget.low)
    return extremes * top_k_mask(slope * extremes, features_per_fake(budget))


def _class_rows(problem: Problem, mask: Mask) -> Float[Array, "m d"]:
    """For each fake node in turn, the features that speak most for one class."""
    m = problem.budget.nodes
    classes = (
        jnp.arange(m) % problem.num_classes
        if problem.target_class is None
        else jnp.full(m, problem.target_class)
    )

    def evidence(features: Array) -> Array:
        logits = problem.victim(mask.attach(problem.graph, features))[problem.num_nodes :]
        return ((jax.nn.one_hot(classes, problem.num_classes) - 1 / problem.num_classes) * logits).sum()

    return _best_rows(jax.grad(evidence)(jnp.zeros((m, problem.num_features))), problem.budget)
