"""To and from other libraries' graphs."""

import jax.numpy as jnp
import jraph
import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from jgraphatk.errors import InputError
from jgraphatk.graph.graph import Graph, make_graph


def from_scipy(
    adjacency: sp.sparray | sp.spmatrix,
    features: ArrayLike | sp.sparray | sp.spmatrix,
    labels: ArrayLike | None = None,
) -> Graph:
    """A graph with an edge wherever the n × n `adjacency` is non-zero, in either direction."""
    if adjacency.shape != (np.shape(features)[0],) * 2:
        raise InputError(
            f"an adjacency of shape {adjacency.shape} does not fit {np.shape(features)[0]} nodes"
        )
    return make_graph(np.transpose(adjacency.nonzero()), features, labels)


def to_scipy(graph: Graph) -> tuple[sp.csr_array, sp.csr_array, np.ndarray]:
    """Copies of the symmetric adjacency, the features and the labels."""
    return graph.adjacency.copy(), graph.features.copy(), graph.labels.copy()


def from_jraph(graph: jraph.GraphsTuple, labels: ArrayLike | None = None) -> Graph:
    """A graph from a `GraphsTuple` whose `nodes` are its n × d features."""
    return make_graph(
        np.stack([np.asarray(graph.senders), np.asarray(graph.receivers)], 1), graph.nodes, labels
    )


def to_jraph(graph: Graph) -> jraph.GraphsTuple:
    """A `GraphsTuple` with each edge in both directions. Its features are dense, as jraph's must be."""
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
