"""To and from jraph's `GraphsTuple`."""

import jax.numpy as jnp
import jraph
import numpy as np
from numpy.typing import ArrayLike

from jgraphatk.errors import InputError
from jgraphatk.graph.graph import Graph
from jgraphatk.graph.making import make_graph
from jgraphatk.graph.sides import mark_sides

WEIGHTS_NOTE = "edge weights ignored"


def as_graph(graph: Graph | jraph.GraphsTuple) -> Graph:
    """A `Graph` as it is, or a `GraphsTuple` as one, with the features that a model would see in it."""
    return graph if isinstance(graph, Graph) else from_jraph(graph, scale_features="no")


def from_jraph(
    graph: jraph.GraphsTuple, labels: ArrayLike | None = None, *, scale_features: str = "auto"
) -> Graph:
    """Makes a graph from a `GraphsTuple`. A batch becomes one disconnected graph.

    The padding of `jraph.pad_with_graphs` is removed. It is known by its form: a last graph whose features
    are zero and whose edges are self-loops.

    Args:
      graph: its `nodes` are the n × d features, or None.
      labels: a class per node, with or without the padding, and −1 for none.
      scale_features: as in `make_graph`.

    Returns:
      The graph. Its `notes` name what was left out: padding, direction, `edges` and `globals`.
    """
    if not isinstance(graph, jraph.GraphsTuple):
        raise InputError(f"`graph` must be a Graph or a jraph.GraphsTuple, not a {type(graph).__name__}")
    if graph.nodes is not None and not hasattr(graph.nodes, "shape"):
        raise InputError("`nodes` must be one nodes × columns array; join its parts, or choose one")
    features = None if graph.nodes is None else np.asarray(graph.nodes)
    edges = np.stack([np.asarray(graph.senders), np.asarray(graph.receivers)], 1)
    sizes = np.trim_zeros(np.asarray(graph.n_node), "b")
    num_nodes, before_last = int(sizes.sum()), int(sizes[:-1].sum())
    in_last = (edges >= before_last).any(1)
    blank = features is None or not features[before_last:].any()
    padded = bool(before_last and blank and (edges[in_last] == before_last).all())
    if padded:
        if labels is not None and np.shape(labels) == (num_nodes,):
            labels = np.asarray(labels)[:before_last]
        num_nodes, edges = before_last, edges[~in_last]
        features = None if features is None else features[:num_nodes]
    notes = {
        f"{sizes[-1:].sum():,} padding nodes removed": padded,
        f"a batch of {len(sizes) - padded:,} graphs read as one": len(sizes) - padded > 1,
        WEIGHTS_NOTE: graph.edges is not None,
        "globals ignored": graph.globals is not None,
    }
    made = make_graph(
        edges, features, labels, num_nodes=num_nodes, scale_features=scale_features, directed=True
    )
    return mark_sides(made.noting(*filter(notes.get, notes)))


def to_jraph(graph: Graph | jraph.GraphsTuple) -> jraph.GraphsTuple:
    """Gives a graph to jraph.

    Args:
      graph: the graph, with or without fake nodes.

    Returns:
      One unpadded graph with each edge in both directions. Its `nodes` are the features, made dense.
    """
    graph = as_graph(graph)
    receivers, senders = graph.adjacency.nonzero()
    return jraph.GraphsTuple(
        nodes=jnp.asarray(graph.features.toarray()),
        edges=None,
        senders=jnp.asarray(senders),
        receivers=jnp.asarray(receivers),
        globals=None,
        n_node=jnp.array([graph.num_nodes]),
        n_edge=jnp.array([len(senders)]),
    )
