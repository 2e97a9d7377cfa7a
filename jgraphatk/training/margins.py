"""How far a node is from being misclassified. Attacks raise these losses, and robust training lowers them."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int


def margin(scores: Float[Array, "... classes"], labels: Int[Array, "..."]) -> Float[Array, "..."]:
    """κ = s_y − max_{c≠y} s_c, which is positive where the label wins."""
    own = jax.nn.one_hot(labels, scores.shape[-1], dtype=bool)
    return jnp.where(own, scores, 0).sum(-1) - jnp.where(own, -jnp.inf, scores).max(-1)


def tanh_margin(logits: Float[Array, "... classes"], labels: Int[Array, "..."]) -> Float[Array, "..."]:
    """tanh(−κ) (Geisler et al. 2021), a smooth count of errors."""
    return jnp.tanh(-margin(logits, labels))
