"""How much each node resembles its neighbours."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jgraphatk.graph.arrays import GraphArrays, GraphLike, for_scoring
from jgraphatk.sparse.norms import TINY, flat_entries, quotient, rescaled, root, row_lengths
from jgraphatk.sparse.product_dots import product_dots


def node_homophily(graph: GraphLike, nodes: Bool[np.ndarray, "n"] | None = None) -> Float[Array, "n"]:
    """h_u = cos(x_u, Σ_{j∈N(u)} x_j / √(d_u d_j)) (IMGIA, Eq. 8), and 0 where either vector is zero.

    Args:
      graph: any graph. An edge counts by its weight.
      nodes: marks those that are needed; the others' values have no meaning. None stands for all.
    """
    arrays = for_scoring(graph)
    return _cosines(arrays, np.ones(arrays.num_nodes, bool) if nodes is None else nodes)


@jax.jit
@jax.default_matmul_precision("highest")
def _cosines(graph: GraphArrays, nodes: Array) -> Array:
    (rows, columns, weights), features = flat_entries(graph.adjacency), rescaled(graph.features)
    shares = weights * jax.lax.rsqrt(jax.ops.segment_sum(weights, rows, len(nodes)).clip(min=1))[columns]
    dots = product_dots(graph.adjacency, shares, features, nodes)
    # The diagonal is stored with the weight 0, so its dot product is the node's own with its neighbours' sum.
    terms = dots[:, None] * jnp.stack([rows == columns, shares], 1)
    own, squares = jax.ops.segment_sum(terms, rows, len(nodes)).T
    return quotient(own, root(squares, TINY) * row_lengths(features))
