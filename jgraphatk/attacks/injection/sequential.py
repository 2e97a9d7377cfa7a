"""Injecting fake nodes one at a time, each on the graph that the earlier ones have left."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jgraphatk.attacks.injection.interface import Problem
from jgraphatk.attacks.injection.projections import top_k_mask
from jgraphatk.graph import Budget, GraphArrays, Injection, attach_edges

Memory = TypeVar("Memory")


class Fake(NamedTuple):
    """One new node. Only the `neighbours` for which `is_linked` holds get an edge."""

    features: Float[Array, "d"]
    neighbours: Int[Array, "width"]
    is_linked: Bool[Array, "width"]


def share_edges(claims: Float[Array, "m width"], budget: Budget) -> Int[Array, "m"]:
    """Degrees that sum to the edge budget: one edge for each fake node, then the highest claims."""
    granted = top_k_mask(claims.at[:, 0].set(jnp.inf).ravel(), budget.edges)
    return granted.reshape(claims.shape).sum(1).astype(jnp.int32)


def one_by_one(
    problem: Problem,
    width: int,
    next_fake: Callable[[Array, GraphArrays, Memory], tuple[Fake, Memory]],
    memory: Memory,
) -> Injection:
    """Calls `next_fake(index, graph, memory)` for each fake node. Those still to come are isolated."""
    n, budget = problem.num_nodes, problem.budget
    owners = n + jnp.repeat(jnp.arange(budget.nodes), width)

    def parts(fakes: Fake) -> tuple[Array, Array, Array]:
        edges = jnp.stack([fakes.neighbours.ravel(), owners], 1)
        return fakes.features, edges, fakes.is_linked.ravel().astype(jnp.float32)

    def add(index: Array, state: tuple[Fake, Memory]) -> tuple[Fake, Memory]:
        fakes, memory = state
        fake, memory = next_fake(index, attach_edges(problem.graph, *parts(fakes)), memory)
        return jax.tree.map(lambda stack, part: stack.at[index].set(part), fakes, fake), memory

    slots = jnp.zeros((budget.nodes, width), jnp.int32)
    nobody = Fake(jnp.zeros((budget.nodes, problem.num_features)), slots, slots.astype(bool))
    features, edges, weights = parts(jax.lax.fori_loop(0, budget.nodes, add, (nobody, memory))[0])
    return Injection(features.clip(budget.low, budget.high), edges, weights)
