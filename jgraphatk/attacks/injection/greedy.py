"""Our greedy attack: a discrete search over links and features, judged by the victim's real outputs."""

import dataclasses

import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from jgraphatk.attacks.injection.features import best_rows, column_moment, typical_values
from jgraphatk.attacks.injection.interface import attack
from jgraphatk.attacks.injection.random import random_links
from jgraphatk.attacks.injection.search import SWAPS_PER_ROUND, Search
from jgraphatk.attacks.problem import Problem
from jgraphatk.attacks.projections import by_largest
from jgraphatk.graph import Budget, Injection

_COMMON = 1.0  # How much a feature's frequency counts in a quiet start, beside its evidence for a class.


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

    Gradients only make a shortlist, and the victim's real outputs decide which changes stay. One pass of the
    victim tries a batch of swaps. Edges and features also move to the fake nodes that do most with them.

    Args:
      key: for the attack's random draws.
      problem: the victim, the graph, the targets and the budget.
      attack_steps: batches of swaps, rounded up to rounds of 8. After each round the features move.
      homophily_weight: λ, as in IMGIA.
      concentration: put all edges and features on this many times fewer nodes than the budget allows,
        though on at least one per class. A node's pull grows with its features and falls only with the
        root of its degree, so few large nodes do more harm than many small ones, and stand out more.

    Returns:
      The best fake nodes that it met. Its `losses` are minus the objective after each round.
    """
    start_key, search_key = jax.random.split(key)
    problem, purify = problem.replace(budget=concentrated(problem, concentration)).without_purifier()
    is_plain = not isinstance(homophily_weight, jax.Array)
    search = Search(problem, problem.victim, purify, None if is_plain else jnp.asarray(homophily_weight))
    start = class_fakes(start_key, problem, quiet=purify is not None)
    return search(search_key, start, -(-attack_steps // SWAPS_PER_ROUND))


def concentrated(problem: Problem, concentration: float) -> Budget:
    """The same edges and features on that many times fewer nodes, but on at least one per class."""
    budget = problem.budget
    nodes = max(
        round(budget.nodes / concentration), problem.num_classes, -(-budget.edges // budget.max_degree)
    )
    return dataclasses.replace(budget, nodes=min(nodes, budget.nodes))


@jax.jit
def class_fakes(key: PRNGKeyArray, problem: Problem, quiet: bool) -> Injection:
    """Fake nodes with random links, and with the features that speak most for each class in turn.

    Args:
      quiet: prefer common features, at their usual values, which a purifier is likelier to let pass.
    """
    budget, wanted, real = problem.budget, problem.target_class, problem.graph.features
    classes = (
        jnp.arange(budget.nodes) % problem.num_classes if wanted is None else jnp.full(budget.nodes, wanted)
    )
    mask = random_links(key, problem, problem.is_target)

    def evidence(features: jax.Array) -> jax.Array:
        logits = problem.victim(mask.attach(problem.graph, features))[problem.num_nodes :]
        return ((jax.nn.one_hot(classes, problem.num_classes) - 1 / problem.num_classes) * logits).sum()

    slope = by_largest(jax.grad(evidence)(jnp.zeros((budget.nodes, problem.num_features))))
    usual = typical_values(real)[None]
    common = _COMMON * jnp.sqrt(by_largest(column_moment(real, 0)))[None] * jnp.sign(usual)
    rows = best_rows(slope + quiet * common, budget)
    rows = jnp.where(quiet, (jnp.sign(rows) * abs(usual)).clip(budget.low, budget.high), rows)
    return Injection(jnp.round(rows) if budget.binary else rows, *mask.edges(budget))
