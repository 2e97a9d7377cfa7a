"""A gradient for choices that have none."""

import jax
from jaxtyping import Array, Float, Shaped


def straight_through(hard: Shaped[Array, "*shape"], soft: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """The value of `hard`, with the gradient of `soft` (Bengio et al. 2013)."""
    return jax.lax.stop_gradient(hard) + (soft - jax.lax.stop_gradient(soft))
