"""A link score that no single new node can raise: the lowest over leaving neighbours out. Ours."""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jgraphatk.defenses.defense import Defense
from jgraphatk.graph import Graph, GraphArrays, for_scoring
from jgraphatk.graph.pairs import Pairs
from jgraphatk.settings.defenses import LINK_DEFENSES
from jgraphatk.sparse import EdgeList
from jgraphatk.training import LinkPredictor
from jgraphatk.training.link_data import padded_pairs


def lowest_scores(
    models: Sequence[LinkPredictor], graph: Graph, pairs: Pairs, groups: int
) -> Float[np.ndarray, "models pairs"]:
    """min_k s_k(u, v), where s_k is a model's logit when the nodes with id ≡ k (mod groups) send nothing.

    A new node is silent in one pass, so whatever its features and edges, no score can end above the clean
    graph's score in that pass. The cost is `groups` forward passes, however many pairs there are.
    """
    arrays = for_scoring(graph)
    listed = padded_pairs(pairs, np.ones(len(pairs), np.float32), arrays.num_rows)
    return np.stack([_lowest(model, arrays, listed, groups) for model in models])[:, : len(pairs)]


def robust(*, neighbor_groups: int = LINK_DEFENSES["robust"].defaults["neighbor_groups"]) -> Defense:
    """Scores links with `lowest_scores`. The graph and the training are unchanged."""
    return Defense(score_links=functools.partial(lowest_scores, groups=neighbor_groups))


@jax.jit
def _lowest(model: LinkPredictor, graph: GraphArrays, pairs: EdgeList, groups: int) -> Float[Array, "slots"]:
    _, senders, weights = graph.adjacency.entries()

    def silence(group: Array, lowest: Array) -> Array:
        # A silent node still receives, so it keeps an embedding when it is an end of a pair.
        adjacency = graph.adjacency.with_values(jnp.where(senders % groups == group, 0, weights))
        return jnp.minimum(lowest, model.decode(model.encode(graph.replace(adjacency=adjacency)), pairs))

    return jax.lax.fori_loop(0, groups, silence, jnp.full(pairs.values.shape, jnp.inf))
