"""GNNGuard (Zhang and Zitnik 2020), in the efficient form of Chen et al. (2022), EGNNGuard."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jgraphatk.graph import GraphLike, to_arrays
from jgraphatk.models.layers import Layer, NodeInputs
from jgraphatk.models.networks import Network
from jgraphatk.models.noise import Dropout
from jgraphatk.models.similarity import ComparesFeatures, edge_cosines, feature_cosines, passes
from jgraphatk.sparse import Operator

THRESHOLD = 0.1


def guarded(surviving: Operator, cosines: Float[Array, "slots"]) -> Operator:
    """Edges w_ij exp(s_ij / √(S_i S_j)) and loops exp(1 / (k_i + 1)), normalised symmetrically.

    Here s are the cosines, S_i = Σ_j w_ij s_ij, and k_i = Σ_j w_ij over the surviving edges' weights w.
    """
    rows, columns, weights = surviving.entries()
    scores = jnp.maximum(cosines, THRESHOLD)
    sums = surviving.with_values(weights * scores).row_sums()
    # A fractional edge counts in full in its own two sums. Its exponent is then at most 1, also at weight 0.
    missing = jnp.where(weights < 1, 1 - weights, 0) * scores
    shares = scores * jax.lax.rsqrt((sums[rows] + missing) * (sums[columns] + missing))
    loops = jnp.exp(1 / (surviving.row_sums() + 1))
    looped = surviving.with_values(jnp.where(rows == columns, loops[rows], weights * jnp.exp(shares)))
    scale = jax.lax.rsqrt(looped.row_sums())
    return looped.scaled(scale, scale)


class _Convolution(Layer):
    """M H W + b, for a matrix M that is already normalised."""

    @nn.compact
    def __call__(self, inputs: NodeInputs, matrix: Operator) -> Float[Array, "n width"]:
        return self.add_bias(matrix @ self.linear("kernel", inputs))


class GnnGuard(Network, ComparesFeatures):
    """A GCN that, before each layer, drops edges between unlike inputs for good and reweights the rest.

    Called as `network(graph, train)`, it returns a row of logits per node.

    Attributes:
      outputs: the number of classes.
      hidden: the width of all layers but the last.
      layers: the number of layers.
      dropout: the share of hidden units that training drops.
    """

    @nn.compact
    def __call__(self, graph: GraphLike, train: bool = False) -> Float[Array, "n outputs"]:
        arrays = to_arrays(graph)
        surviving, cosines = arrays.adjacency, feature_cosines(arrays)
        hidden: NodeInputs = arrays.features
        for index, width in enumerate(self.widths):
            kept = passes(cosines, THRESHOLD, smooth=not train)
            surviving = surviving.with_values(surviving.entries().values * kept)
            outputs = _Convolution(width, name=f"layer_{index}")(hidden, guarded(surviving, cosines))
            if index < self.layers - 1:
                hidden = Dropout(self.dropout)(nn.relu(outputs), train)
                # Training takes the edge weights as given. An attacker gets their gradient.
                cosines = edge_cosines(surviving, jax.lax.stop_gradient(hidden) if train else hidden)
        return outputs
