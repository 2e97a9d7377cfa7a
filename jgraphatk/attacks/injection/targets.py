"""Where each target stands against the attacker's goal, and which ones to attack first."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jgraphatk.attacks.problem import Problem
from jgraphatk.sparse import Operator

_WON_SHARE = 1e-3  # Targets that are wrong already matter only once no others are left.


class Margins(NamedTuple):
    """For each real node, the class to move it out of, the class to move it into, and the gap between them.

    In an untargeted attack the source class is the node's label, and the target class its best other one. In
    a targeted attack the target class is given, and the source class is the best other one.
    """

    source_class: Int[Array, "n"]
    target_class: Int[Array, "n"]
    margin: Float[Array, "n"]


def pick(scores: Float[Array, "n classes"], classes: Int[Array, "n"]) -> Float[Array, "n"]:
    """Each row's score for its own class."""
    return jnp.take_along_axis(scores, classes[:, None], 1)[:, 0]


def read_margins(problem: Problem, scores: Float[Array, "n+m classes"]) -> Margins:
    """The margins of logits or probabilities. The attack has succeeded where the margin is negative."""
    scores, wanted = scores[: problem.num_nodes], problem.target_class
    given = problem.labels if wanted is None else jnp.full_like(problem.labels, wanted)
    other = jnp.where(jax.nn.one_hot(given, problem.num_classes, dtype=bool), -jnp.inf, scores).argmax(1)
    source, target = (given, other) if wanted is None else (other, given)
    return Margins(source, target, pick(scores, source) - pick(scores, target))


def vulnerability(problem: Problem, adjacency: Operator, margins: Margins) -> Float[Array, "n"]:
    """How much an attack aimed at each node t could win, there and among its neighbours.

    It is Σ_j Â_tj·exp(−margin_j / mean margin)/√d̃_j over the targets j that have t's target class.
    """
    n, gaps = problem.num_nodes, abs(margins.margin)
    own = jnp.exp(-gaps / gaps.mean().clip(min=1e-30)) * jax.lax.rsqrt(adjacency.row_sums()[:n] + 1)
    own = own * problem.is_target * jnp.where(margins.margin > 0, 1, _WON_SHARE)
    by_class = own[:, None] * jax.nn.one_hot(margins.target_class, problem.num_classes)
    around = adjacency.normalized() @ jnp.pad(by_class, ((0, adjacency.shape[0] - n), (0, 0)))
    return pick(around[:n], margins.target_class)


def ranking(scores: Float[Array, "n"], preferred: Bool[Array, "n"], allowed: Bool[Array, "n"]) -> Array:
    """All nodes by falling score: first those that are allowed and preferred, then the other allowed ones."""
    return jnp.lexsort((-scores, jnp.where(allowed, ~preferred, 2)))


def deal(problem: Problem, scores: Float[Array, "n"], preferred: Bool[Array, "n"], width: int) -> Array:
    """Gives each fake node in turn the next `width` of the `ranking` of the nodes that it may link to.

    No node is dealt twice before all preferred ones are dealt. If they are too few, others fill up.
    """
    turns = jnp.arange(problem.budget.nodes * width).reshape(-1, width)

    def choose(allowed: Array) -> Array:
        return ranking(scores, preferred, allowed)[turns % jnp.maximum((preferred & allowed).sum(), width)]

    return problem.per_side(choose, jnp.arange(len(turns)))
