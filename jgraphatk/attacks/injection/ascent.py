"""Projected gradient ascent on relaxed fake nodes, which the gradient attacks share."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jgraphatk.attacks.driver import Run, run
from jgraphatk.attacks.injection.features import Features
from jgraphatk.attacks.injection.homophily import homophily
from jgraphatk.attacks.injection.mask import Mask
from jgraphatk.attacks.losses import Loss, harm
from jgraphatk.attacks.problem import Problem, gcn_layers
from jgraphatk.attacks.projections import by_largest
from jgraphatk.graph import Injection

LINK_STEP, FEATURE_STEP = 0.4, 0.3
_ROUND = 10  # Steps between two looks at the rounded graph.
# By the last step, weights and gates grow by this share each step before they are projected. The heavy ones
# then crowd out the light ones, so that rounding loses little.
_SHARPENING = 0.2


class Fakes(NamedTuple):
    """The fake nodes while they are being optimised."""

    mask: Mask
    features: Features

    def rounded(self, problem: Problem) -> Fakes:
        """The nearest fake nodes that could be injected."""
        return Fakes(self.mask.rounded(problem), self.features.rounded(problem.budget))

    def injection(self, problem: Problem, losses: Float[Array, "steps"]) -> Injection:
        """The real nodes and edges that rounding gives, with the trace that led to them."""
        (mask, features), budget = self.rounded(problem), problem.budget
        return Injection(features.array.clip(budget.low, budget.high), *mask.edges(budget), losses=losses)


def ascend(
    key: PRNGKeyArray,
    problem: Problem,
    start: Fakes,
    steps: int,
    loss: Loss,
    homophily_weight: float = 0.0,
    link_step: float = LINK_STEP,
    feature_step: float = FEATURE_STEP,
) -> Run:
    """Maximises harm + λ · the fake nodes' mean homophily (IMGIA, Eq. 11) within the budget.

    Args:
      link_step: the largest change of a link's weight in one step. 0 holds the links fixed.
      feature_step: likewise for the features; see `Features.ascended`.

    Returns:
      The run, whose losses are minus the objective of the relaxed graph. Its best state is the one that
      does best once rounded: only that can be injected, and a relaxed graph can score far above it.
    """
    logits_for = None if link_step else response(problem, start.mask)

    def objective(fakes: Fakes) -> Array:
        mask, rows = fakes.mask if link_step else start.mask, fakes.features.array
        logits = logits_for(rows) if logits_for else problem.victim(mask.attach(problem.graph, rows))
        return (
            harm(problem, logits, loss)
            + homophily(problem.graph, mask.operator, rows, homophily_weight).mean()
        )

    def step(index: Array, fakes: Fakes) -> tuple[Fakes, Array]:
        value, slope = jax.value_and_grad(objective, allow_int=True)(fakes)
        (mask, features), growth = fakes, 1 + _SHARPENING * index / steps
        if link_step:
            # A forbidden link's gradient must not set the scale of the step.
            allowed_slope = jnp.where(mask.allowed(problem), slope.mask.weights, 0)
            weights = growth * mask.weights + link_step * by_largest(allowed_slope, None)
            mask = mask.replace(weights=weights).projected(problem)
        if feature_step:
            features = features.ascended(slope.features, feature_step, growth, problem.budget)
        return Fakes(mask, features), -value

    def end_round(index: Array, fakes: Fakes) -> tuple[Fakes, Array]:
        if link_step:
            fakes = fakes._replace(mask=fakes.mask.resampled(jax.random.fold_in(key, index + 1), problem))
        return fakes, -objective(fakes.rounded(problem))

    return run(step, start, steps, end_round, _ROUND)


def response(problem: Problem, mask: Mask) -> Callable[[Float[Array, "m d"]], Array]:
    """The victim's logits when fake nodes with the given features are joined by `mask`.

    Make it outside the loop that calls it. For a two-layer GCN the clean part of the work is then done
    once, and a call computes only the hidden rows of the fake nodes and their neighbours.
    """
    if not (layers := gcn_layers(problem.victim)):
        return lambda features: problem.victim(mask.attach(problem.graph, features))
    first, second = layers
    n, m = problem.num_nodes, len(mask.weights)
    graph = mask.attach(problem.graph, jnp.zeros((m, problem.num_features)))
    adjacency = graph.adjacency.normalized()
    blank = adjacency @ (graph.features @ first["kernel"]) + first["bias"][None]
    messages = jax.nn.relu(blank) @ second["kernel"]

    # Â's columns for the fake nodes, as a list of entries, and the rows in which they lie.
    fakes, reals, weights = mask.operator.entries()
    senders = jnp.concatenate([fakes, jnp.arange(m)])
    receivers = jnp.concatenate([reals, n + jnp.arange(m)])
    scale = jax.lax.rsqrt(graph.adjacency.row_sums() + 1)
    shares = jnp.pad(weights, (0, m), constant_values=1) * scale[n + senders] * scale[receivers]
    rows, places = jnp.unique(receivers, return_inverse=True, size=len(receivers), fill_value=n + m)
    blank_rows = blank.at[rows].get(mode="clip")

    def logits(features: Array) -> Array:
        received = shares[:, None] * (features @ first["kernel"])[senders]
        changed = jax.nn.relu(blank_rows.at[places].add(received)) @ second["kernel"]
        return adjacency @ messages.at[rows].set(changed, mode="drop") + second["bias"][None]

    return logits
