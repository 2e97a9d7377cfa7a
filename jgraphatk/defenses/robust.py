"""A link score that no single new node can raise: the lowest over leaving neighbours out. Ours."""

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int

from jgraphatk.defenses.defense import Defense
from jgraphatk.defenses.purifier import reweighted
from jgraphatk.graph import GraphArrays
from jgraphatk.settings.defenses import LINK_DEFENSES, LinkDefenseConfig
from jgraphatk.tracing import check_given
from jgraphatk.training import LinkPredictor


class LowestScores(struct.PyTreeNode):
    """min_k s_k(u, v), where s_k is a model's logit when the nodes with id ≡ k (mod groups) send nothing.

    A new node is silent in one pass, so whatever its features and edges, no score can end above the clean
    graph's score in that pass. The cost is `groups` forward passes, however many pairs there are.
    """

    groups: int = struct.field(pytree_node=False)  # Only a loop of fixed length has a gradient.

    @jax.jit
    def __call__(
        self, model: LinkPredictor, graph: GraphArrays, pairs: Int[Array, "p 2"]
    ) -> Float[Array, "p"]:
        senders = graph.adjacency.entries().columns % self.groups

        @jax.checkpoint
        def silence(group: Array, lowest: Array) -> Array:
            # A silent node still receives, so it keeps an embedding when it is an end of a pair.
            return jnp.minimum(lowest, model.score(reweighted(graph, senders != group), pairs))

        return jax.lax.fori_loop(0, self.groups, silence, jnp.full(len(pairs), jnp.inf))


def robust(*, neighbor_groups: int = LINK_DEFENSES["robust"].defaults["neighbor_groups"]) -> Defense:
    """Gives each pair its lowest logit over leaving groups of nodes out, which no single new node can raise.

    Args:
      neighbor_groups: how many groups there are. Each costs a forward pass.

    Returns:
      A defence for link predictors. The graph and the training are unchanged.
    """
    check_given(LinkDefenseConfig, neighbor_groups=neighbor_groups)
    return Defense(score_links=LowestScores(int(neighbor_groups)))
