"""Graph networks, which serve both as classifiers and as encoders.

A network is a Flax module called as `network(graph, train)` that returns one row of outputs per node.
It may draw from the "dropout" stream, and may sow penalties into the "losses" collection.
"""

from collections.abc import Callable

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from jgraphatk.graph import GraphLike, to_arrays
from jgraphatk.models.layers import GatLayer, GcnLayer, Layer, NodeInputs, SageLayer
from jgraphatk.models.noise import Dropout
from jgraphatk.settings.backdoor import ENCODER_DEFAULTS
from jgraphatk.settings.inject import CLASSIFIER_DEFAULTS
from jgraphatk.settings.methods import preset

NetworkFactory = Callable[[int], nn.Module]  # From the number of outputs per node.


class Network(nn.Module):
    """Base of networks whose `layers` layers are `hidden` wide, but for the last."""

    outputs: int
    hidden: int = CLASSIFIER_DEFAULTS["hidden"]
    layers: int = CLASSIFIER_DEFAULTS["layers"]
    dropout: float = 0.5

    @property
    def widths(self) -> list[int]:
        """Each layer's number of outputs."""
        return [self.hidden] * (self.layers - 1) + [self.outputs]


class Stack(Network):
    """Layers of one kind, with ReLU and dropout between them."""

    layer: Callable[..., Layer] = GcnLayer

    @nn.compact
    def __call__(self, graph: GraphLike, train: bool = False) -> Float[Array, "n outputs"]:
        arrays = to_arrays(graph)
        hidden: NodeInputs = arrays.features
        for index in range(self.layers - 1):
            active = nn.relu(self.layer(self.hidden, name=f"layer_{index}")(hidden, arrays.adjacency))
            hidden = Dropout(self.dropout)(active, train)
        return self.layer(self.outputs, name=f"layer_{self.layers - 1}")(hidden, arrays.adjacency)


class Sgc(Layer):
    """Â^layers X W + b (Wu et al. 2019). `width` is the number of outputs."""

    layers: int = CLASSIFIER_DEFAULTS["layers"]

    @nn.compact
    def __call__(self, graph: GraphLike, train: bool = False) -> Float[Array, "n outputs"]:
        arrays = to_arrays(graph)
        adjacency, outputs = arrays.adjacency.normalized(), self.linear("kernel", arrays.features)
        for _ in range(self.layers):
            outputs = adjacency @ outputs
        return self.add_bias(outputs)


class RowNormalized(nn.Module):
    """A network whose input rows are first divided by max(Σ|x|, 1)."""

    network: nn.Module

    def __call__(self, graph: GraphLike, train: bool = False) -> Float[Array, "n outputs"]:
        arrays = to_arrays(graph)
        features = arrays.features
        sums = features.with_values(jnp.abs(features.entries().values)).row_sums()
        scaled = features.scaled(1 / jnp.maximum(sums, 1), jnp.ones(features.shape[1]))
        return self.network(arrays.replace(features=scaled), train)


gcn = preset(Stack, "A GCN for that many classes. A layer is Â H W + b.", layer=GcnLayer)
sage = preset(Stack, "GraphSAGE. A layer is h_i W_self + mean_j h_j W + b.", layer=SageLayer)
gat = preset(Stack, "A GAT. A layer is Σ_j α_ij h_j W + b; see `GatLayer`.", layer=GatLayer)

gcn_encoder = preset(gcn, "`gcn` as an encoder: wider, without dropout.", dropout=0.0, **ENCODER_DEFAULTS)
sage_encoder = preset(sage, "`sage` as an encoder: wider, without dropout.", dropout=0.0, **ENCODER_DEFAULTS)
gat_encoder = preset(gat, "`gat` as an encoder: wider, without dropout.", dropout=0.0, **ENCODER_DEFAULTS)
