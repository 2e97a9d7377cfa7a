"""The homophily term of IMGIA (Eq. 8-9) and HAO, differentiable in the fake nodes' links and features."""

import jax
from jaxtyping import Array, Float

from jgraphatk.attacks.injection.mask import Mask
from jgraphatk.graph import GraphArrays
from jgraphatk.sparse import mix_rows

_TINY = 1e-12  # Keeps the cosine of a zero row, and its gradient, finite.


def fake_homophily(graph: GraphArrays, mask: Mask, features: Float[Array, "m d"]) -> Float[Array, "m"]:
    """h_u = cos(x_u, Σ_j S_uj x_j / √(d_u d_j)) for each fake node u, with d_j counting the fake links."""
    links = mask.operator
    fakes, reals, weights = links.entries()
    # A node whose only link is fractional counts as having one, which is exact at every 0/1 mask.
    degrees = (graph.adjacency.row_sums() + links.T.row_sums()).clip(min=1)
    around = mix_rows(links.with_values(weights * jax.lax.rsqrt(degrees)[reals]), graph.features)
    squares = (features**2).sum(1) * (around**2).sum(1)
    return (features * around).sum(1) * jax.lax.rsqrt(squares + _TINY)
