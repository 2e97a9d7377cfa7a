"""The proxy: a GAE that the attacker trains on the training graph alone."""

import functools
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, PRNGKeyArray

from jgraphatk import models
from jgraphatk.graph import GraphArrays, GraphLike, Injection, LinkSplit, poison_links, to_arrays
from jgraphatk.graph.attaching import delete_edges
from jgraphatk.graph.pairs import NO_PAIRS
from jgraphatk.keys import stream
from jgraphatk.settings import LINK_SCHEDULE, Schedule
from jgraphatk.sparse import Operator
from jgraphatk.sparse.building import values_at
from jgraphatk.sparse.products import as_csr
from jgraphatk.training import LinkPredictor, fit_links
from jgraphatk.training.negatives import across_sides

_VALIDATION = 5 / 85  # Of the training edges: as many as the victim validates on.
_DRAWS_PER_NON_EDGE = 4


class Proxy(struct.PyTreeNode):
    """A GAE that is trained when it is first called for.

    Attributes:
      num_edges: about how many edges the graph has. It sets the number of negatives per epoch.
      num_validation: how many pairs of each kind to validate on. The victim's shares its compilation.
    """

    key: PRNGKeyArray
    graph: GraphLike
    schedule: Schedule = struct.field(pytree_node=False)
    num_edges: int = struct.field(pytree_node=False)
    num_validation: int = struct.field(pytree_node=False, default=0)

    def __call__(self) -> LinkPredictor:
        if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(self)):
            return self.fit()
        # Python 3.11's cached_property has one lock for all objects, so a sweep's threads would take turns.
        if "trained" not in vars(self):
            with jax.core.eval_context():  # A caller's trace must not reach what outlives it.
                vars(self)["trained"] = self.fit()
        return cast(LinkPredictor, vars(self)["trained"])

    def fit(self, poison: Injection | None = None) -> LinkPredictor:
        """Trains it anew, on the graph with any poison."""
        graph = to_arrays(self.graph, devices=self.schedule.devices).unlabelled()
        size = self.num_validation or max(1, int(_VALIDATION * self.num_edges))
        rest, edges, non_edges = hold_out(stream(self.key, "validation"), graph, size)
        negatives = np.broadcast_to(0, (self.num_edges, 2))  # Training reads only their number.
        split = LinkSplit(graph.replace(adjacency=rest), negatives, edges, non_edges, *[NO_PAIRS] * 3)
        split = split if poison is None else poison_links(split, poison)
        return fit_links(self.key, models.gae(), split, self.schedule)


def fit_proxy(key: PRNGKeyArray, train_graph: GraphLike, schedule: Schedule = LINK_SCHEDULE) -> LinkPredictor:
    """Trains the attacker's own GAE on the training graph alone. It works under `jit` and `vmap`.

    Args:
      key: decides the first weights, the negatives, and the 5/85 of the edges that are held out to stop on.
      train_graph: all that the attacker knows of the graph.
      schedule: how long to train, and Adam's step size.

    Returns:
      The trained link predictor.
    """
    adjacency = to_arrays(train_graph, devices=schedule.devices).adjacency
    slots = len(jax.eval_shape(lambda matrix: matrix.entries().values, adjacency))
    return Proxy(key, train_graph, schedule, (slots - adjacency.shape[0]) // 2)()


@functools.partial(jax.jit, static_argnames="size")
def hold_out(key: PRNGKeyArray, graph: GraphArrays, size: int) -> tuple[Operator, Array, Array]:
    """The adjacency without some random edges, those edges, and as many random non-edges.

    Both lists have `size` rows. Where fewer pairs are drawn, they are repeated.
    """
    edge_key, side_key = jax.random.split(key)
    rows, columns, values = graph.adjacency.entries()
    is_edge, places = (rows < columns) & (values > 0), jnp.arange(size)
    count = (_VALIDATION * is_edge.sum()).astype(int).clip(1, size)
    # One draw serves both lists, as each takes long to compile.
    draws = jax.random.bits(edge_key, (len(rows) + 2 * (_DRAWS_PER_NON_EDGE * size + 32),), jnp.uint32)
    priorities = jnp.where(is_edge, jnp.float32(draws[: len(rows)]), -1)
    edges = jnp.stack([rows, columns], 1)[jax.lax.top_k(priorities, size)[1][places % count]]

    pairs = jnp.int32(draws[len(rows) :] % graph.num_nodes).reshape(-1, 2)
    if graph.sides is not None:
        pairs = jnp.take_along_axis(jnp.stack(across_sides(side_key, graph.sides), 1), pairs, 0)
    is_free = (pairs[:, 0] != pairs[:, 1]) & (values_at(as_csr(graph.adjacency), *pairs.T) == 0)
    non_edges = pairs[jax.lax.top_k(jnp.float32(is_free), size)[1][places % is_free.sum().clip(1)]]
    return delete_edges(graph, edges, jnp.float32(places < count)).adjacency, edges, non_edges
