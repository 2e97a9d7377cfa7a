"""Our greedy attack: a discrete search over links and features, judged by the victim's real outputs."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jgraphatk.attacks.driver import run
from jgraphatk.attacks.injection.features import best_rows
from jgraphatk.attacks.injection.homophily import homophily
from jgraphatk.attacks.injection.interface import attack
from jgraphatk.attacks.injection.mask import Mask, draw_candidates
from jgraphatk.attacks.injection.random import random_links
from jgraphatk.attacks.losses import node_harm, tanh_margin
from jgraphatk.attacks.problem import Problem
from jgraphatk.attacks.projections import by_largest
from jgraphatk.graph import Budget, Injection
from jgraphatk.sparse import Operator

_SHORTLIST_TEMPERATURE = 3.0  # A whole link can flip a node whose margin is too wide to have a gradient.
_CANDIDATES = 1024  # Real nodes per fake node that each shortlist is drawn from.
_SWAPS_PER_ROUND = 8  # Batches between changes of features. Each tries a quarter of the links.


class _State(NamedTuple):
    """Fake nodes that could be injected as they are, and each node's term of the objective."""

    mask: Mask
    features: Float[Array, "m d"]
    terms: Float[Array, "n+m"]


def local_gains(adjacency: Operator, change: Float[Array, "n"], moves: Int[Array, "..."]) -> Array:
    """Divides each node's `change` among the moves made within two hops of it, by their weights in Â².

    A move changes nothing beyond two hops, so one whose neighbourhood meets no other's gets its exact gain.

    Args:
      moves: the nodes at which something was changed.
    """
    normalized = adjacency.normalized()

    def spread(values: Array) -> Array:
        return normalized @ (normalized @ values)

    influence = spread(jnp.zeros_like(change).at[moves].add(1))
    return spread(jnp.where(influence > 0, change / influence, 0))[moves]


@attack
def greedy(
    key: PRNGKeyArray,
    problem: Problem,
    *,
    attack_steps: int = 400,
    homophily_weight: float = 0.0,
    concentration: float = 4.0,
) -> Injection:
    """Our discrete search for harm + λ · mean homophily. It improves links and features in turn.

    Gradients only make a shortlist, and a change stays only if the victim's real outputs get worse. One pass
    of the victim tries a batch of swaps, and `local_gains` tells the good ones from the bad.

    Args:
      key: for the attack's random draws.
      problem: the victim, the graph, the targets and the budget.
      attack_steps: batches of swaps, rounded up to rounds of 8. After each round the features move.
      homophily_weight: λ, as in IMGIA.
      concentration: put all edges and features on this many times fewer nodes than the budget allows,
        though on at least one per class. A node's pull grows with its features and falls only with the
        root of its degree, so few large nodes do more harm than many small ones, and stand out more.

    Returns:
      The fake nodes and their edges. Its `losses` are minus the objective after each round.
    """
    budget = _concentrated(problem.budget, concentration, problem.num_classes)
    problem = problem.replace(budget=budget)
    start_key, search_key = jax.random.split(key)
    n, m, width = problem.num_nodes, budget.nodes, budget.edges_per_node
    batch = -(-width // 4)

    def terms(mask: Mask, features: Array, temperature: float = 1.0) -> Array:
        logits = problem.victim(mask.attach(problem.graph, features)) / temperature
        harms = node_harm(problem, logits, tanh_margin) / budget.edges
        return jnp.concatenate([harms, homophily(problem.graph, mask, features, homophily_weight) / m])

    def if_better(state: _State, mask: Mask, features: Array) -> _State:
        tried = _State(mask, features, terms(mask, features))
        return optax.tree.where((tried.terms - state.terms).sum() > 0, tried, state)

    def swap_links(state: _State, move: tuple[Array, Array]) -> tuple[_State, None]:
        slots, offered = move
        mask, held = state.mask, state.mask.reals[:, slots]

        def linked_to(nodes: Array) -> Mask:
            return mask.replace(candidates=mask.reals.at[:, slots].set(nodes))

        offered = jnp.where(offered < 0, held, offered)
        change = terms(linked_to(offered), state.features) - state.terms
        both = _widened(mask, offered, 1.0).attach(problem.graph, state.features).adjacency
        gains = local_gains(both, change, jnp.stack([held, offered])).sum(0)
        return if_better(state, linked_to(jnp.where(gains > 0, offered, held)), state.features), None

    def step(index: Array, state: _State) -> tuple[_State, Array]:
        draw_key, order_key, inertia_key = jax.random.split(jax.random.fold_in(search_key, index), 3)
        candidates = draw_candidates(draw_key, problem, min(n, _CANDIDATES))
        wide = _widened(state.mask, candidates, 0.0)
        slope = jax.grad(lambda at, x: terms(at, x, _SHORTLIST_TEMPERATURE).sum(), (0, 1), allow_int=True)
        link_slope, feature_slope = slope(wide, state.features)
        is_held = (candidates[:, :, None] == state.mask.reals[:, None, :]).any(-1)
        gains = jnp.where(wide.allowed(problem), link_slope.weights, -jnp.inf)[:, width:]
        count = min(_SWAPS_PER_ROUND, candidates.shape[1] // batch)
        slopes, best = jax.lax.top_k(jnp.where(is_held, -jnp.inf, gains), count * batch)
        shortlist = jnp.where(slopes > -jnp.inf, jnp.take_along_axis(candidates, best, 1), -1)
        slots = jnp.resize(jax.random.permutation(order_key, width), (count, batch))
        state, _ = jax.lax.scan(swap_links, state, (slots, shortlist.reshape(m, count, batch).swapaxes(0, 1)))

        inertia = jax.random.uniform(inertia_key, (m, 1)) ** 2 * state.features / (budget.high - budget.low)
        state = if_better(state, state.mask, best_rows(by_largest(feature_slope) + inertia, budget))
        return state, -state.terms.sum()

    mask = random_links(start_key, problem, problem.is_target)
    features = _class_rows(problem, mask)
    end = run(step, _State(mask, features, terms(mask, features)), -(-attack_steps // _SWAPS_PER_ROUND))
    return Injection(end.state.features, *end.state.mask.edges(budget)).replace(losses=end.losses)


def _concentrated(budget: Budget, concentration: float, num_classes: int) -> Budget:
    """The same edges and features on fewer nodes."""
    nodes = max(round(budget.nodes / concentration), num_classes, -(-budget.edges // budget.max_degree))
    return dataclasses.replace(budget, nodes=min(nodes, budget.nodes))


def _widened(mask: Mask, candidates: Int[Array, "m k"], weight: float) -> Mask:
    weights = jnp.concatenate([mask.weights, jnp.full(candidates.shape, weight)], 1)
    return mask.replace(weights=weights, candidates=jnp.concatenate([mask.reals, candidates], 1))


def _class_rows(problem: Problem, mask: Mask) -> Float[Array, "m d"]:
    """For each fake node in turn, the features that speak most for one class."""
    m, wanted = problem.budget.nodes, problem.target_class
    classes = jnp.arange(m) % problem.num_classes if wanted is None else jnp.full(m, wanted)

    def evidence(features: Array) -> Array:
        logits = problem.victim(mask.attach(problem.graph, features))[problem.num_nodes :]
        return ((jax.nn.one_hot(classes, problem.num_classes) - 1 / problem.num_classes) * logits).sum()

    return best_rows(jax.grad(evidence)(jnp.zeros((m, problem.num_features))), problem.budget)
