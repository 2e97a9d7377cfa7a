"""The detector that asks a model: a fake node is one that moves its neighbours' predictions."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jgraphatk.defenses.detectors.profile import NodeScores
from jgraphatk.defenses.purifier import reweighted
from jgraphatk.graph import GraphArrays, GraphLike, for_scoring
from jgraphatk.sparse.norms import flat_entries

_GROUPS, _ROUNDS = 32, 3
_PRIOR_EDGES = 2  # Of no effect. They keep a leaf that sways its one neighbour from standing out.


def influence(graph: GraphLike, model: Callable[[GraphArrays], Array]) -> NodeScores:
    """Σ_v max(0, p_v(c | no u) − p_v(c)) / (degree + 2) over u's neighbours v, whose class without u is c.

    Nodes are cut off in 32 random groups, and an edge gets the median of three such rounds. So it takes 97
    passes of the model, however large the graph. It has no gradient.
    """
    return _influence(for_scoring(graph), model)


@jax.jit
def _influence(graph: GraphArrays, model: Callable[[GraphArrays], Array]) -> NodeScores:
    graph, model = jax.lax.stop_gradient((graph, model))
    (movers, moved, weights), whole = flat_entries(graph.adjacency), jax.nn.softmax(model(graph))

    def in_one_round(groups: Array) -> Array:
        ends = groups[movers], groups[moved]

        def cut_off(group: Array, drops: Array) -> Array:
            without = jax.nn.softmax(model(reweighted(graph, (ends[0] != group) & (ends[1] != group))))
            drop = jnp.take_along_axis(without - whole, without.argmax(1)[:, None], 1)[:, 0]
            return jnp.where(ends[0] == group, drop[moved], drops)

        return jax.lax.fori_loop(0, _GROUPS, cut_off, jnp.zeros_like(weights))

    drops = jax.lax.map(
        in_one_round, jax.random.randint(jax.random.key(0), (_ROUNDS, graph.num_nodes), 0, _GROUPS)
    )
    medians = (drops.sum(0) - drops.min(0) - drops.max(0)).clip(0)
    return graph.adjacency.with_values(weights * medians).row_sums() / (
        graph.adjacency.row_sums() + _PRIOR_EDGES
    )
