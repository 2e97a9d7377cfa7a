"""Cosine purification, the first defence against which HGB was tested (its section 5.8)."""

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import PRNGKeyArray

from jgraphatk.defenses.defense import Defense
from jgraphatk.defenses.purifier import Purifier, reweighted
from jgraphatk.defenses.ranks import LAST, cutoff, edge_draws
from jgraphatk.errors import SettingError
from jgraphatk.graph import GraphArrays
from jgraphatk.graph.attaching import flip_edges
from jgraphatk.models.similarity import SMOOTHING
from jgraphatk.models.straight_through import straight_through
from jgraphatk.settings.defenses import DEFENSES, DefenseConfig
from jgraphatk.sparse import EdgeList, top_pairs
from jgraphatk.sparse.norms import flat_entries, quotient, rescaled, row_lengths
from jgraphatk.sparse.row_dots import row_dots
from jgraphatk.tracing import check_given

MAX_NODES = 250_000  # The exact search scores every pair.


class RewireByCosine(Purifier):
    """Swaps the round(rate · e) least similar edges for as many of the most similar non-edges."""

    rate: float = struct.field(pytree_node=False)

    @jax.jit
    def purify(self, key: PRNGKeyArray, graph: GraphArrays) -> GraphArrays:
        graph.require_features("the defence purify")
        if graph.sides is not None:
            raise SettingError(
                "`defense` purify would link nodes on one side of a bipartite graph; use prune"
            )
        if (n := graph.num_nodes) > MAX_NODES:
            raise SettingError(
                f"`defense` purify compares all pairs and takes at most {MAX_NODES:,} nodes, "
                f"not {n:,}; use prune"
            )
        features, (rows, columns, weights) = rescaled(graph.features), flat_entries(graph.adjacency)
        owners, _, values = flat_entries(features)
        units = features.with_values(values * quotient(1, row_lengths(features))[owners])
        # With their ends in order, an edge's two entries round alike.
        ordered = EdgeList(jnp.minimum(rows, columns), jnp.maximum(rows, columns), weights, (n, n))
        cosines = row_dots(ordered, units)
        keys = jax.lax.stop_gradient(cosines + 2).astype(jnp.float32).view(jnp.uint32)
        least, count = cutoff(graph, keys, self.rate)
        # Many edges usually share the cosine 0, so the key breaks ties among them.
        keys = jnp.where(keys == least, 1 + edge_draws(key, graph) // 2, jnp.where(keys < least, 0, LAST))
        margins = (cosines + 2 - least.view(jnp.float32)) / SMOOTHING
        kept = straight_through(keys >= cutoff(graph, keys, self.rate)[0], jax.nn.sigmoid(margins))
        most = min(round(self.rate * len(weights) / 2), n * (n - 1) // 2)
        added = top_pairs(units, most, graph.adjacency)
        return flip_edges(reweighted(graph, kept), added, jnp.float32(jnp.arange(most) < count))


def purify(*, defense_rate: float = DEFENSES["purify"].defaults["defense_rate"]) -> Defense:
    """Rewires the training graph towards similar features (HGB, section 5.8).

    Args:
      defense_rate: this share of the edges, those of the lowest cosine, make way for the non-edges of the
        highest.

    Returns:
      A defence that acts before training. The deletions have a straight-through gradient to the features.
    """
    check_given(DefenseConfig, defense_rate=defense_rate)
    return Defense(training=RewireByCosine(float(defense_rate)))
