"""Our arrays as a padded `jraph.GraphsTuple`, under `jit`, for models that know no other graph."""

from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import jraph
from jaxtyping import Array, Bool, Float

from jgraphatk.errors import SettingError
from jgraphatk.graph import GraphArrays
from jgraphatk.sparse import DenseMatrix

MAX_DENSE_FEATURES = 2**31 - 1


def as_graphs_tuple(
    graph: GraphArrays, weight_shape: tuple[int, ...] | None = None, differentiable: bool = False
) -> jraph.GraphsTuple:
    """The graph as `jraph.pad_with_graphs` would leave it, with one padding node at the end.

    Unused slots of the adjacency become self-loops of that node, so no real node sees a message from them.

    Args:
      weight_shape: the shape of one edge's weight in `edges`, () or (1,). None leaves `edges` out.
      differentiable: whether the model has a gradient to those weights. If not, asking for it raises.
    """
    n, width = graph.features.shape
    if n * width > MAX_DENSE_FEATURES:
        raise SettingError(
            f"a GraphsTuple's features are dense, and {n:,} × {width:,} values are past the limit of "
            f"{MAX_DENSE_FEATURES:,}; write the model against GraphArrays"
        )
    if isinstance(graph.features, DenseMatrix):
        nodes = jnp.pad(graph.features.array, ((0, 1), (0, 0)))
    else:
        rows, columns, values = graph.features.entries()
        nodes = jnp.zeros((n + 1, width), values.dtype).at[rows, columns].add(values)

    receivers, senders, weights = graph.adjacency.entries()
    is_edge = _is_listed(weights if differentiable else refuse_gradient(weights)) & (senders != receivers)
    count = is_edge.sum()
    slots = jnp.where(is_edge, jnp.cumsum(is_edge), count + jnp.cumsum(~is_edge)) - 1

    def edges_first(values: Array, padding: int) -> Array:
        return jnp.zeros_like(values).at[slots].set(jnp.where(is_edge, values, padding))

    edges = None if weight_shape is None else edges_first(weights, 0).reshape(-1, *weight_shape)
    n_node, n_edge = jnp.array([n, 1]), jnp.stack([count, len(slots) - count])
    receivers, senders = edges_first(receivers, n), edges_first(senders, n)
    return jraph.GraphsTuple(nodes, edges, receivers, senders, None, n_node, n_edge)


@jax.custom_jvp
def _is_listed(weights: Float[Array, "slots"]) -> Bool[Array, "slots"]:
    """An edge of weight 0 is left out, unless the weights are being differentiated: it has a gradient too."""
    return weights > 0


_is_listed.defjvp(lambda primals, _: jax.jvp(lambda w: jnp.ones_like(w, bool), primals, primals))


@jax.custom_jvp
def refuse_gradient(values: Array) -> Array:
    """The identity, which raises `SettingError` if it is differentiated."""
    return values


@refuse_gradient.defjvp
def _refuse(primals: Any, tangents: Any) -> NoReturn:
    # A gradient of zero would make a white-box attack fail in silence, and the model look robust.
    raise SettingError(
        "this model does not use the weights in a GraphsTuple's `edges`, so it has no gradient to its edges; "
        "multiply its messages by those weights, or attack it by transfer (leave out `access`) and do not "
        "train it adversarially"
    )
