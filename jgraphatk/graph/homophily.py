"""How much each node resembles its neighbours."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jgraphatk.graph.arrays import GraphArrays, GraphLike, for_scoring
from jgraphatk.sparse.product_dots import product_dots

_TINY = 1e-24  # A smaller square counts as zero, or the gradient of its inverse root would overflow.


def node_homophily(graph: GraphLike, nodes: Bool[np.ndarray, "n"] | None = None) -> Float[Array, "n"]:
    """h_u = cos(x_u, Σ_{j∈N(u)} x_j / √(d_u d_j)) (IMGIA, Eq. 8), and 0 where either vector is zero.

    Args:
      graph: any graph. An edge counts by its weight.
      nodes: marks those that are needed; the others' values have no meaning. None stands for all.
    """
    arrays = for_scoring(graph)
    return _cosines(arrays, np.ones(arrays.num_nodes, bool) if nodes is None else nodes)


@jax.jit
def _cosines(graph: GraphArrays, nodes: Array) -> Array:
    (rows, columns, weights), values = graph.adjacency.entries(), graph.features.entries().values
    values = values / jax.lax.stop_gradient(abs(values).max(initial=1e-30))  # So that no square overflows.
    shares = weights * jax.lax.rsqrt(graph.adjacency.row_sums().clip(min=1))[columns]
    dots = product_dots(graph.adjacency.with_values(shares), graph.features.with_values(values), nodes)
    # The diagonal is stored with the weight 0, so its dot product is the node's own with its neighbours' sum.
    own, around = jax.ops.segment_sum(
        dots[:, None] * jnp.stack([rows == columns, shares], 1), rows, graph.num_nodes
    ).T
    squares = around * graph.features.with_values(values**2).row_sums()
    return jnp.where(squares > _TINY, own * jax.lax.rsqrt(squares.clip(min=_TINY)), 0)
