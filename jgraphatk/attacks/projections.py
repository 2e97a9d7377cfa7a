"""Keeping relaxed 0/1 choices within a budget, and rounding them."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

_TOLERANCE = 1e-3
_MAX_ITERATIONS = 40


class _Search(NamedTuple):
    """The search for the shift ν, which lies between `low` and `high`."""

    iterations: Array
    shift: Array
    low: Array
    high: Array
    excess: Array  # Of the sum over its limit, or 0 once that is small enough.
    slope: Array  # How fast the sum falls as the shift grows.


def project(
    values: Float[Array, "... k"], total: float, upper: Float[Array, "... k"] | float = 1.0
) -> Float[Array, "... k"]:
    """The nearest point with 0 ≤ x ≤ upper and Σx ≤ total along the last axis, the sum within 0.1%.

    That point is clip(values − ν). Newton's method finds ν in a few passes, and bisection guards it.
    """

    def measure(iterations: Array, shift: Array, low: Array, high: Array) -> _Search:
        moved = values - shift
        slope = ((moved > 0) & (moved <= upper)).sum(-1, keepdims=True, dtype=values.dtype)
        excess = jnp.clip(moved, 0, upper).sum(-1, keepdims=True) - total
        settled = (jnp.abs(excess) <= _TOLERANCE * total) | ((shift == 0) & (excess < 0))
        return _Search(iterations, shift, low, high, jnp.where(settled, 0, excess), slope)

    def improve(at: _Search) -> _Search:
        low, high = jnp.where(at.excess > 0, at.shift, at.low), jnp.where(at.excess < 0, at.shift, at.high)
        newton = at.shift + at.excess / at.slope
        guess = jnp.where((newton > low) & (newton < high), newton, (low + high) / 2)
        return measure(at.iterations + 1, jnp.where(at.excess == 0, at.shift, guess), low, high)

    zero = jnp.zeros_like(values[..., :1])
    start = measure(jnp.int32(0), zero, zero, values.max(-1, keepdims=True))
    end = jax.lax.while_loop(lambda at: (at.iterations < _MAX_ITERATIONS) & at.excess.any(), improve, start)
    return jnp.clip(values - end.shift, 0, upper)


def top_k_mask(scores: Float[Array, "... k"], count: int) -> Float[Array, "... k"]:
    """1 for the `count` highest scores along the last axis, and 0 for the rest."""
    _, best = jax.lax.top_k(scores, min(count, scores.shape[-1]))
    return jnp.put_along_axis(jnp.zeros_like(scores), best, 1, axis=-1, inplace=False)


def by_largest(gradient: Float[Array, "... k"], axis: int | None = -1) -> Float[Array, "... k"]:
    """A gradient whose largest entry is scaled to size 1, so that step sizes suit a loss of any scale."""
    return gradient / jnp.maximum(jnp.abs(gradient).max(axis, keepdims=True), 1e-30)
