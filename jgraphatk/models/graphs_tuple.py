"""Our arrays as a padded `jraph.GraphsTuple`, under `jit`, for models that know no other graph."""

from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import jraph
from jaxtyping import Array, Int

from jgraphatk.errors import SettingError
from jgraphatk.graph import GraphArrays
from jgraphatk.sparse import DenseMatrix, Operator

MAX_DENSE_FEATURES = 2**31 - 1


def as_graphs_tuple(graph: GraphArrays) -> tuple[jraph.GraphsTuple, Int[Array, "n"]]:
    """The graph as `jraph.pad_with_graphs` would leave it, and the place of each row among its nodes.

    The nodes come first and the padding rows after them, with one more at the end. Unused slots of the
    adjacency become self-loops of the first padding node, so no real node sees a message from them.
    """
    rows, width = graph.features.shape
    if rows * width > MAX_DENSE_FEATURES:
        raise SettingError(
            f"a GraphsTuple's features are dense, and {rows:,} × {width:,} values are past the limit of "
            f"{MAX_DENSE_FEATURES:,}; write the model against GraphArrays"
        )
    place, num_nodes = _kept_first(graph.is_node)
    receivers, senders, weights = graph.adjacency.entries()
    present = _without_gradient(weights) > 0
    slot, num_edges = _kept_first(present)

    def ends(nodes: Array) -> Array:
        return jnp.zeros_like(nodes).at[slot].set(jnp.where(present, place[nodes], num_nodes))

    padded = jraph.GraphsTuple(
        nodes=_dense_rows(graph.features, place, rows + 1),
        edges=None,
        senders=ends(senders),
        receivers=ends(receivers),
        globals=None,
        n_node=jnp.stack([num_nodes, rows + 1 - num_nodes]),
        n_edge=jnp.stack([num_edges, len(present) - num_edges]),
    )
    return padded, place


def _kept_first(kept: Array) -> tuple[Array, Array]:
    """Each item's position if the kept ones are moved to the front, and their number."""
    count = kept.sum()
    return jnp.where(kept, jnp.cumsum(kept), count + jnp.cumsum(~kept)) - 1, count


def _dense_rows(features: Operator, place: Array, size: int) -> Array:
    zeros = jnp.zeros((size, features.shape[1]))
    if isinstance(features, DenseMatrix):
        return zeros.at[place].set(features.array)
    rows, columns, values = features.entries()
    return zeros.at[place[rows], columns].add(values)


@jax.custom_jvp
def _without_gradient(weights: Array) -> Array:
    return weights


@_without_gradient.defjvp
def _refuse_gradient(primals: Any, tangents: Any) -> NoReturn:
    # A gradient of zero would make a white-box attack fail in silence, and the model look robust.
    raise SettingError(
        "a model that takes a jraph.GraphsTuple has no gradient to its edges; attack it by transfer "
        "(leave out --access), or write it against GraphArrays"
    )
