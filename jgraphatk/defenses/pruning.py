"""Defences that delete the edges between unlike nodes, before training and at inference."""

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import PRNGKeyArray

from jgraphatk.defenses.defense import Defense
from jgraphatk.defenses.purifier import Purifier, reweighted
from jgraphatk.defenses.similarity import is_binary, quotient, rescaled, row_lengths
from jgraphatk.graph import GraphArrays
from jgraphatk.models.similarity import feature_cosines, passes
from jgraphatk.settings.defenses import DEFENSES, check_settings

_ROUNDING = 1e-6  # Binary rows often meet a threshold exactly, and rounding must not decide those edges.


class DropUnlike(Purifier):
    """Deletes the edges whose ends' similarity is below the threshold; see `prune` and `jaccard`."""

    threshold: float
    by_jaccard: bool = struct.field(pytree_node=False, default=False)

    cure = "lower `similarity_threshold`, or give `features` that linked nodes share"

    @jax.jit
    def purify(self, key: PRNGKeyArray, graph: GraphArrays) -> GraphArrays:
        graph.require_features("the defence " + ("jaccard" if self.by_jaccard else "prune"))
        similarities = feature_cosines(graph.replace(features=rescaled(graph.features)))
        if self.by_jaccard:
            first, second = (row_lengths(graph.features)[ends] for ends in graph.adjacency.entries()[:2])
            shared = similarities * first * second
            jaccards = quotient(shared, first**2 + second**2 - shared)
            similarities = jnp.where(is_binary(graph.features), jaccards, similarities)
        return reweighted(graph, passes(similarities, self.threshold, smooth=True))


def jaccard(*, similarity_threshold: float = DEFENSES["jaccard"].defaults["similarity_threshold"]) -> Defense:
    """Deletes edges whose ends share almost no features (Wu et al., IJCAI 2019).

    Args:
      similarity_threshold: edges with a lower |x_u ∩ x_v| / |x_u ∪ x_v| are deleted. Continuous features are
        compared by their cosine.

    Returns:
      A defence that acts before training and at inference, with a straight-through gradient to the features.
    """
    check_settings(similarity_threshold=similarity_threshold)
    purifier = DropUnlike(similarity_threshold - _ROUNDING, by_jaccard=True)
    return Defense(training=purifier, inference=purifier)


def prune(*, similarity_threshold: float = DEFENSES["prune"].defaults["similarity_threshold"]) -> Defense:
    """Deletes edges whose ends' features have a low cosine (Dai et al., WWW 2023).

    Args:
      similarity_threshold: edges with at most this cosine are deleted.

    Returns:
      A defence that acts before training and at inference, with a straight-through gradient to the features.

    Examples:
      >>> from jgraphatk.graph import make_graph
      >>> path = make_graph([(0, 1), (1, 2)], [[1, 0], [1, 0], [0, 1]])
      >>> prune().inference(jax.random.key(0), path).adjacency.row_sums().tolist()
      [1.0, 1.0, 0.0]
    """
    check_settings(similarity_threshold=similarity_threshold)
    purifier = DropUnlike(similarity_threshold + _ROUNDING)
    return Defense(training=purifier, inference=purifier)
