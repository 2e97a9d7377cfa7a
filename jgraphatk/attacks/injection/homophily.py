"""How much the fake nodes look like their neighbours."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jgraphatk.graph import GraphArrays
from jgraphatk.sparse import Operator, mix_rows


def homophily(
    graph: GraphArrays, links: Operator, features: Float[Array, "m d"], weight: Array | float
) -> Array:
    """λ·h_u for each fake node u, with h_u = cos(x_u, Σ_j S_uj x_j / √(d_u d_j)) (IMGIA, Eq. 8-9).

    It is differentiable in the m × n links S and the features. The degrees d count the fake links.
    """
    if not isinstance(weight, jax.Array) and not weight:
        return jnp.zeros(len(features))
    _, reals, weights = links.entries()
    # A node whose only link is fractional counts as having one, which is exact at every 0/1 mask.
    degrees = (graph.adjacency.row_sums() + links.T.row_sums()).clip(min=1)
    around = mix_rows(links.with_values(weights * jax.lax.rsqrt(degrees)[reals]), graph.features)
    squares = (features**2).sum(1) * (around**2).sum(1) + 1e-12  # A zero row needs a finite gradient.
    return weight * ((features * around).sum(1) * jax.lax.rsqrt(squares))
