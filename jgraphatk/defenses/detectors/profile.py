"""What the detectors read off a graph."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jgraphatk.defenses.detectors.codes import linear_codes
from jgraphatk.graph import GraphArrays, GraphLike, for_scoring
from jgraphatk.models.straight_through import straight_through
from jgraphatk.sparse import EdgeList, Operator
from jgraphatk.sparse.norms import TINY, flat_entries, map_values, quotient, rescaled, root

_WIDE = 2**17  # Features with more columns lose their empty ones.

NodeScores = Float[Array, "n"]


class Profile:
    """Statistics of each node, which the detectors share. It is made under `jit`, which drops those not read.

    Attributes:
      graph: the graph.
      homophily: its `node_homophily`, if that is at hand.
      degrees: the sums of the edges' weights.
      counts: the numbers of non-zero features, with the gradient of those features' sizes.
      rarities: the sums of log(1 + n / n_l) over the non-zero features l, each held by n_l nodes.
      lengths: of the feature rows, in units of the largest feature.
      codes: `linear_codes` of the rows at length 1.
      rare_codes: the same after each column is weighted by its rarity.
    """

    def __init__(self, graph: GraphArrays, homophily: NodeScores | None = None) -> None:
        self.graph, self.homophily, features = graph, homophily, rescaled(_narrowed(graph.features))
        rows, _, weights = flat_entries(graph.adjacency)
        self.degrees = jax.ops.segment_sum(weights, rows, graph.num_nodes)
        held = map_values(lambda values: straight_through(values != 0, abs(values)), features)
        holders = jax.lax.stop_gradient(held).T @ jnp.ones((graph.num_nodes, 1), weights.dtype)
        scales = jnp.hstack([jnp.ones_like(holders), jnp.log1p(graph.num_nodes / holders.clip(min=1))])
        self.counts, self.rarities = (held @ scales).T
        lengths = root(map_values(jnp.square, features) @ scales**2, TINY)
        self.lengths = lengths[:, 0]
        for_both_scales = jax.vmap(linear_codes, (None, 1, 1))
        self.codes, self.rare_codes = for_both_scales(features, quotient(1, lengths), scales)


def _narrowed(matrix: Operator) -> Operator:
    if (width := matrix.shape[1]) <= _WIDE:
        return matrix
    rows, columns, values = flat_entries(matrix)
    places = jnp.zeros(width, bool).at[columns].max(values != 0).cumsum() - 1
    return EdgeList(rows, places[columns].clip(min=0), values, (matrix.shape[0], min(width, len(rows))))


def detector(formula: Callable[[Profile], NodeScores]) -> Callable[[GraphLike | Profile], NodeScores]:
    """Makes a function of a `Profile` take any graph too."""
    compiled = jax.jit(jax.default_matmul_precision("highest")(lambda graph: formula(Profile(graph))))

    @functools.wraps(formula)
    def score(graph: GraphLike | Profile) -> NodeScores:
        return formula(graph) if isinstance(graph, Profile) else compiled(for_scoring(graph))

    del score.__wrapped__  # So that help() shows this signature.
    return score
