"""Injecting fake nodes one at a time, each on the graph that the earlier ones have left."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jgraphatk.attacks.driver import run
from jgraphatk.attacks.losses import harm
from jgraphatk.attacks.problem import Problem
from jgraphatk.attacks.projections import top_k_mask
from jgraphatk.graph import GraphArrays, Injection, inject
from jgraphatk.training.margins import tanh_margin


class Fake(NamedTuple):
    """One new node. Only the `neighbours` for which `is_linked` holds get an edge."""

    features: Float[Array, "d"]
    neighbours: Int[Array, "width"]
    is_linked: Bool[Array, "width"]


NextFake = Callable[[Array, GraphArrays, Any], tuple[Fake, Any, Float[Array, "n+m classes"]]]


def share_edges(claims: Float[Array, "m width"], problem: Problem) -> Int[Array, "m"]:
    """Degrees that sum to the edge budget: one edge for each fake node, then the highest claims."""
    m, width = claims.shape
    room = problem.per_side(lambda allowed: jnp.full((m, 1), allowed.sum()), jnp.arange(m))
    claims = jnp.where(jnp.arange(width)[None] < room, claims.at[:, 0].set(jnp.inf), -jnp.inf)
    return top_k_mask(claims.ravel(), problem.budget.edges).reshape(m, width).sum(1).astype(jnp.int32)


def one_by_one(problem: Problem, width: int, next_fake: NextFake, memory: Any) -> Injection:
    """Adds the fake nodes in turn. Those that are still to come are isolated.

    Args:
      width: the most edges of one fake node.
      next_fake: maps a fake node's index, the graph so far and `memory` to that node, the next memory, and
        the logits by which it was chosen. Minus their harm is the step's loss.
      memory: whatever the attack carries from one node to the next.
    """
    budget = problem.budget
    owners = problem.num_nodes + jnp.repeat(jnp.arange(budget.nodes), width)

    def injection(fakes: Fake) -> Injection:
        edges = jnp.stack([fakes.neighbours.ravel(), owners], 1)
        return Injection(fakes.features, edges, fakes.is_linked.ravel().astype(jnp.float32))

    def step(index: Array, state: tuple[Fake, Any]) -> tuple[tuple[Fake, Any], Array]:
        fakes, memory = state
        fake, memory, logits = next_fake(index, inject(problem.graph, injection(fakes)), memory)
        fakes = jax.tree.map(lambda stack, part: stack.at[index].set(part), fakes, fake)
        return (fakes, memory), -harm(problem, logits, tanh_margin)

    slots = jnp.zeros((budget.nodes, width), int)
    isolated = Fake(jnp.zeros((budget.nodes, problem.num_features)), slots, slots.astype(bool))
    end = run(step, (isolated, memory), budget.nodes)
    fakes, _ = end.state
    return injection(fakes).replace(features=fakes.features.clip(budget.low, budget.high), losses=end.losses)
