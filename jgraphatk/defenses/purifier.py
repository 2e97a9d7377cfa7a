"""Purifiers: changes to a graph that keep every node, under its id."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, PRNGKeyArray

from jgraphatk.errors import SettingError
from jgraphatk.graph import Graph, GraphArrays, GraphLike, to_arrays
from jgraphatk.graph.arrays import to_host
from jgraphatk.graph.pairs import is_among
from jgraphatk.tracing import is_traced


class Purifier(struct.PyTreeNode):
    """The base of purifiers on the device. A subclass has its settings as fields, and defines `purify`.

    Examples:
      >>> class DropHubs(Purifier):
      ...     limit: float = 2
      ...
      ...     def purify(self, key, graph):
      ...         rows, columns, _ = graph.adjacency.entries()
      ...         is_small = graph.adjacency.row_sums() <= self.limit
      ...         return reweighted(graph, is_small[rows] & is_small[columns])
      >>> from jgraphatk.graph import make_graph
      >>> star = make_graph([(0, 1), (0, 2), (0, 3), (2, 3)])
      >>> DropHubs()(jax.random.key(0), star).adjacency.row_sums().tolist()
      [0.0, 0.0, 1.0, 1.0]
    """

    cure: ClassVar[str] = "weaken it"  # What to tell a user whose graph would lose every edge.
    is_costly: ClassVar[bool] = False  # If it takes many times as long as a model, attacks call it less.

    def purify(self, key: PRNGKeyArray, graph: GraphArrays) -> GraphArrays:
        """The purified graph. An edge is deleted by giving it the weight 0."""
        raise NotImplementedError

    def __call__(self, key: PRNGKeyArray, graph: GraphLike) -> GraphArrays:
        """`purify` on any graph. A plain call refuses to delete every edge."""
        arrays = to_arrays(graph)
        purified = self.purify(key, arrays)
        if purified.num_nodes != arrays.num_nodes:
            raise SettingError(
                f"a purifier must keep all {arrays.num_nodes:,} nodes; delete a node's edges instead"
            )
        if not is_traced() and _lost_every_edge(arrays, purified):
            raise SettingError(f"the defence would delete every edge; {self.cure}")
        return purified


def has_costly_purifier(victim: Any) -> bool:
    """Whether any part of a pytree is a purifier that `is_costly`."""

    def is_costly(part: Any) -> bool:
        return isinstance(part, Purifier) and part.is_costly

    return any(map(is_costly, jax.tree.leaves(victim, is_leaf=is_costly)))


def reweighted(graph: GraphArrays, factors: Float[Array, "slots"]) -> GraphArrays:
    """Scales a graph's edge weights, differentiably.

    Args:
      graph: the graph.
      factors: one for each of `graph.adjacency.entries()`. An edge's two entries need the same one.

    Returns:
      The graph with the scaled weights in the same slots.
    """
    return graph.replace(adjacency=graph.adjacency.with_values(graph.adjacency.entries().values * factors))


class Chain(Purifier):
    """Purifiers in turn, each with its own key. Without any, it changes nothing."""

    links: tuple[Purifier, ...] = ()

    def purify(self, key: PRNGKeyArray, graph: GraphArrays) -> GraphArrays:
        for index, link in enumerate(self.links):
            graph = link(jax.random.fold_in(key, index) if index else key, graph)
        return graph


class HostPurifier(Purifier):
    """A user's function from a key and a `Graph` to a `Graph`.

    Under a transformation it is called back with the rounded graph, and gradients pass straight through the
    edges that it keeps. It can then only delete edges, as no shape may change.

    Attributes:
      function: the user's.
      source: the clean graph, whose ids and notes the function is shown.
      deletions_only: under a transformation, pass over its other changes, which are otherwise an error.
    """

    function: Callable[[PRNGKeyArray, Graph], Graph] = struct.field(pytree_node=False)
    source: Graph | None = struct.field(pytree_node=False, default=None)
    deletions_only: bool = struct.field(pytree_node=False, default=False)

    is_costly = True

    def purify(self, key: PRNGKeyArray, graph: GraphArrays) -> GraphArrays:
        if not is_traced():
            purified = to_arrays(self.function(key, to_host(graph, self.source)))
            return purified.replace(is_node=graph.is_node)
        shape = jax.ShapeDtypeStruct(graph.adjacency.entries().values.shape, jnp.bool)
        given = jax.random.key_data(key), jax.lax.stop_gradient(graph)
        return reweighted(graph, jax.pure_callback(self._kept, shape, *given, vmap_method="sequential"))

    def _kept(self, key_data: Array, graph: GraphArrays) -> np.ndarray:
        before = to_host(graph, self.source)
        after = self.function(jax.random.wrap_key_data(key_data), before)
        adds = not is_among(after.edges, before.edges).all()
        if not self.deletions_only and (adds or (after.features != before.features).nnz):
            raise SettingError(
                "under jit a purifier on the host can only delete edges; write it as a Purifier"
            )
        deleted = before.edges[~is_among(before.edges, after.edges)]
        return ~is_among(np.stack(graph.adjacency.entries()[:2], 1), deleted)


@jax.jit
def _lost_every_edge(before: GraphArrays, after: GraphArrays) -> Array:
    return before.adjacency.entries().values.any() & ~after.adjacency.entries().values.any()
