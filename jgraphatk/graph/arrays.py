"""The graph as a model sees it: two operators on the device."""

from __future__ import annotations

from typing import TypeAlias

import jax
import jax.numpy as jnp
import jraph
import numpy as np
import scipy.sparse as sp
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from jgraphatk import sparse
from jgraphatk.graph.graph import Graph
from jgraphatk.sparse import BlockMatrix, DenseMatrix, EdgeList, Operator, SparseMatrix

_SPARE_ROWS = 64  # Room for a small attack, so that clean and attacked graphs share a compilation.


class GraphArrays(struct.PyTreeNode):
    """A pytree that models take.

    Attributes:
      features: X; `features @ weights` is the first linear map.
      adjacency: A, symmetric and weighted. Its diagonal is stored, as zeros.
      is_node: False for padding rows, which have no features and no edges.
    """

    features: Operator
    adjacency: Operator
    is_node: Bool[Array, "n"]

    @property
    def num_rows(self) -> int:
        """The nodes and the padding."""
        return self.adjacency.shape[0]

    def mean_over_nodes(self, values: Float[Array, "n"]) -> Float[Array, ""]:
        """The mean of one value per row, leaving padding out."""
        return jnp.mean(values, where=self.is_node)


GraphLike: TypeAlias = Graph | GraphArrays | jraph.GraphsTuple


def to_arrays(
    graph: GraphLike, *, padded: bool = False, devices: int = 1, trainable: bool = True
) -> GraphArrays:
    """Moves a graph to the device. A `GraphsTuple` is wrapped as it is, which also works under `jit`.

    Args:
      graph: a `GraphsTuple` must list each edge in both directions and hold its features in `nodes`.
      padded: add empty rows after the last node, so that similar graphs get equal shapes.
      devices: split the operators by rows over this many devices.
      trainable: store the transposes too. Only the speed of gradients depends on it.
    """
    if isinstance(graph, GraphArrays):
        return graph
    if isinstance(graph, jraph.GraphsTuple):
        return _wrap_graphs_tuple(graph)
    size = graph.num_nodes
    if padded:
        size = graph.num_original_nodes + max(_SPARE_ROWS, graph.num_fake_nodes)
        size += -size % devices
    looped = _with_rows(graph.adjacency, (size, size)) + sp.eye_array(size, dtype=np.float32, format="csr")
    looped.setdiag(0)
    return GraphArrays(
        features=sparse.from_scipy(
            _with_rows(graph.features, (size, graph.num_features)), devices, transpose=trainable
        ),
        adjacency=SparseMatrix.from_scipy(looped, devices, transpose=trainable),
        is_node=jax.device_put(np.arange(size) < graph.num_nodes),
    )


def for_scoring(graph: GraphLike) -> GraphArrays:
    """A graph on the device for forward passes: padded, and without the transposes that gradients use."""
    return to_arrays(graph, padded=True, trainable=False)


def attach_edges(
    graph: GraphArrays,
    features: Float[Array, "m d"],
    edges: Int[Array, "e 2"],
    weights: Float[Array, "e"],
) -> GraphArrays:
    """Appends m nodes and weighted undirected edges, under `jit` and differentiably.

    The new nodes have the ids from `graph.num_rows` up. An edge of weight 0 is absent but has a gradient.
    """
    size = graph.num_rows + features.shape[0]
    one_way = _loopless(edges[:, 0], edges[:, 1], weights, size)
    return _grown(graph, features, (one_way, one_way.T), ((0, 0), (0, 0)))


def attach_mask(graph: GraphArrays, features: Float[Array, "m d"], mask: Float[Array, "m n"]) -> GraphArrays:
    """Appends m nodes, joining new node i to node j with the weight mask[i, j]."""
    block, n = DenseMatrix(mask), graph.num_rows
    return _grown(graph, features, (block, block.T), ((n, 0), (0, n)))


def _grown(
    graph: GraphArrays, features: Array, blocks: tuple[Operator, ...], corners: tuple[tuple[int, int], ...]
) -> GraphArrays:
    n, m = graph.num_rows, features.shape[0]
    return GraphArrays(
        features=BlockMatrix((graph.features, DenseMatrix(features)), ((0, 0), (n, 0))),
        adjacency=BlockMatrix((graph.adjacency, _zero_diagonal(m), *blocks), ((0, 0), (n, n), *corners)),
        is_node=jnp.pad(graph.is_node, (0, m), constant_values=True),
    )


def _wrap_graphs_tuple(graph: jraph.GraphsTuple) -> GraphArrays:
    nodes, senders, receivers = map(jnp.asarray, (graph.nodes, graph.senders, graph.receivers))
    n = nodes.shape[0]
    edges = _loopless(receivers, senders, jnp.ones(senders.shape), n)
    adjacency = BlockMatrix((edges, _zero_diagonal(n)), ((0, 0), (0, 0)))
    return GraphArrays(DenseMatrix(nodes.astype(jnp.float32)), adjacency, jnp.ones(n, bool))


def _zero_diagonal(size: int) -> EdgeList:
    return EdgeList(jnp.arange(size), jnp.arange(size), jnp.zeros(size), (size, size))


def _loopless(rows: Array, columns: Array, weights: Array, size: int) -> EdgeList:
    # A self-loop moves off the diagonal with weight 0; there, `with_diagonal` would count it again.
    loop = rows == columns
    columns = jnp.where(loop, (columns + 1) % size, columns)
    return EdgeList(rows, columns, jnp.where(loop, 0.0, weights), (size, size))


def _with_rows(matrix: sp.csr_array, shape: tuple[int, int]) -> sp.csr_array:
    offsets = np.pad(matrix.indptr, (0, shape[0] - matrix.shape[0]), mode="edge")
    return sp.csr_array((matrix.data, matrix.indices, offsets), shape)
