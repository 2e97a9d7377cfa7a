"""Projected gradient ascent on relaxed fake nodes: the one loop of the gradient attacks."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from jgraphatk.attacks.injection.features import Features
from jgraphatk.attacks.injection.homophily import fake_homophily
from jgraphatk.attacks.injection.interface import Problem
from jgraphatk.attacks.injection.losses import Loss, harm
from jgraphatk.attacks.injection.mask import Mask
from jgraphatk.attacks.injection.projections import by_largest
from jgraphatk.graph import Budget, Injection

_ROUND = 10  # Steps between two looks at the rounded graph.


class Fakes(NamedTuple):
    """The fake nodes while they are being optimised."""

    mask: Mask
    features: Features

    def rounded(self, budget: Budget) -> Fakes:
        """The nearest fake nodes that could be injected."""
        return Fakes(self.mask.rounded(budget), self.features.rounded(budget))

    def injection(self, budget: Budget) -> Injection:
        """The real nodes and edges that rounding gives."""
        mask, features = self.rounded(budget)
        return Injection(features.array.clip(budget.low, budget.high), *mask.edges(budget))


Objective = Callable[[Fakes], Float[Array, ""]]


class StepSizes(NamedTuple):
    """The largest change of one step. None holds that part fixed.

    Attributes:
      links: of a link's weight.
      features: of a gate, and a tenth of it, as a share of the range, of a value.
      sharpening: by the last step, weights and gates grow by this share each step before they are
        projected. The heavy ones then crowd out the light ones, so that rounding loses little.
    """

    links: float | None = 0.4
    features: float | None = 0.3
    sharpening: float = 0.2


def attack_objective(problem: Problem, loss: Loss, homophily_weight: float | None = None) -> Objective:
    """harm + λ · the fake nodes' mean homophily (IMGIA, Eq. 11). None leaves the second term out."""

    def objective(fakes: Fakes) -> Array:
        features = fakes.features.array
        value = harm(problem, problem.victim(fakes.mask.attach(problem.graph, features)), loss)
        if homophily_weight is None:
            return value
        return value + homophily_weight * fake_homophily(problem.graph, fakes.mask, features).mean()

    return objective


def ascend(
    key: PRNGKeyArray, objective: Objective, start: Fakes, budget: Budget, steps: int, sizes: StepSizes
) -> Fakes:
    """Maximises `objective` within the budget, and returns the iterate that scores best once rounded.

    Only the rounded graph can be injected, and a relaxed one can score far above it.
    """

    def step(index: Array, fakes: Fakes) -> Fakes:
        slope = jax.grad(objective, allow_int=True)(fakes)
        mask, features = fakes
        growth = 1 + sizes.sharpening * index / steps
        if sizes.links is not None:
            weights = growth * mask.weights + sizes.links * by_largest(slope.mask.weights, None)
            mask = mask.replace(weights=weights).projected(budget)
        if sizes.features is not None:
            if features.gates is not None:
                gates = growth * features.gates + sizes.features * by_largest(slope.features.gates)
                features = features.replace(gates=gates)
            if features.values is not None:
                stride = sizes.features / 10 * (budget.high - budget.low)
                features = features.replace(values=features.values + stride * jnp.sign(slope.features.values))
            features = features.projected(budget)
        return Fakes(mask, features)

    def run_round(index: Array, state: tuple[Fakes, Fakes, Array]) -> tuple[Fakes, Fakes, Array]:
        fakes, best, best_score = state
        if sizes.links is not None:
            fakes = fakes._replace(mask=fakes.mask.resampled(jax.random.fold_in(key, index)))
        fakes = jax.lax.fori_loop(index * _ROUND, jnp.minimum(steps, (index + 1) * _ROUND), step, fakes)
        score = objective(fakes.rounded(budget))
        return fakes, *optax.tree.where(score > best_score, (fakes, score), (best, best_score))

    return jax.lax.fori_loop(0, -(-steps // _ROUND), run_round, (start, start, jnp.float32(-jnp.inf)))[1]
