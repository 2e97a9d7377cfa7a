"""Keeping relaxed 0/1 choices within a budget, and rounding them."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

_TOLERANCE = 1e-3
_MAX_ITERATIONS = 40


def project(
    values: Float[Array, "... k"], total: float, upper: Float[Array, "... k"] | float = 1.0
) -> Float[Array, "... k"]:
    """The nearest point with 0 ≤ x ≤ upper and Σx ≤ total along the last axis, the sum within 0.1%.

    That point is clip(values − ν). Newton's method finds ν in a few passes, and bisection guards it.
    """

    def measure(shift: Array) -> tuple[Array, Array]:
        moved = values - shift
        free = ((moved > 0) & (moved <= upper)).sum(-1, keepdims=True, dtype=values.dtype)
        excess = jnp.clip(moved, 0, upper).sum(-1, keepdims=True) - total
        settled = (jnp.abs(excess) <= _TOLERANCE * total) | ((shift == 0) & (excess < 0))
        return jnp.where(settled, 0, excess), free

    def improve(state: tuple[Array, ...]) -> tuple[Array, ...]:
        count, shift, low, high, excess, free = state
        low, high = jnp.where(excess > 0, shift, low), jnp.where(excess < 0, shift, high)
        newton = shift + excess / free
        guess = jnp.where((newton > low) & (newton < high), newton, (low + high) / 2)
        shift = jnp.where(excess == 0, shift, guess)
        return count + 1, shift, low, high, *measure(shift)

    high = values.max(-1, keepdims=True)
    zero = jnp.zeros_like(high)
    start: tuple[Array, ...] = (jnp.int32(0), zero, zero, high, *measure(zero))
    _, shift, *_ = jax.lax.while_loop(
        lambda state: (state[0] < _MAX_ITERATIONS) & state[4].any(), improve, start
    )
    return jnp.clip(values - shift, 0, upper)


def top_k_mask(scores: Float[Array, "... k"], count: int) -> Float[Array, "... k"]:
    """1 for the `count` highest scores along the last axis, and 0 for the rest."""
    _, best = jax.lax.top_k(scores, min(count, scores.shape[-1]))
    return jnp.put_along_axis(jnp.zeros_like(scores), best, 1, axis=-1, inplace=False)


def by_largest(gradient: Float[Array, "... k"], axis: int | None = -1) -> Float[Array, "... k"]:
    """A gradient whose largest entry is scaled to size 1, so that step sizes suit a loss of any scale."""
    return gradient / jnp.maximum(jnp.abs(gradient).max(axis, keepdims=True), 1e-30)
