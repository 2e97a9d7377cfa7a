"""Graph networks, which serve both as classifiers and as encoders.

A network is a Flax module called as `network(graph, train)` that returns one row of outputs per node.
It may draw from the "dropout" stream, and may sow penalties into the "losses" collection.
"""

from collections.abc import Callable

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from jgraphatk.errors import SettingError, check_counts
from jgraphatk.graph import GraphArrays, GraphLike, to_arrays
from jgraphatk.models.layers import GatLayer, GcnLayer, Layer, LinearLayer, NodeInputs, SageLayer
from jgraphatk.models.noise import Dropout

NetworkFactory = Callable[[int], nn.Module]  # From the number of outputs per node.


class Network(nn.Module):
    """Base of networks whose `layers` layers are `hidden` wide, but for the last."""

    outputs: int
    hidden: int = 64
    layers: int = 2
    dropout: float = 0.5

    def __post_init__(self) -> None:
        check_counts(1, outputs=self.outputs, hidden=self.hidden, layers=self.layers)
        if not 0 <= self.dropout < 1:
            raise SettingError(f"`dropout={self.dropout}` is out of range; it must lie in [0, 1)")
        super().__post_init__()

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
    """The simplified graph convolution Â^layers X W + b (Wu et al. 2019): a linear classifier.

    Attributes:
      width: the number of classes.
      layers: the hops over which the features are smoothed.
    """

    layers: int = 2

    def __post_init__(self) -> None:
        check_counts(1, width=self.width, layers=self.layers)
        super().__post_init__()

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
        return self.network(row_normalized(to_arrays(graph)), train)


def row_normalized(graph: GraphArrays) -> GraphArrays:
    """The graph with each node's features divided by max(Σ|x|, 1)."""
    features = graph.features
    sums = features.with_values(jnp.abs(features.entries().values)).row_sums()
    return graph.replace(features=features.scaled(1 / jnp.maximum(sums, 1), jnp.ones(features.shape[1])))


def gcn(outputs: int, hidden: int = 64, layers: int = 2, dropout: float = 0.5) -> Stack:
    """A graph convolutional network (Kipf and Welling 2017).

    A layer is Â H W + b, with Â = D^-½ (A + I) D^-½. ReLU and dropout lie between the layers.

    Args:
      outputs: the number of classes.
      hidden: the width of the hidden layers.
      layers: the depth, which is also the number of hops that a node sees.
      dropout: the share of the hidden units that training drops.

    Returns:
      A Flax module from a graph to a row of logits per node, for `fit_nodes`.

    Examples:
      >>> import jax
      >>> from jgraphatk.graph import make_graph
      >>> graph, model = make_graph([(0, 1), (1, 2)]), gcn(2)
      >>> model.apply(model.init(jax.random.key(0), graph), graph).shape
      (3, 2)
    """
    return Stack(outputs, hidden, layers, dropout, GcnLayer)


def sage(outputs: int, hidden: int = 64, layers: int = 2, dropout: float = 0.5) -> Stack:
    """GraphSAGE (Hamilton et al. 2017), with the mean of all neighbours and no L2 normalisation.

    A layer is h_i W_self + mean_j h_j W + b. ReLU and dropout lie between the layers.

    Args:
      outputs: the number of classes.
      hidden: the width of the hidden layers.
      layers: the depth, which is also the number of hops that a node sees.
      dropout: the share of the hidden units that training drops.

    Returns:
      A Flax module from a graph to a row of logits per node, for `fit_nodes`.
    """
    return Stack(outputs, hidden, layers, dropout, SageLayer)


def gat(outputs: int, hidden: int = 64, layers: int = 2, dropout: float = 0.5) -> Stack:
    """A graph attention network (Veličković et al. 2018), with one head and ReLU in place of ELU.

    A layer is Σ_j α_ij h_j W + b over A + I, with α_ij ∝ w_ij exp(LeakyReLU(a·h_i W + a′·h_j W)).

    Args:
      outputs: the number of classes.
      hidden: the width of the hidden layers.
      layers: the depth, which is also the number of hops that a node sees.
      dropout: the share of the hidden units that training drops.

    Returns:
      A Flax module from a graph to a row of logits per node, for `fit_nodes`.
    """
    return Stack(outputs, hidden, layers, dropout, GatLayer)


def mlp(outputs: int, hidden: int = 64, layers: int = 2, dropout: float = 0.5) -> Stack:
    """A multilayer perceptron. No edge or new node can move it, so a graph model must stay above it.

    Args:
      outputs: the number of classes.
      hidden: the width of the hidden layers.
      layers: the depth.
      dropout: the share of the hidden units that training drops.

    Returns:
      A Flax module from a graph to a row of logits per node, for `fit_nodes`.
    """
    return Stack(outputs, hidden, layers, dropout, LinearLayer)


def gcn_encoder(outputs: int, hidden: int = 128, layers: int = 2, dropout: float = 0.0) -> Stack:
    """`gcn` as the encoder of an autoencoder: wider, and without dropout.

    Args:
      outputs: the width of the embeddings.
      hidden: the width of the hidden layers.
      layers: the depth.
      dropout: the share of the hidden units that training drops.

    Returns:
      A Flax module from a graph to an embedding per node.
    """
    return gcn(outputs, hidden, layers, dropout)


def sage_encoder(outputs: int, hidden: int = 128, layers: int = 2, dropout: float = 0.0) -> Stack:
    """`sage` as the encoder of an autoencoder: wider, and without dropout.

    Args:
      outputs: the width of the embeddings.
      hidden: the width of the hidden layers.
      layers: the depth.
      dropout: the share of the hidden units that training drops.

    Returns:
      A Flax module from a graph to an embedding per node.
    """
    return sage(outputs, hidden, layers, dropout)


def gat_encoder(outputs: int, hidden: int = 128, layers: int = 2, dropout: float = 0.0) -> Stack:
    """`gat` as the encoder of an autoencoder: wider, and without dropout.

    Args:
      outputs: the width of the embeddings.
      hidden: the width of the hidden layers.
      layers: the depth.
      dropout: the share of the hidden units that training drops.

    Returns:
      A Flax module from a graph to an embedding per node.
    """
    return gat(outputs, hidden, layers, dropout)
