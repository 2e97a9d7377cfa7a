"""What every attack returns, and the one function that applies it."""

from __future__ import annotations

from typing import overload

import jax
import jax.numpy as jnp
import jraph
import numpy as np
import scipy.sparse as sp
from flax import struct
from jaxtyping import Array, Float, Int

from jgraphatk.errors import InputError
from jgraphatk.graph.arrays import GraphArrays, GraphLike, to_arrays
from jgraphatk.graph.attaching import attach_edges, flip_edges
from jgraphatk.graph.graph import UNLABELLED, Graph
from jgraphatk.graph.making import checked_edges
from jgraphatk.graph.pairs import NO_PAIRS, Pairs, is_among, unique_pairs
from jgraphatk.sparse import Entries, Operator, SparseMatrix, capacity
from jgraphatk.sparse.building import from_sorted, room_for
from jgraphatk.tracing import is_traced

_DENSE_FROM = 0.25  # Above this share of non-zeros, new rows are multiplied as a dense block.


class Injection(struct.PyTreeNode):
    """A perturbation of a graph: new nodes and their edges, flipped edges, and planted labels.

    It is a pytree. Weights between 0 and 1 make it a relaxed one, which has gradients and can be `rounded`.

    Attributes:
      features: a row per new node: a dense array, a SciPy CSR matrix or a `SparseMatrix`. On a graph of n
        nodes the new ones have the ids n, n + 1, ...
      edges: each undirected edge once, with at least one new end.
      weights: 1 for an edge and 0 for an unused row of `edges`, so that shapes can stay fixed.
        None means that every row is an edge.
      labels: classes with which the new nodes join the training set when a classifier is poisoned.
      flipped_pairs: non-edges that a backdoor labels as links. They carry no messages.
      flipped_edges: distinct pairs of real nodes that lose their edge, or gain one.
      flip_weights: for `flipped_edges` what `weights` is for `edges`.
      losses: the trace of an iterative attack's objective.

    Examples:
      >>> fake = Injection(np.ones((1, 4)), edges=np.array([(0, 3), (2, 3)]), weights=np.array([1, 0]))
      >>> fake.num_nodes, fake.used_edges().tolist()
      (1, [[0, 3]])
    """

    features: Float[Array | np.ndarray, "m d"] | sp.csr_array | SparseMatrix
    edges: Int[Array | np.ndarray, "e 2"]
    weights: Float[Array | np.ndarray, "e"] | None = None
    labels: Int[Array | np.ndarray, "m"] | None = None
    flipped_pairs: Int[Array | np.ndarray, "p 2"] | None = None
    flipped_edges: Int[Array | np.ndarray, "f 2"] | None = None
    flip_weights: Float[Array | np.ndarray, "f"] | None = None
    losses: Float[Array | np.ndarray, "steps"] | None = None

    @property
    def num_nodes(self) -> int:
        """m, the number of new nodes."""
        return int(self.features.shape[0])

    def rounded(self) -> Injection:
        """The injection whose weights are 1 where these are over ½, and 0 elsewhere."""
        weights, flips = jax.tree.map(lambda part: jnp.float32(part > 0.5), (self.weights, self.flip_weights))
        return self.replace(weights=weights, flip_weights=flips)

    def used_edges(self) -> Pairs:
        """The rows of `edges` that are edges, on the host."""
        return _used(self.edges, self.weights)

    def used_flips(self) -> Pairs:
        """The rows of `flipped_edges` that are flipped, on the host."""
        return _used(self.flipped_edges, self.flip_weights)

    def planted_pairs(self) -> Pairs:
        """The flipped pairs on the host; empty where there are none."""
        return _used(self.flipped_pairs, None)

    def sparse_features(self) -> sp.csr_array:
        """The features as CSR with no stored zeros, on the host. It may share their memory."""
        rows = self.features
        if isinstance(rows, SparseMatrix):
            parts = rows.values, rows.pattern.columns, rows.pattern.offsets[0]
            values, columns, offsets = jax.device_get(parts)
            rows = sp.csr_array((values[: offsets[-1]], columns[: offsets[-1]], offsets), rows.shape)
        matrix = sp.csr_array(rows if sp.issparse(rows) else np.asarray(rows), dtype=np.float32)
        if not (matrix.has_canonical_format and matrix.data.all()):
            matrix = matrix.copy()
            matrix.sum_duplicates()
            matrix.eliminate_zeros()
        return matrix


