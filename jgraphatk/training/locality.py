"""Which edges and nodes a classifier reads. Certificates and inductive training rest on that."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jgraphatk.errors import SettingError
from jgraphatk.graph import GraphArrays, attach_edges
from jgraphatk.graph.attaching import flip_edges
from jgraphatk.models.layers import GatLayer, GcnLayer, LinearLayer, SageLayer
from jgraphatk.models.networks import RowNormalized, Sgc, Stack

_STRAYS = 16


def receptive_field(classifier: Any) -> int | None:
    """The most hops at which an edge can move a node's logits, for our plain networks, and else None.

    Â holds the degrees of the farthest senders, so a GCN sees one hop more than it has layers.
    """
    model = getattr(classifier, "model", None)
    model = model.network if type(model) is RowNormalized else model
    if type(model) is Sgc or type(model) is Stack and model.layer is GcnLayer:
        return model.layers + 1
    if type(model) is Stack and model.layer in (SageLayer, GatLayer, LinearLayer):
        return 0 if model.layer is LinearLayer else model.layers
    return None


def check_ignores_absent_edges(classifier: Any, graph: GraphArrays) -> None:
    """Raises `SettingError` if edges of weight 0 move the logits, as a deleted edge is one of those."""
    if receptive_field(classifier) is not None:
        return
    pairs = jax.random.randint(jax.random.key(0), (_STRAYS, 2), 0, graph.num_nodes)
    if not _agree(classifier(flip_edges(graph, pairs, jnp.zeros(_STRAYS))), classifier(graph)):
        raise SettingError(
            "this model reads entries of the adjacency whose weight is 0, so no edge can be deleted or "
            "hidden from it; multiply its messages by the entries' values"
        )


def check_ignores_strays(classifier: Any, graph: GraphArrays) -> None:
    """Raises `SettingError` if new nodes that link only to each other move the others' logits."""
    if receptive_field(classifier) is not None:
        return
    n, rows = graph.num_nodes, jax.random.uniform(jax.random.key(0), (_STRAYS, graph.num_features))
    edges = n + jnp.arange(_STRAYS).reshape(-1, 2)
    beside = classifier(attach_edges(graph, rows, edges, jnp.ones(len(edges))))[:n]
    if not _agree(beside, classifier(graph)):
        raise SettingError(
            "this model's predictions depend on nodes to which no path leads, as with statistics over the "
            "whole graph, so no certificate against fake nodes holds for it"
        )


def _agree(first: Any, second: Any) -> bool:
    return np.allclose(first, second, rtol=1e-4, atol=1e-4, equal_nan=True)
