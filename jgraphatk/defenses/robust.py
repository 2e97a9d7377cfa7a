"""A link score that no single new node can raise: the lowest over leaving neighbours out. Ours."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jgraphatk.defenses.defense import Defense
from jgraphatk.defenses.purifier import reweighted
from jgraphatk.graph import GraphArrays
from jgraphatk.settings.defenses import LINK_DEFENSES, check_settings
from jgraphatk.training import LinkPredictor


@jax.jit
def lowest_scores(
    model: LinkPredictor, graph: GraphArrays, pairs: Int[Array, "pairs 2"], groups: int
) -> Float[Array, "pairs"]:
    """min_k s_k(u, v), where s_k is a model's logit when the nodes with id ≡ k (mod groups) send nothing.

    A new node is silent in one pass, so whatever its features and edges, no score can end above the clean
    graph's score in that pass. The cost is `groups` forward passes, however many pairs there are.
    """
    senders = graph.adjacency.entries().columns

    def silence(group: Array, lowest: Array) -> Array:
        # A silent node still receives, so it keeps an embedding when it is an end of a pair.
        return jnp.minimum(lowest, model.score(reweighted(graph, senders % groups != group), pairs))

    return jax.lax.fori_loop(0, groups, silence, jnp.full(len(pairs), jnp.inf))


def robust(*, neighbor_groups: int = LINK_DEFENSES["robust"].defaults["neighbor_groups"]) -> Defense:
    """Gives each pair its lowest logit over leaving groups of nodes out, which no single new node can raise.

    Args:
      neighbor_groups: how many groups there are. Each costs a forward pass.

    Returns:
      A defence for link predictors. The graph and the training are unchanged.
    """
    check_settings(neighbor_groups=neighbor_groups)
    return Defense(score_links=jax.tree_util.Partial(lowest_scores, groups=neighbor_groups))
