"""Models that predict from each node's own features first, and then spread the predictions."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jgraphatk.graph import GraphArrays, GraphLike, to_arrays
from jgraphatk.models.networks import Network, mlp
from jgraphatk.models.noise import Dropout
from jgraphatk.sparse import Operator
from jgraphatk.sparse.norms import map_values


def propagate(
    matrix: Operator, rows: Float[Array, "n width"], weights: Float[Array, "hops+1"]
) -> Float[Array, "n width"]:
    """Σ_k weights[k] · matrix^k rows, by Horner's rule."""

    def hop(total: Array, weight: Array) -> tuple[Array, None]:
        return matrix @ total + weight * rows, None

    return jax.lax.scan(hop, weights[-1] * rows, weights[:-1], reverse=True)[0]


def pagerank_weights(hops: int, teleport: float) -> Float[Array, "hops+1"]:
    """α (1 − α)^k for each hop k but the last, which gets what is left of 1."""
    return jnp.array([*(teleport * (1 - teleport) ** hop for hop in range(hops)), (1 - teleport) ** hops])


def with_input_dropout(graph: GraphArrays, rate: float, train: bool) -> GraphArrays:
    """The graph with dropout on its stored features. Call it inside a module's compact method."""
    dropout = Dropout(rate)
    return graph.replace(features=map_values(lambda x: dropout(x, True), graph.features)) if train else graph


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
        own = mlp(self.outputs, self.hidden, self.layers, self.dropout)(arrays, train)
        return propagate(arrays.adjacency.normalized(), own, pagerank_weights(self.hops, self.teleport))


class GprGnn(Network):
    """GPRGNN (Chien et al. 2021): Σ_k γ_k Â^k H, where H is an MLP's logits and the weights γ are learnt.

    Called as `network(graph, train)`, it returns a row of logits per node. γ starts uniform in [−1, 1], and
    is then scaled to an L1 norm of 1.

    Attributes:
      outputs: the number of classes.
      hidden: the width of the MLP's hidden layers.
      layers: the MLP's depth.
      dropout: the share of the inputs and hidden units that training drops.
      hops: the highest power of Â.
    """

    dropout: float = 0.2
    hops: int = 10

    @nn.compact
    def __call__(self, graph: GraphLike, train: bool = False) -> Float[Array, "n outputs"]:
        def first_weights(key: Array) -> Array:
            weights = jax.random.uniform(key, (self.hops + 1,), minval=-1)
            return weights / abs(weights).sum()

        arrays = with_input_dropout(to_arrays(graph), self.dropout, train)
        own = mlp(self.outputs, self.hidden, self.layers, self.dropout)(arrays, train)
        return propagate(arrays.adjacency.normalized(), own, self.param("hop_weights", first_weights))
