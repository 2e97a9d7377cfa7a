"""The graph as a model sees it: two operators on the device."""

from __future__ import annotations

import weakref
import zlib
from collections.abc import Callable, Hashable
from typing import Any, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import jraph
import numpy as np
import scipy.sparse as sp
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from jgraphatk import sparse
from jgraphatk.errors import InputError, SettingError
from jgraphatk.graph.graph import UNLABELLED, Graph
from jgraphatk.graph.making import checked_edges
from jgraphatk.sparse import DenseMatrix, Entries, Operator, SparseMatrix
from jgraphatk.sparse.building import from_sorted, select, with_transpose
from jgraphatk.tracing import is_traced

Value = TypeVar("Value")

_LAID_OUT: dict[int, tuple[Hashable, dict[Hashable, Any]]] = {}


class GraphArrays(struct.PyTreeNode):
    """A graph on the device: the pytree that models, attacks, defences and detectors take.

    Attributes:
      features: X; `features @ weights` is the first linear map.
      adjacency: A, symmetric and weighted. Its diagonal is stored, as zeros.
      is_node: False for rows that no mean over nodes should count.
      labels: a class per node, or −1. Models and attackers are given the graph without them.
      sides: for a bipartite graph, each node's side.
      has_features: False where random codes stand in for features.
      own_splits: a `Graph`'s `node_parts` and `held_out_edges`. They go wherever the labels go.
    """

    features: Operator
    adjacency: Operator
    is_node: Bool[Array, "n"]
    labels: Int[Array, "n"] | None = None
    sides: Bool[Array, "n"] | None = None
    has_features: bool = struct.field(pytree_node=False, default=True)
    own_splits: tuple[Any, Any] = (None, None)

    @property
    def num_nodes(self) -> int:
        """n, fake nodes included."""
        return self.adjacency.shape[0]

    num_rows = num_nodes

    @property
    def num_features(self) -> int:
        """d."""
        return self.features.shape[1]

    def mean_over_nodes(self, values: Float[Array, "n"]) -> Float[Array, ""]:
        """The mean of one value per row, over the rows that are nodes."""
        return jnp.mean(values, where=self.is_node)

    def unlabelled(self) -> GraphArrays:
        """The graph without its labels and its user's splits."""
        return self.replace(labels=None, own_splits=(None, None))

    def fixed(self) -> GraphArrays:
        """The same graph for a training loop, with the work that all epochs share done once."""

        def is_csr(part: Any) -> bool:
            return isinstance(part, SparseMatrix)

        features = jax.tree.map(
            lambda part: with_transpose(part) if is_csr(part) else part, self.features, is_leaf=is_csr
        )
        return self.replace(features=features, adjacency=self.adjacency.fixed())

    def require_features(self, method: str) -> None:
        """Raises `SettingError` if the graph has no features for the named method to compare."""
        if not self.has_features:
            raise SettingError(
                f"{method} judges by the nodes' features, and this graph has none; give `features`"
            )


GraphLike: TypeAlias = Graph | GraphArrays | jraph.GraphsTuple


def to_arrays(graph: GraphLike, *, devices: int = 1) -> GraphArrays:
    """Moves a graph to the device. It works under `jit`, and lays a `Graph` out only once.

    Args:
      graph: a `GraphsTuple` holds its features in `nodes`. Its edges become undirected and lose their
        repeats and self-loops. If `edges` holds one number per edge, that is the edge's weight.
      devices: split a `Graph`'s operators by rows over this many devices.

    Returns:
      The graph as models see it; `GraphArrays` are returned as they are.

    Examples:
      >>> from jgraphatk.graph import make_graph
      >>> to_arrays(make_graph([(0, 1), (1, 2)])).adjacency.row_sums().tolist()
      [1.0, 2.0, 1.0]
    """
    if isinstance(graph, GraphArrays):
        return graph
    if isinstance(graph, jraph.GraphsTuple):
        return _from_graphs_tuple(graph)
    if not isinstance(graph, Graph):
        raise InputError(
            f"a {type(graph).__name__} is no graph; convert it with one of graph's from_ functions"
        )
    return _once(graph, devices, lambda: _lay_out(graph, devices))


def for_scoring(graph: GraphLike) -> GraphArrays:
    """A graph on the device for forward passes.

    Args:
      graph: any graph; see `to_arrays`.

    Returns:
      Its `GraphArrays` without labels or sides, so that all graphs of one size share a compilation.
    """
    return to_arrays(graph).unlabelled().replace(sides=None)


