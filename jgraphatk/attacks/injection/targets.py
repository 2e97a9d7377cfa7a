"""Where each target stands against the attacker's goal, and which ones to attack first."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jgraphatk.attacks.injection.interface import Problem
from jgraphatk.attacks.injection.mask import slots_per_fake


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
    scores, targeted = scores[: problem.num_nodes], problem.target_class is not None
    given = jnp.full_like(problem.labels, problem.target_class) if targeted else problem.labels
    other = jnp.where(jax.nn.one_hot(given, problem.num_classes, dtype=bool), -jnp.inf, scores).argmax(1)
    holder, rival = (other, given) if targeted else (given, other)
    return Contest(holder, rival, pick(scores, holder) - pick(scores, rival))


def defectiveness(
    problem: Problem, logits: Float[Array, "n+m classes"], degrees: Float[Array, "n+m"]
) -> Float[Array, "n"]:
    """TDGIA's score s = (p_y + 2)·(0.9/d̃ + 0.1/√(d̃·b)), at most 3: high for sure nodes of low degree.

    Here d̃ = degree + 1, and b is a fake node's number of edges.
    """
    n, b = problem.num_nodes, slots_per_fake(problem.budget)
    confidence, looped = pick(jax.nn.softmax(logits[:n]), problem.labels), degrees[:n] + 1
    return (confidence + 2) * (0.9 / looped + 0.1 * jax.lax.rsqrt(looped * b))


def best_among(scores: Float[Array, "n"], preferred: Bool[Array, "n"], count: int) -> Int[Array, "count"]:
    """The `count` nodes of highest score, best first, with all `preferred` nodes ahead of the others."""
    return jnp.lexsort((-scores, ~preferred))[:count]
