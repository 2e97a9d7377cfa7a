"""Where each target stands against the attacker's goal, and which ones to attack first."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jgraphatk.attacks.injection.interface import Problem
from jgraphatk.sparse import Operator

_FALLEN_SHARE = 1e-3  # Targets that are wrong already matter only once no others are left.


class Contest(NamedTuple):
    """For each real node, the class to move it out of, the class to move it into, and the gap between them.

    Untargeted, the holder is the node's label and the rival its best other class. Targeted, the rival is
    the wanted class and the holder the best other one.
    """

    holder: Int[Array, "n"]
    rival: Int[Array, "n"]
    lead: Float[Array, "n"]


def pick(scores: Float[Array, "n classes"], classes: Int[Array, "n"]) -> Float[Array, "n"]:
    """Each row's score for its own class."""
    return jnp.take_along_axis(scores, classes[:, None], 1)[:, 0]


def contest(problem: Problem, scores: Float[Array, "n+m classes"]) -> Contest:
    """Reads the contest off logits or probabilities. The attack has won where the lead is negative."""
    scores, wanted = scores[: problem.num_nodes], problem.target_class
    given = problem.labels if wanted is None else jnp.full_like(problem.labels, wanted)
    other = jnp.where(jax.nn.one_hot(given, problem.num_classes, dtype=bool), -jnp.inf, scores).argmax(1)
    holder, rival = (given, other) if wanted is None else (other, given)
    return Contest(holder, rival, pick(scores, holder) - pick(scores, rival))


def exposure(problem: Problem, adjacency: Operator, standings: Contest) -> Float[Array, "n"]:
    """How much an attack aimed at each node could win, there and among its neighbours.

    It is Σ_j Â_tj·exp(−lead_j / mean lead)/√d̃_j over the targets j that have the same rival as t.
    """
    n, gaps = problem.num_nodes, abs(standings.lead)
    frailty = jnp.exp(-gaps / gaps.mean().clip(min=1e-30)) * jax.lax.rsqrt(adjacency.row_sums()[:n] + 1)
    stakes = frailty * problem.is_target * jnp.where(standings.lead > 0, 1, _FALLEN_SHARE)
    by_rival = stakes[:, None] * jax.nn.one_hot(standings.rival, problem.num_classes)
    around = adjacency.normalized() @ jnp.pad(by_rival, ((0, adjacency.shape[0] - n), (0, 0)))
    return pick(around[:n], standings.rival)


def best_among(scores: Float[Array, "n"], preferred: Bool[Array, "n"], count: int) -> Int[Array, "count"]:
    """The `count` nodes of highest score, best first, with all `preferred` nodes ahead of the others."""
    return jnp.lexsort((-scores, ~preferred))[:count]
