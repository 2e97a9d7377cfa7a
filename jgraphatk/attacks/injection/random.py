"""Random injection: the control beside which every attack is shown."""

import jax
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jgraphatk.attacks.injection.features import typical_values
from jgraphatk.attacks.injection.interface import attack
from jgraphatk.attacks.injection.mask import Mask
from jgraphatk.attacks.injection.targets import deal
from jgraphatk.attacks.problem import Problem
from jgraphatk.attacks.projections import top_k_mask
from jgraphatk.graph import Injection


def random_links(key: PRNGKeyArray, problem: Problem, preferred: Bool[Array, "n"]) -> Mask:
    """The edge budget spread evenly over the fake nodes, each joined to distinct random `preferred` nodes."""
    scores = -jax.random.uniform(key, preferred.shape)
    return Mask.of_neighbours(deal(problem, scores, preferred, problem.budget.edges_per_node), problem)


def random_features(key: PRNGKeyArray, problem: Problem) -> Float[Array, "m d"]:
    """k random columns per row, at their mean non-zero values; uniform in the range if all are allowed."""
    budget = problem.budget
    draws = jax.random.uniform(key, (budget.nodes, problem.num_features))
    if budget.features_per_node >= problem.num_features and not budget.binary:
        return (budget.low + draws * (budget.high - budget.low)).clip(budget.low, budget.high)
    values = typical_values(problem.graph.features).clip(budget.low, budget.high)[None]
    return top_k_mask(draws, budget.features_per_node) * (1 if budget.binary else values)


@attack
def random_injection(key: PRNGKeyArray, problem: Problem) -> Injection:
    """The control: the whole budget spent at random, on links to the targets.

    The edges are spread evenly over the fake nodes, and no target gets a second before all have one. A row
    has k random columns at their mean non-zero values or, if all columns are allowed, uniform values.

    Args:
      key: for the attack's random draws.
      problem: the victim, the graph, the targets and the budget.

    Returns:
      The fake nodes and their edges.
    """
    link_key, feature_key = jax.random.split(key)
    mask = random_links(link_key, problem, problem.is_target)
    return Injection(random_features(feature_key, problem), *mask.edges(problem.budget))
