"""PGD injection (Zheng et al., NeurIPS 2021), with HAO's homophily term (Chen et al., ICLR 2022)."""

import jax
from jaxtyping import PRNGKeyArray

from jgraphatk.attacks.injection.ascent import Fakes, ascend
from jgraphatk.attacks.injection.features import Features
from jgraphatk.attacks.injection.interface import attack
from jgraphatk.attacks.injection.random import random_links
from jgraphatk.attacks.losses import LOSSES
from jgraphatk.attacks.problem import Problem
from jgraphatk.graph import Injection

_STEP = 0.1  # A value moves by 0.01 of its range.


@attack
def pgd(
    key: PRNGKeyArray,
    problem: Problem,
    *,
    attack_steps: int = 500,
    attack_loss: str = "tanh_margin",
    homophily_weight: float = 0.0,
) -> Injection:
    """PGD injection (Zheng et al. 2021): random links to the targets, and features by signed gradient steps.

    Each step is x ← Π(x + ε·sign ∇J), with J = harm + λ · mean homophily and ε a hundredth of the range.

    Args:
      key: for the attack's random draws.
      problem: the victim, the graph, the targets and the budget.
      attack_steps: gradient steps.
      attack_loss: "tanh_margin", "probability_margin" or "cross_entropy".
      homophily_weight: λ. Above 0 this is PGD + HAO (Chen et al. 2022).

    Returns:
      The best of every tenth iterate. Its `losses` are −J before each step.
    """
    link_key, feature_key, ascent_key = jax.random.split(key, 3)
    budget, mask = problem.budget, random_links(link_key, problem, problem.is_target)
    spread = max(-budget.low, budget.high) / 10
    noise = spread * jax.random.normal(feature_key, (budget.nodes, problem.num_features))
    start = Fakes(mask, Features.starting_at(noise, problem).projected(budget))
    end = ascend(ascent_key, problem, start, attack_steps, LOSSES[attack_loss], homophily_weight, 0, _STEP)
    return end.best.injection(problem, end.losses)
