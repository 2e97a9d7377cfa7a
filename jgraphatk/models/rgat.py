"""RGAT (Chen et al. 2022): attention by similarity, with no learnt attention vector."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from jgraphatk.graph import GraphArrays, GraphLike, to_arrays
from jgraphatk.models.layers import Layer, NodeInputs
from jgraphatk.models.networks import Network
from jgraphatk.models.noise import Dropout
from jgraphatk.models.similarity import ComparesFeatures, edge_cosines, feature_cosines, passes
from jgraphatk.sparse import Operator

THRESHOLD = 0.1
WIDEST_INPUT = 500  # Wider inputs are compared after the layer's linear map, against WIDE_THRESHOLD.
WIDE_THRESHOLD = 0.5
PRUNED_SCORE = 1e-6


class RgatLayer(Layer):
    """Σ_j α_ij h_j W + b over A + I, where α_ij ∝ w_ij cos(h_i, h_j), or almost 0 below the threshold."""

    @nn.compact
    def __call__(self, inputs: NodeInputs, graph: GraphArrays, train: bool) -> Float[Array, "n width"]:
        messages, looped = self.linear("kernel", inputs), graph.adjacency.with_diagonal(1.0)
        if inputs.shape[1] > WIDEST_INPUT:
            cosines, threshold = edge_cosines(looped, messages), WIDE_THRESHOLD
        else:
            cosines = feature_cosines(graph) if isinstance(inputs, Operator) else edge_cosines(looped, inputs)
            threshold = THRESHOLD
        kept = passes(cosines, threshold, smooth=not train)
        scores = kept * jnp.maximum(cosines, threshold) + (1 - kept) * PRUNED_SCORE
        weighted = looped.with_values(looped.entries().values * scores)
        return self.add_bias((weighted @ messages) / weighted.row_sums()[:, None])


class Rgat(Network, ComparesFeatures):
    """RGAT layers with LayerNorm, ReLU and dropout between them.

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
        arrays.require_features("the model rgat")
        hidden: NodeInputs = arrays.features
        for index in range(self.layers - 1):
            mixed = RgatLayer(self.hidden, name=f"layer_{index}")(hidden, arrays, train)
            active = nn.relu(nn.LayerNorm(epsilon=1e-5, name=f"norm_{index}")(mixed))
            hidden = Dropout(self.dropout)(active, train)
        return RgatLayer(self.outputs, name=f"layer_{self.layers - 1}")(hidden, arrays, train)