def to_host(graph: GraphArrays, like: Graph | None = None) -> Graph:
    """The `Graph` of the edges that weigh over ½. Ids and notes are those of `like`, if given."""

    def as_scipy(matrix: Operator) -> sp.csr_array:
        rows, columns, values = jax.device_get(matrix.entries())
        result = sp.csr_array((values, (rows, columns)), matrix.shape, np.float32)
        result.eliminate_zeros()
        return result

    edges = np.stack(sp.triu(as_scipy(graph.adjacency) > 0.5, 1, "csr").nonzero(), 1).astype(np.int32)
    unlabelled = np.full(graph.num_nodes, UNLABELLED, np.int32)
    labels = unlabelled if graph.labels is None else np.asarray(graph.labels)
    if like is None:
        return Graph(edges, as_scipy(graph.features), labels, sides=jax.device_get(graph.sides))
    labels = np.where(graph.is_node, np.concatenate([like.labels, labels[like.num_nodes :]]), unlabelled)
    # `like` may be the whole graph, whose held-out edges must not reach whoever is shown a training graph.
    like = like.replace(num_fake_nodes=graph.num_nodes - like.num_original_nodes, held_out_edges=None)
    return like.replace(edges=edges, features=as_scipy(graph.features), labels=labels)


@jax.jit
def all_sides(adjacency: Operator, sides: Bool[Array, "known"]) -> Bool[Array, "n"]:
    """The sides of the first nodes, and for each later node the side opposite to its neighbours."""
    signs = jnp.pad(jnp.where(sides, 1.0, -1.0), (0, adjacency.shape[0] - len(sides)))
    return jnp.concatenate([sides, (adjacency @ signs)[len(sides) :] < 0])


def _once(owner: Any, devices: int, work: Callable[[], Value], version: Hashable = None) -> Value:
    """work(), kept while its owner lives and keeps its `version`; not on the owner, which must pickle."""
    if id(owner) not in _LAID_OUT:
        weakref.finalize(owner, _LAID_OUT.pop, id(owner), None)
    known, kept = _LAID_OUT.get(id(owner), (version, {}))
    _LAID_OUT[id(owner)] = version, (kept := kept if known == version else {})
    place = devices, jax.config.values["jax_default_device"]
    if place not in kept:
        with jax.core.eval_context():  # A caller's trace must not reach what outlives it.
            kept[place] = work()
    return kept[place]


def _lay_out(graph: Graph, devices: int) -> GraphArrays:
    looped = graph.adjacency + sp.eye_array(graph.num_nodes, dtype=np.float32, format="csr")
    looped.setdiag(0)
    adjacency = SparseMatrix.from_scipy(looped, devices)
    # The graphs of all splits share one matrix of features, which its owner may have changed in between.
    rows = graph.features
    content = [zlib.crc32(part.ravel().data) for part in (rows.data, rows.indices, rows.indptr)]
    features = _once(rows, devices, lambda: sparse.from_scipy(rows, devices), (rows.shape, *content))
    is_node, labels = jax.device_put((np.ones(graph.num_nodes, bool), graph.labels))
    sides = None if graph.sides is None else all_sides(adjacency, graph.sides)
    own_splits = jax.device_put((graph.node_parts, graph.held_out_edges))
    return GraphArrays(features, adjacency, is_node, labels, sides, graph.has_features, own_splits)


def _from_graphs_tuple(graph: jraph.GraphsTuple) -> GraphArrays:
    if np.ndim(graph.nodes) != 2:
        raise InputError("a GraphsTuple's nodes must be one matrix of features; without any, use from_jraph")
    weights, count = graph.edges, len(graph.senders)
    if weights is not None and getattr(weights, "shape", ()) not in ((count,), (count, 1)):
        raise InputError(
            "a GraphsTuple's edges must be one weight per edge; drop others with _replace(edges=None)"
        )
    if not is_traced():
        checked_edges(np.stack([graph.senders, graph.receivers], 1), len(graph.nodes))
        if weights is not None and not np.min(weights, initial=0) >= 0 < np.max(weights, initial=0) < np.inf:
            raise InputError(
                "edge weights must be finite, not negative and not all 0; drop them with _replace(edges=None)"
            )
    return _undirected(graph.nodes, graph.senders, graph.receivers, weights)


@jax.jit
def _undirected(nodes: Array, senders: Array, receivers: Array, weights: Array | None) -> GraphArrays:
    n, loops = len(nodes), jnp.arange(len(nodes))
    weights = jnp.where(senders == receivers, 0.0, 1.0 if weights is None else weights.ravel())
    rows = jnp.concatenate([senders, receivers, loops], dtype=jnp.int32)
    columns = jnp.concatenate([receivers, senders, loops], dtype=jnp.int32)
    values = jnp.concatenate([weights, weights, jnp.zeros(n)], dtype=jnp.float32)
    rows, columns, values = jax.lax.sort((rows, columns, values), num_keys=3)
    # Of an edge's copies, the last is the heaviest.
    is_last = jnp.append((rows[1:] != rows[:-1]) | (columns[1:] != columns[:-1]), True)
    adjacency = select(from_sorted(Entries(rows, columns, values), (n, n)), is_last, len(rows))
    return GraphArrays(DenseMatrix(nodes.astype(jnp.float32)), with_transpose(adjacency), jnp.ones(n, bool))
