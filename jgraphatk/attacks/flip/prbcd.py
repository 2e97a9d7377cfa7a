"""PR-BCD (Geisler et al., NeurIPS 2021) and, with caps per node, LR-BCD (Gosch et al., NeurIPS 2023)."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from jgraphatk.attacks.driver import Step, run
from jgraphatk.attacks.flip.candidates import affordable, block_slots, distinct, highest, rounded, sampler
from jgraphatk.attacks.flip.interface import Flips, attack, checked_loss, mean_harm
from jgraphatk.attacks.flip.poisoning import differentiable
from jgraphatk.attacks.losses import LOSSES
from jgraphatk.attacks.problem import Problem
from jgraphatk.attacks.projections import project
from jgraphatk.graph import Injection
from jgraphatk.settings.flip import LOCAL_RATIO

_RESAMPLING_SHARE = 0.8  # Of the steps. The rest fine-tune one block with shrinking steps.
_ROUNDINGS = 20
_KEPT_PER_FLIP, _LEAST_KEPT = 8, 2048
_LARGEST_STEP = 0.7  # What a normalised step adds to the weight of the steepest pair.


@attack
def prbcd(
    key: PRNGKeyArray,
    problem: Problem,
    *,
    attack_steps: int = 125,
    attack_loss: str = "probability_margin",
    block_size: int | None = None,
    step_size: float | None = None,
) -> Injection:
    """Projected randomised block coordinate descent (Geisler et al. 2021).

    Each step takes the gradient of a random block of pairs, moves their weights along it, projects them onto
    the budget, and keeps the heaviest for the next block. Under caps per node the projection is `lrbcd`'s.

    Args:
      key: for the blocks and the rounding.
      problem: the victim, the graph, the targets and a `flip_budget`.
      attack_steps: the number of gradient steps.
      attack_loss: "probability_margin", "tanh_margin" or "cross_entropy".
      block_size: the pairs of a block. The default is 250,000, or 50,000 against a `Retraining`, a slow model
        or a costly purifier, and at least four for each flip.
      step_size: PyTorch Geometric's `lr`: the mean loss's gradient is scaled by this × flips / nodes. By
        default steps are normalised, and suit a loss of any scale.

    Returns:
      The best of 20 roundings of the best weights, and minus the relaxed graph's loss at each step.

    Examples:
      >>> from jgraphatk import data, graph as jg
      >>> from jgraphatk.attacks.flip import make_problem
      >>> key, graph = jax.random.key(0), data.load("synthetic:200")
      >>> victim = lambda g: g.adjacency.normalized() @ jax.nn.one_hot(graph.labels, graph.num_classes)
      >>> problem = make_problem(victim, graph, jg.split_nodes(key, graph), jg.flip_budget(graph, 10))
      >>> prbcd(key, problem, attack_steps=5).used_flips().shape
      (10, 2)
    """
    budget, (block_key, rounding_key) = problem.budget.edge_flips, jax.random.split(key)
    step, start, harm = block_ascent(
        block_key, problem, budget, attack_steps, attack_loss, block_size, step_size
    )

    def judge(_: Array, flips: Flips) -> tuple[Flips, Array]:
        return flips, -harm(rounded(problem, flips, budget).packed(budget))

    ascent = run(step, start, attack_steps, judge)

    def draw(index: Array, _: Flips) -> tuple[Flips, Array]:
        """The heaviest pairs at first, and then each pair with its weight as its probability."""
        chance = jax.random.uniform(jax.random.fold_in(rounding_key, index), start.weights.shape) * (
            index > 0
        )
        chosen = ascent.best._replace(weights=ascent.best.weights > chance)
        return rounded(problem, chosen, budget).packed(budget), jnp.float32(0)

    best = run(draw, Flips.none(budget), _ROUNDINGS, lambda _, flips: (flips, -harm(flips))).best
    return best.injection(problem, ascent.losses)


def block_ascent(
    key: PRNGKeyArray,
    problem: Problem,
    total: Any,
    steps: int,
    loss_name: str,
    block_size: int | None,
    step_size: float | None = None,
) -> tuple[Step, Flips, Callable[[Flips], Array]]:
    """PR-BCD's step, its first state and the harm that it raises. `total` may be traced, up to the budget."""
    size, victim = block_slots(problem, block_size), differentiable(problem)
    kept = min(size // 2, max(_LEAST_KEPT, _KEPT_PER_FLIP * problem.budget.edge_flips))
    last_draw = int(_RESAMPLING_SHARE * steps)
    sample = sampler(key, problem, size - kept, last_draw + 1)

    @jax.jit
    def harm(flips: Flips) -> Array:
        return mean_harm(problem, victim(flips.applied(problem)), LOSSES[loss_name])

    def step(index: Array, flips: Flips) -> tuple[Flips, Array]:
        fresh, allowed = sample(jnp.minimum(index, last_draw))
        pairs, weights = flips.joined(Flips(fresh, jnp.zeros(len(fresh), jnp.float32)))
        value, gradient = jax.value_and_grad(lambda weights: harm(Flips(pairs, weights)))(weights)
        gradient = jnp.where(jnp.append(flips.weights > 0, allowed), gradient, 0)
        loss = checked_loss(value, gradient)
        if step_size is None:
            rate = _LARGEST_STEP / gradient.max(initial=1e-30)
        else:
            rate = jnp.float32(step_size * total / problem.num_nodes)
        rate /= jnp.sqrt(jnp.maximum(index - last_draw, 0) + 1)
        flips = distinct(problem, highest(pairs, weights + rate * gradient, kept))
        if problem.budget.flips_per_degree is None:
            return flips._replace(weights=project(flips.weights, total)), loss
        return affordable(problem, flips._replace(weights=flips.weights.clip(max=1)), total), loss

    return step, Flips.none(kept), harm


def lrbcd(
    key: PRNGKeyArray,
    problem: Problem,
    *,
    attack_steps: int = 125,
    attack_loss: str = "probability_margin",
    block_size: int | None = None,
    step_size: float | None = None,
) -> Injection:
    """Locally constrained PR-BCD (Gosch et al. 2023): no node gets more flips than its cap.

    Its projection walks down the pairs by weight, and keeps each that both ends' caps and the budget cover.

    Args:
      key: for the blocks and the rounding.
      problem: if its budget has no caps, each node's is half its degree, rounded down.
      attack_steps: as in `prbcd`.
      attack_loss: likewise.
      block_size: likewise.
      step_size: likewise.

    Returns:
      The flips, and minus the relaxed graph's loss at each step.
    """
    if problem.budget.flips_per_degree is None:
        problem = problem.replace(budget=dataclasses.replace(problem.budget, flips_per_degree=LOCAL_RATIO))
    return prbcd(
        key,
        problem,
        attack_steps=attack_steps,
        attack_loss=attack_loss,
        block_size=block_size,
        step_size=step_size,
    )
