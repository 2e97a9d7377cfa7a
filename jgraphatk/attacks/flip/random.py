"""Flips that need no model: the random control, and DICE (Waniek et al. 2018)."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from jgraphatk.attacks.flip.candidates import distinct, extended, may_flip, random_numbers, target_nodes
from jgraphatk.attacks.flip.interface import Flips, blind_attack
from jgraphatk.attacks.flip.links import require_classifier
from jgraphatk.attacks.problem import Problem
from jgraphatk.graph import Injection
from jgraphatk.sparse.building import clean_and_added, values_at

_DRAWS_PER_FLIP, _SPARE_DRAWS = 8, 1024  # Some draws are repeats, or not allowed.


def _random_pairs(key: PRNGKeyArray, problem: Problem) -> tuple[Int[Array, "draws 2"], Bool[Array, "draws"]]:
    """Pairs of a random target and a random node, and which of them may be flipped."""
    n, is_target = problem.num_nodes, target_nodes(problem)
    draws = random_numbers(key, 2 * (_SPARE_DRAWS + _DRAWS_PER_FLIP * problem.budget.edge_flips)).reshape(
        2, -1
    )
    first, second = jnp.nonzero(is_target, size=n)[0][draws[0] % is_target.sum()], draws[1] % n
    return jnp.stack([first, second], 1, dtype=jnp.int32), may_flip(problem, first, second)


def _first_affordable(problem: Problem, pairs: Array, allowed: Array) -> Injection:
    budget = problem.budget.edge_flips
    return extended(problem, Flips.none(budget), Flips(pairs, jnp.float32(allowed)), budget).injection(
        problem
    )


@blind_attack
def random_flips(key: PRNGKeyArray, problem: Problem) -> Injection:
    """The control: each flip is between a random target and a random node. Nearly all are additions.

    Args:
      key: for the draws.
      problem: the graph, the targets and a `flip_budget`.

    Returns:
      The flips.
    """
    return _first_affordable(problem, *_random_pairs(key, problem))


@blind_attack
def dice(key: PRNGKeyArray, problem: Problem) -> Injection:
    """Delete internally, connect externally (Waniek et al. 2018), at the targets.

    For each flip a coin decides: delete a random edge within a class, or add one between two classes. If
    one kind runs out, the other takes its place.

    Args:
      key: for the draws.
      problem: the graph, the attacker's labels, the targets and a `flip_budget`.

    Returns:
      The flips.
    """
    require_classifier(problem, "dice")
    (add_key, delete_key, coin_key), labels = jax.random.split(key, 3), problem.labels
    adjacency, _ = clean_and_added(problem.graph.adjacency)
    new, may_add = _random_pairs(add_key, problem)
    may_add &= (labels[new[:, 0]] != labels[new[:, 1]]) & (values_at(adjacency, *new.T) == 0)
    additions = distinct(problem, Flips(new, jnp.float32(may_add))).packed(len(new))

    rows, columns, weights = adjacency.entries()
    may_delete = (rows < columns) & (weights > 0) & (labels[rows] == labels[columns])
    may_delete &= (problem.is_target[rows] | problem.is_target[columns]) & may_flip(problem, rows, columns)
    draws = jnp.where(may_delete, jax.random.uniform(delete_key, rows.shape), -1)
    _, slots = jax.lax.top_k(draws, min(len(rows), len(new)))
    deletions = Flips(jnp.stack([rows[slots], columns[slots]], 1), jnp.float32(may_delete[slots]))

    # Two Poisson processes of one rate take turns as a fair coin would have them.
    pairs, allowed = additions.joined(deletions)
    gaps = jnp.split(jax.random.exponential(coin_key, allowed.shape), [len(new)])
    order = jnp.argsort(jnp.concatenate([part.cumsum() for part in gaps]))
    return _first_affordable(problem, pairs[order], allowed[order])
