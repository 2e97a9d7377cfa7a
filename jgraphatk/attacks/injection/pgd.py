"""PGD injection (Zheng et al., NeurIPS 2021), with HAO's homophily term (Chen et al., ICLR 2022)."""

import functools

import jax
from jaxtyping import Array, PRNGKeyArray

from jgraphatk.attacks.injection.ascent import Fakes, StepSizes, ascend
from jgraphatk.attacks.injection.features import Features
from jgraphatk.attacks.injection.fixed_links import response
from jgraphatk.attacks.injection.homophily import fake_homophily
from jgraphatk.attacks.injection.interface import Problem
from jgraphatk.attacks.injection.losses import LOSSES, harm
from jgraphatk.attacks.injection.random import random_links
from jgraphatk.graph import Injection
from jgraphatk.keys import bulk_key
from jgraphatk.settings.inject import INJECTION_ATTACKS

_DEFAULTS = INJECTION_ATTACKS["pgd"].defaults
_SIZES = StepSizes(links=None, features=0.1)  # A value moves by 0.01 of its range.


def pgd(
    key: PRNGKeyArray,
    problem: Problem,
    *,
    attack_steps: int = _DEFAULTS["attack_steps"],
    attack_loss: str = _DEFAULTS["attack_loss"],
    homophily_weight: float = _DEFAULTS["homophily_weight"],
) -> Injection:
    """Links at random to the targets, then repeats x ← Π(x + ε·sign ∇J), with J = harm + λ·homophily.

    Args:
      attack_steps: gradient steps.
      attack_loss: a name in `LOSSES`.
      homophily_weight: λ. Above 0 this is PGD + HAO.
    """
    return _pgd(key, problem, attack_steps, attack_loss, homophily_weight or None)


@functools.partial(jax.jit, static_argnames="loss")
def _pgd(key: PRNGKeyArray, problem: Problem, steps: int, loss: str, weight: float | None) -> Injection:
    link_key, feature_key, ascent_key = jax.random.split(bulk_key(key), 3)
    budget = problem.budget
    mask = random_links(link_key, problem, problem.is_target)
    logits_for = response(problem, mask)

    def objective(fakes: Fakes) -> Array:
        rows = fakes.features.array
        value = harm(problem, logits_for(rows), LOSSES[loss])
        return value if weight is None else value + weight * fake_homophily(problem.graph, mask, rows).mean()

    spread = max(-budget.low, budget.high) / 10
    noise = spread * jax.random.normal(feature_key, (budget.nodes, problem.num_features))
    start = Fakes(mask, Features.starting_at(noise, problem).projected(budget))
    return ascend(ascent_key, objective, start, budget, steps, _SIZES).injection(budget)
