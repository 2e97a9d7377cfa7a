"""Changes to a graph on the device. Each is a block around the clean matrices, which stay as they are."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jgraphatk.errors import InputError
from jgraphatk.graph.arrays import GraphArrays, GraphLike, all_sides, to_arrays
from jgraphatk.graph.graph import UNLABELLED
from jgraphatk.graph.making import checked_edges
from jgraphatk.sparse import BlockMatrix, DenseMatrix, EdgeList, Operator
from jgraphatk.sparse.building import clean_and_added, values_at
from jgraphatk.tracing import is_traced


def attach_edges(
    graph: GraphLike,
    features: Float[Array, "m d"] | Operator,
    edges: Int[Array, "e 2"],
    weights: Float[Array, "e"],
) -> GraphArrays:
    """Appends m nodes and weighted undirected edges, under `jit` and differentiably.

    Args:
      graph: a graph of n nodes.
      features: a row for each new node. The new nodes have the ids from n up.
      edges: each new edge once.
      weights: an edge of weight 0 is absent, but has a gradient.

    Returns:
      The graph of n + m nodes.
    """
    graph = to_arrays(graph)
    size = graph.num_nodes + features.shape[0]
    if jnp.shape(edges) != (len(weights), 2):
        raise InputError(
            f"{len(weights)} weights need edges of shape ({len(weights)}, 2), not {jnp.shape(edges)}"
        )
    if not is_traced():
        checked_edges(np.asarray(edges)[np.asarray(weights) != 0], size)
    one_way = _loopless(edges, weights, size)
    return _grown(graph, features, (one_way, one_way.T), ((0, 0), (0, 0)))


def attach_mask(graph: GraphLike, features: Float[Array, "m d"], mask: Float[Array, "m n"]) -> GraphArrays:
    """Appends m nodes with a weight to every old node, under `jit` and differentiably.

    Args:
      graph: a graph of n nodes.
      features: a row for each new node.
      mask: mask[i, j] is the weight between new node i and old node j.

    Returns:
      The graph of n + m nodes.
    """
    graph, block = to_arrays(graph), DenseMatrix(mask)
    if mask.shape != (len(features), graph.num_nodes):
        raise InputError(f"the mask must have the shape {(len(features), graph.num_nodes)}, not {mask.shape}")
    return _grown(graph, features, (block, block.T), ((graph.num_nodes, 0), (0, graph.num_nodes)))


@jax.jit
def _hidden(graph: GraphArrays, nodes: Array) -> GraphArrays:
    stays = graph.is_node.at[nodes].set(False)
    (rows, columns, weights), features = graph.adjacency.entries(), graph.features.entries()
    return graph.replace(
        features=graph.features.with_values(features.values * stays[features.rows]),
        adjacency=graph.adjacency.with_values(weights * (stays[rows] & stays[columns])),
        is_node=stays,
        labels=None if graph.labels is None else jnp.where(stays, graph.labels, UNLABELLED),
    )


def hide_nodes(graph: GraphLike, nodes: Int[Array | np.ndarray, "hidden"]) -> GraphArrays:
    """Takes some nodes out of a graph, as inductive training needs. All rows keep their numbers.

    Args:
      graph: the whole graph.
      nodes: the row numbers of those to hide.

    Returns:
      The graph in which they have no edge, feature or label, and `is_node` is false for them.

    Examples:
      >>> from jgraphatk.graph import make_graph
      >>> hide_nodes(make_graph([(0, 1), (1, 2)]), np.array([2])).adjacency.row_sums().tolist()
      [1.0, 1.0, 0.0]
    """
    return _hidden(to_arrays(graph), nodes)


def delete_edges(graph: GraphArrays, pairs: Int[Array, "f 2"], weights: Float[Array, "f"]) -> GraphArrays:
    """Scales each listed edge of the clean matrix by 1 − its weight. Other pairs are passed over."""
    values, _ = _after_deleting(graph.adjacency, pairs, weights)
    return graph.replace(adjacency=graph.adjacency.with_values(values))


def flip_edges(graph: GraphArrays, pairs: Int[Array, "f 2"], weights: Float[Array, "f"]) -> GraphArrays:
    """Deletes the listed edges of the clean matrix and adds the other pairs, each by its weight.

    A deleted edge fades in its own slot. A second, negative entry would break models that read the entries.
    """
    values, was_edge = _after_deleting(graph.adjacency, pairs, weights)
    added = _loopless(pairs, jnp.where(was_edge, 0, weights), graph.num_nodes)
    blocks = graph.adjacency.with_values(values), added, added.T
    return graph.replace(adjacency=BlockMatrix(blocks, ((0, 0),) * 3))


def has_edges(graph: GraphArrays, pairs: Int[Array, "f 2"]) -> Bool[Array, "f"]:
    """Whether each pair is an edge of the clean matrix."""
    return values_at(clean_and_added(graph.adjacency)[0], *pairs.T) > 0


@jax.jit
def _after_deleting(adjacency: Operator, pairs: Array, weights: Array) -> tuple[Array, Bool[Array, "f"]]:
    clean, _ = clean_and_added(adjacency)
    slots, found = clean.pattern.find(pairs.T.ravel(), pairs.T[::-1].ravel())
    values = adjacency.entries().values
    found &= values[slots] > 0
    deleted = jnp.zeros_like(values).at[slots].add(jnp.where(found, jnp.tile(weights, 2), 0))
    return values * (1 - deleted), found[: len(pairs)]


def _grown(
    graph: GraphArrays,
    features: Array | Operator,
    blocks: tuple[Operator, ...],
    corners: tuple[tuple[int, int], ...],
) -> GraphArrays:
    n, m = graph.num_nodes, features.shape[0]
    if features.shape != (m, graph.num_features):
        raise InputError(f"new nodes need {graph.num_features} features each, not the shape {features.shape}")
    rows = features if isinstance(features, Operator) else DenseMatrix(features)
    diagonal, is_node, labels = _room(graph.is_node, graph.labels, m)
    adjacency = BlockMatrix((graph.adjacency, diagonal, *blocks), ((0, 0), (n, n), *corners))
    return graph.replace(
        features=BlockMatrix((graph.features, rows), ((0, 0), (n, 0))),
        adjacency=adjacency,
        is_node=is_node,
        labels=labels,
        sides=None if graph.sides is None else all_sides(adjacency, graph.sides),
    )


@functools.partial(jax.jit, static_argnames="count")
def _room(is_node: Array, labels: Array | None, count: int) -> tuple[EdgeList, Array, Array | None]:
    """For that many more nodes: their stored diagonal, and the arrays that have an item per node."""
    nodes = jnp.arange(count, dtype=jnp.int32)
    return (
        EdgeList(nodes, nodes, jnp.zeros(count, jnp.float32), (count, count)),
        jnp.pad(is_node, (0, count), constant_values=True),
        None if labels is None else jnp.pad(labels, (0, count), constant_values=UNLABELLED),
    )


@functools.partial(jax.jit, static_argnames="size")
def _loopless(edges: Array, weights: Array, size: int) -> EdgeList:
    # A self-loop moves off the diagonal with weight 0; there, `with_diagonal` would count it again.
    rows, columns = edges.astype(jnp.int32).clip(0, size - 1).T  # An unused row may hold any numbers.
    loop = rows == columns
    columns = jnp.where(loop, (columns + 1) % size, columns)
    return EdgeList(rows, columns, jnp.where(loop, 0, weights).astype(jnp.float32), (size, size))
