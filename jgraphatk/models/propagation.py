"""Models that predict from each node's own features first, and then spread the predictions."""

import flax.linen as nn
from jaxtyping import Array, Float

from jgraphatk.graph import GraphLike, to_arrays
from jgraphatk.models.networks import Network, mlp


class Appnp(Network):
    """APPNP (Gasteiger et al. 2019): Z ← (1 − α) Â Z + α H, from Z = H, where H is an MLP's logits.

    Called as `network(graph, train)`, it returns a row of logits per node. Dropout acts on the hidden units
    only, and not on the inputs or the edges.

    Attributes:
      outputs: the number of classes.
      hidden: the width of the MLP's hidden layers.
      layers: the MLP's depth.
      dropout: the share of hidden units that training drops.
      hops: the steps of propagation.
      teleport: α.
    """

    hops: int = 10
    teleport: float = 0.1

    @nn.compact
    def __call__(self, graph: GraphLike, train: bool = False) -> Float[Array, "n outputs"]:
        arrays = to_arrays(graph)
        own = spread = mlp(self.outputs, self.hidden, self.layers, self.dropout)(arrays, train)
        adjacency = arrays.adjacency.normalized()
        for _ in range(self.hops):
            spread = (1 - self.teleport) * (adjacency @ spread) + self.teleport * own
        return spread
