"""Defences that delete the edges between unlike nodes, before training and at inference."""

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Int, PRNGKeyArray

from jgraphatk.defenses.clean_part import is_binary, once
from jgraphatk.defenses.defense import Defense
from jgraphatk.defenses.purifier import Purifier, reweighted
from jgraphatk.graph import GraphArrays
from jgraphatk.models.similarity import passes
from jgraphatk.settings.defenses import DEFENSES, DefenseConfig
from jgraphatk.sparse import BlockMatrix, Operator
from jgraphatk.sparse.blocks import leaves
from jgraphatk.sparse.norms import quotient, rescaled, row_lengths
from jgraphatk.sparse.row_dots import row_dots
from jgraphatk.tracing import check_given
from jgraphatk.training.nodes import NodeData

_ROUNDING = 1e-6  # Binary rows often meet a threshold exactly, and rounding must not decide those edges.


class DropUnlike(Purifier):
    """Deletes the edges whose ends' similarity is below the threshold; see `prune` and `jaccard`."""

    threshold: float
    by_jaccard: bool = struct.field(pytree_node=False, default=False)

    cure = "lower `similarity_threshold`, or give `features` that linked nodes share"

    def purify(self, key: PRNGKeyArray, graph: GraphArrays) -> GraphArrays:
        graph.require_features("the defence " + ("jaccard" if self.by_jaccard else "prune"))
        edges, rows = (next(leaves(matrix))[0] for matrix in (graph.adjacency, graph.features))
        kept = once(edges, lambda: self._kept(edges, rows), rows, self.threshold, self.by_jaccard)
        return self._prune(graph, kept)

    @jax.jit
    def _prune(self, graph: GraphArrays, kept: Array) -> GraphArrays:
        """Adds the verdicts on an attack's edges to those on the clean ones."""
        _, *added = leaves(graph.adjacency)
        if added:
            blocks, corners = zip(*((part, (u.start, v.start)) for part, u, v in added), strict=True)
            kept = jnp.append(kept, self._kept(BlockMatrix(blocks, corners), graph.features))
        return reweighted(graph, kept)

    @jax.jit
    def _kept(self, edges: Operator, features: Operator) -> Array:
        units, (rows, columns, _) = rescaled(features), edges.entries()
        dots, lengths = row_dots(edges, units), row_lengths(units)
        similarities = quotient(dots, lengths[rows] * lengths[columns])
        if self.by_jaccard:
            jaccards = quotient(dots, lengths[rows] ** 2 + lengths[columns] ** 2 - dots)
            similarities = jnp.where(is_binary(next(leaves(features))[0]), jaccards, similarities)
        return passes(similarities, self.threshold, smooth=True)


def jaccard(*, similarity_threshold: float = DEFENSES["jaccard"].defaults["similarity_threshold"]) -> Defense:
    """Deletes edges whose ends share almost no features (Wu et al., IJCAI 2019).

    Args:
      similarity_threshold: edges with a lower |x_u ∩ x_v| / |x_u ∪ x_v| are deleted. Continuous features are
        compared by their cosine.

    Returns:
      A defence that acts before training and at inference, with a straight-through gradient to the features.
    """
    check_given(DefenseConfig, similarity_threshold=similarity_threshold)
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
    check_given(DefenseConfig, similarity_threshold=similarity_threshold)
    purifier = DropUnlike(similarity_threshold + _ROUNDING)
    return Defense(training=purifier, inference=purifier)


def prune_ld(*, similarity_threshold: float = DEFENSES["prune"].defaults["similarity_threshold"]) -> Defense:
    """Prune+LD: `prune`, which also drops the labels of a deleted edge's ends (Dai et al., WWW 2023).

    Args:
      similarity_threshold: edges with at most this cosine are deleted.

    Returns:
      A defence for node classifiers. In a chain, an edge that another purifier deletes counts too.
    """
    return prune(similarity_threshold=similarity_threshold).replace(trust=jax.tree_util.Partial(_untouched))


@jax.jit
def _untouched(key: PRNGKeyArray, graph: GraphArrays, data: NodeData, classes: int) -> Int[Array, "train"]:
    lost = graph.adjacency.row_sums() - data.graph.adjacency.row_sums()
    return jnp.int32(lost[data.train.nodes] < 0.5)
