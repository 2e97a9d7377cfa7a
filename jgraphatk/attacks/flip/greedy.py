"""The loop of the attacks that commit their flips in rounds, and GR-BCD (Geisler et al., NeurIPS 2021)."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jgraphatk.attacks.driver import run
from jgraphatk.attacks.flip.candidates import block_slots, extended, highest, sampler
from jgraphatk.attacks.flip.interface import Flips, attack, checked_loss, mean_harm
from jgraphatk.attacks.flip.poisoning import differentiable
from jgraphatk.attacks.losses import cross_entropy, node_harm
from jgraphatk.attacks.problem import Problem
from jgraphatk.graph import Injection
from jgraphatk.training.margins import margin

# From a round's number, the flips so far and a count to that many more, the best first, and the round's loss.
Proposer = Callable[[Array, Flips, int], tuple[Flips, Array]]

_SPARE_FACTOR, _SPARE = 4, 256  # Some proposals are repeats, or find their node's cap used up.


def in_rounds(problem: Problem, propose: Proposer, rounds: int) -> Injection:
    """Spreads the budget evenly over at most that many rounds, each of which takes its best proposals."""
    budget = problem.budget.edge_flips
    rounds = min(rounds, budget)
    totals = jnp.asarray(np.arange(1, rounds + 1) * budget // rounds, jnp.int32)
    count = _SPARE + _SPARE_FACTOR * (budget // rounds)

    def step(index: Array, flips: Flips) -> tuple[Flips, Array]:
        ranked, loss = propose(index, flips, count)
        return extended(problem, flips, ranked, totals[index]), loss

    result = run(step, Flips.none(budget), rounds)
    return result.state.injection(problem, result.losses)


@attack
def grbcd(
    key: PRNGKeyArray, problem: Problem, *, attack_steps: int = 125, block_size: int | None = None
) -> Injection:
    """Greedy randomised block coordinate descent (Geisler et al. 2021).

    Each round draws a block of pairs, and commits those with the largest gradient of the cross-entropy of the
    targets that are not yet won. A pair whose gradient is not positive is never flipped.

    Args:
      key: for the blocks.
      problem: the victim, the graph, the targets and a `flip_budget`.
      attack_steps: the rounds over which the budget is spread; at most one for each flip.
      block_size: the pairs of a block, as in `prbcd`.

    Returns:
      The flips, and minus the loss before each round.
    """
    sample, victim = (
        sampler(key, problem, block_slots(problem, block_size), attack_steps),
        differentiable(problem),
    )

    def propose(index: Array, flips: Flips, count: int) -> tuple[Flips, Array]:
        fresh, allowed = sample(index)

        def harm(weights: Array) -> Array:
            logits = victim(flips.joined(Flips(fresh, weights)).applied(problem))
            is_open = problem.is_target & (node_harm(problem, logits, margin) >= 0)
            is_target = jnp.where(is_open.any(), is_open, problem.is_target)
            return mean_harm(problem.replace(is_target=is_target), logits, cross_entropy)

        value, gradient = jax.value_and_grad(harm)(jnp.zeros(len(fresh), jnp.float32))
        gradient = jnp.where(allowed, gradient, 0)
        return highest(fresh, gradient, count), checked_loss(value, gradient)

    return in_rounds(problem, propose, attack_steps)
