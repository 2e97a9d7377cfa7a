"""Random injection: the control beside which every attack is shown."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jgraphatk.attacks.injection.features import features_per_fake, typical_values
from jgraphatk.attacks.injection.interface import Problem
from jgraphatk.attacks.injection.mask import Mask, slots_per_fake
from jgraphatk.attacks.injection.projections import top_k_mask
from jgraphatk.graph import Injection
from jgraphatk.keys import bulk_key


def random_links(key: PRNGKeyArray, problem: Problem, preferred: Bool[Array, "n"]) -> Mask:
    """The edge budget spread evenly over the fake nodes, each joined to distinct random `preferred` nodes.

    No node gets a second link before all preferred ones have one. If they are fewer than one fake node's
    edges, other nodes fill up.
    """
    m, width = problem.budget.nodes, slots_per_fake(problem.budget)
    order = jnp.argsort(jax.random.uniform(key, preferred.shape) - preferred)
    turns = jnp.arange(m * width).reshape(m, width) % jnp.maximum(preferred.sum(), width)
    return Mask.of_neighbours(order[turns], problem)


def random_features(key: PRNGKeyArray, problem: Problem) -> Float[Array, "m d"]:
    """k random columns per row, at their mean non-zero values; uniform in the range if all are allowed."""
    budget = problem.budget
    draws = jax.random.uniform(key, (budget.nodes, problem.num_features))
    if features_per_fake(budget) >= problem.num_features and not budget.binary:
        return (budget.low + draws * (budget.high - budget.low)).clip(budget.low, budget.high)
    values = (
        1.0 if budget.binary else typical_values(problem.graph.features).clip(budget.low, budget.high)[None]
    )
    return top_k_mask(draws, features_per_fake(budget)) * values


@jax.jit
def random_injection(key: PRNGKeyArray, problem: Problem) -> Injection:
    """The whole budget spent at random, on links to the targets."""
    link_key, feature_key = jax.random.split(bulk_key(key))
    mask = random_links(link_key, problem, problem.is_target)
    return Injection(random_features(feature_key, problem), *mask.edges(problem.budget))
