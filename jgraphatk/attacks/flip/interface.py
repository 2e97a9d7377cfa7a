"""What the attacks that flip edges have in common: a list of flips, and the harm that it does."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple, cast

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jgraphatk.attacks.losses import Loss, node_harm
from jgraphatk.attacks.problem import Attack, Problem, compile_attack
from jgraphatk.errors import BudgetError, DivergedError
from jgraphatk.graph import GraphArrays, Injection
from jgraphatk.graph.attaching import flip_edges
from jgraphatk.settings import FlipConfig
from jgraphatk.tracing import is_traced


class Flips(NamedTuple):
    """Pairs of nodes and how far each is flipped, from 0 to 1. A row of weight 0 is unused."""

    pairs: Int[Array, "slots 2"]
    weights: Float[Array, "slots"]

    @classmethod
    def none(cls, slots: int) -> Flips:
        """That many unused rows."""
        return cls(jnp.zeros((slots, 2), jnp.int32), jnp.zeros(slots, jnp.float32))

    def joined(self, other: Flips) -> Flips:
        """These rows, followed by the other's."""
        return Flips(*map(jnp.concatenate, zip(self, other, strict=True)))

    def packed(self, slots: int) -> Flips:
        """The first used rows, in that many slots."""
        (rows,) = jnp.nonzero(self.weights, size=slots, fill_value=len(self.weights))
        return Flips(*(part.at[rows].get(mode="fill", fill_value=0) for part in self))

    def applied(self, problem: Problem) -> GraphArrays:
        """The problem's graph with these flips."""
        return flip_edges(problem.graph, *self)

    def injection(self, problem: Problem, losses: Array | None = None) -> Injection:
        """Whole flips within the budget, as an attack returns them."""
        pairs, weights = self.packed(problem.budget.edge_flips)
        no_nodes = jnp.zeros((0, problem.num_features), jnp.float32), pairs[:0]
        return Injection(*no_nodes, flipped_edges=pairs, flip_weights=weights, losses=losses)


def mean_harm(problem: Problem, logits: Float[Array, "n classes"], loss: Loss) -> Float[Array, ""]:
    """The mean of the targets' losses, which attacks maximise."""
    return node_harm(problem, logits, loss).sum() / problem.is_target.sum()


def checked_loss(value: Float[Array, ""], gradient: Array) -> Float[Array, ""]:
    """A step's entry in the trace of losses: minus the harm, or NaN if its gradient is not finite."""
    return jnp.where(jnp.isfinite(gradient).all(), -value, jnp.nan)


def attack(function: Attack, reads_victim: bool = True) -> Attack:
    """Compiles an attack whose settings are those of `flip`. A plain call raises if the attack diverged."""
    compiled = compile_attack(FlipConfig, function)

    @functools.wraps(function)
    def checked(key: PRNGKeyArray, problem: Problem, **settings: Any) -> Injection:
        if not problem.budget.edge_flips:
            raise BudgetError("this attack flips edges, and the budget allows none; use flip_budget")
        injection = compiled(key, problem if reads_victim else problem.replace(victim=None), **settings)
        # A gradient of NaN chooses no flip, which would pass for a robust model.
        if not (is_traced() or injection.losses is None or np.isfinite(injection.losses).all()):
            raise DivergedError(
                "the attack's gradient is not finite; scale the features, or use `attack=worst`"
            )
        return injection

    return cast(Attack, checked)


def blind_attack(function: Attack) -> Attack:
    """An `attack` that does not read the victim, so that all victims share one compilation."""
    return attack(function, reads_victim=False)