@overload
def inject(graph: Graph, injection: Injection) -> Graph: ...
@overload
def inject(graph: GraphArrays | jraph.GraphsTuple, injection: Injection) -> GraphArrays: ...
def inject(graph: GraphLike, injection: Injection) -> Graph | GraphArrays:
    """The graph with a perturbation applied. The new nodes come last, and the others keep their ids.

    Args:
      graph: the clean graph.
      injection: what an attack returned. It is not held against a budget; `check_injection` does that.

    Returns:
      A `Graph` for a `Graph`, which can be saved. For any other graph, and under `jit`, `vmap` or `grad`,
      `GraphArrays` whose new parts are blocks around the clean matrices, differentiable in the injection.

    Examples:
      >>> from jgraphatk.graph import make_graph
      >>> graph = make_graph([(0, 1)], np.eye(2))
      >>> inject(graph, Injection(np.ones((1, 2)), np.array([(1, 2)]))).edges.tolist()
      [[0, 1], [1, 2]]
    """
    if injection.labels is not None and np.shape(injection.labels) != (injection.num_nodes,):
        raise InputError(f"{injection.num_nodes:,} new nodes need a label each, or none at all")
    if isinstance(graph, Graph) and not is_traced():
        return _inject_on_host(graph, injection)
    arrays = to_arrays(graph)
    if injection.flipped_edges is not None:
        arrays = flip_edges(arrays, *_weighted(injection.flipped_edges, injection.flip_weights))
    if not (injection.num_nodes or len(injection.edges)):
        return arrays
    grown = attach_edges(arrays, _rows(injection), *_weighted(injection.edges, injection.weights))
    if injection.labels is None or arrays.labels is None:
        return grown
    return grown.replace(labels=jnp.append(arrays.labels, jnp.asarray(injection.labels, jnp.int32)))


def _weighted(pairs: Array | np.ndarray, weights: Array | np.ndarray | None) -> tuple[Array, Array]:
    """Pairs and their weights. Those from the host are padded, so that few sizes are compiled."""
    weights = np.ones(len(pairs), np.float32) if weights is None else weights
    if not (isinstance(pairs, jax.Array) or isinstance(weights, jax.Array)):
        size = capacity(len(pairs))
        pairs, weights = np.resize(pairs, (size, 2)), np.pad(weights, (0, size - len(weights)))
    return jax.device_put((pairs, weights))


def _used(pairs: Array | np.ndarray | None, weights: Array | np.ndarray | None) -> Pairs:
    rows = NO_PAIRS if pairs is None else np.asarray(pairs)
    return rows if weights is None else rows[np.asarray(weights) != 0]


def _rows(injection: Injection) -> Array | Operator:
    rows = injection.features
    if isinstance(rows, SparseMatrix):
        return rows
    if not sp.issparse(rows):
        return jax.device_put(rows.astype(jnp.float32))
    entries, cells = injection.sparse_features().tocoo(), rows.shape[0] * rows.shape[1]
    if entries.nnz > _DENSE_FROM * cells:
        return jax.device_put(entries.toarray())
    padding = (0, room_for(int(entries.nnz), cells) - entries.nnz)
    padded_rows = np.pad(entries.row, padding, constant_values=rows.shape[0])
    padded = jax.device_put((padded_rows, np.pad(entries.col, padding), np.pad(entries.data, padding)))
    return _from_sorted(Entries(*padded), rows.shape)


_from_sorted = jax.jit(from_sorted, static_argnames="shape")


def _inject_on_host(graph: Graph, injection: Injection) -> Graph:
    count, features = injection.num_nodes, injection.sparse_features()
    if features.shape[1] != graph.num_features:
        raise InputError(f"new nodes need {graph.num_features} features each, not {features.shape[1]}")
    weights = injection.weights, injection.flip_weights
    if not all(part is None or np.isin(part, (0, 1)).all() for part in weights):
        raise InputError(
            "a Graph has no weights; inject the `rounded()` injection, or inject into `to_arrays(graph)`"
        )
    edges, flips = graph.edges, checked_edges(injection.used_flips(), graph.num_nodes)
    if len(flips):
        edges = np.concatenate([edges[~is_among(edges, flips)], flips[~is_among(flips, edges)]])
    labels = np.full(count, UNLABELLED) if injection.labels is None else np.asarray(injection.labels)
    added = checked_edges(injection.used_edges(), graph.num_nodes + count)
    return graph.replace(
        edges=unique_pairs(np.concatenate([edges, added])),
        features=sp.vstack([graph.features, features], format="csr"),
        labels=np.concatenate([graph.labels, labels], dtype=np.int32),
        num_fake_nodes=graph.num_fake_nodes + count,
    )
