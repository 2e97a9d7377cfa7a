"""What the attacks that flip edges have in common: a list of flips, and the harm that it does."""

from __future__ import annotations

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jgraphatk.attacks.losses import Loss, node_harm
from jgraphatk.attacks.problem import Attack, Problem, compile_attack
from jgraphatk.errors import BudgetError
from jgraphatk.graph import GraphArrays, Injection
from jgraphatk.graph.attaching import flip_edges
from jgraphatk.settings import FlipConfig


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


def attack(function: Attack) -> Attack:
    """Compiles an attack whose settings are those of `flip`, and which needs a budget of flips."""

    @functools.wraps(function)
    def with_flips(key: jax.Array, problem: Problem, **settings: object) -> Injection:
        if not problem.budget.edge_flips:
            raise BudgetError("this attack flips edges, and the budget allows none; use flip_budget")
        return function(key, problem, **settings)

    return compile_attack(FlipConfig, with_flips)  # type: ignore[return-value]
