"""Our own classifier, in which no neighbour can move a node far, whatever its features."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from jgraphatk.graph import GraphLike, to_arrays
from jgraphatk.models.networks import Network, mlp
from jgraphatk.models.propagation import pagerank_weights, propagate, with_input_dropout
from jgraphatk.models.similarity import edge_cosines
from jgraphatk.sparse import Operator

_LOOP = 0.6  # The weight of a node's own belief in a mean. An edge weighs at most 1.
_FIRST_HOPS, _FIRST_TELEPORT = 4, 0.25
_DECAY = 1.5e-3  # On top of the trainer's. The MLP learns from few labels, and overfits them.
_LEAST = 1e-6  # Keeps the logarithm of a probability, and its gradient, finite.


class Bounded(Network):
    """An MLP's class probabilities, averaged along the edges on which both ends already agree.

    Features reach other nodes only as probabilities, and every step is a mean with weights of at most 1.
    A short first pass gives each node a belief. In the second, an edge counts by how well its ends' beliefs
    agree, and by how sure the sender's neighbours are. Called as `network(graph, train)`, it returns the
    logarithms of class probabilities.

    Attributes:
      outputs: the number of classes.
      hidden: the width of the MLP's hidden layers.
      layers: the MLP's depth.
      dropout: the share of the inputs and hidden units that training drops.
      hops: the steps of the second pass.
      teleport: the share of a node's own probabilities in each of those steps, which it passes on.
      own_share: their share in its output, which it does not pass on.
    """

    hops: int = 10
    teleport: float = 0.03
    own_share: float = 0.1

    @nn.compact
    def __call__(self, graph: GraphLike, train: bool = False) -> Float[Array, "n outputs"]:
        arrays = with_input_dropout(to_arrays(graph), self.dropout, train)
        network = mlp(self.outputs, self.hidden, self.layers, self.dropout)
        own, adjacency = jax.nn.softmax(network(arrays, train)), arrays.adjacency
        if train:
            self.sow(
                "losses", "decay", _DECAY / 2 * optax.tree.norm(network.variables["params"], squared=True)
            )
        # Training takes the edges' weights as given. An attacker gets their gradient.
        beliefs = _averaged(
            adjacency, jax.lax.stop_gradient(own) if train else own, _FIRST_HOPS, _FIRST_TELEPORT
        )
        spread = _averaged(trusted(adjacency, beliefs), own, self.hops, self.teleport)
        return jnp.log((1 - self.own_share) * spread + self.own_share * own + _LEAST)


def trusted(adjacency: Operator, beliefs: Float[Array, "n classes"]) -> Operator:
    """The edges from j to i, weighted by cos(q_i², q_j²)² ‖r_j‖³, where r_j is the mean of j's neighbours' q.

    A fake node that links only to nodes that are easy to turn has an unsure r, and so little weight.
    """
    around = adjacency @ beliefs + _LEAST
    sureness = jnp.square(around / around.sum(1, keepdims=True)).sum(1) ** 1.5
    _, senders, weights = adjacency.entries()
    return adjacency.with_values(weights * edge_cosines(adjacency, beliefs**2) ** 2 * sureness[senders])


def _averaged(adjacency: Operator, own: Float[Array, "n classes"], hops: int, teleport: float) -> Array:
    looped = adjacency.with_diagonal(_LOOP)
    means = looped.scaled(1 / looped.row_sums(), jnp.ones(len(own)))
    return propagate(means, own, pagerank_weights(hops, teleport))
