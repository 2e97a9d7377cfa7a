"""How far along the edges a model looks, on which the certificates against fake nodes rest."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jgraphatk.errors import SettingError
from jgraphatk.graph import GraphArrays, attach_edges
from jgraphatk.models.layers import GatLayer, GcnLayer, LinearLayer, SageLayer
from jgraphatk.models.networks import Sgc, Stack

_STRAYS = 16


def receptive_field(classifier: Any) -> int | None:
    """The most hops at which an edge can move a node's logits, for our plain networks, and else None.

    Â holds the degrees of the farthest senders, so a GCN sees one hop more than it has layers.
    """
    model = getattr(classifier, "model", None)
    if type(model) is Sgc or type(model) is Stack and model.layer is GcnLayer:
        return model.layers + 1
    if type(model) is Stack and model.layer in (SageLayer, GatLayer, LinearLayer):
        return 0 if model.layer is LinearLayer else model.layers
    return None


def check_ignores_strays(classifier: Any, graph: GraphArrays) -> None:
    """Raises `SettingError` if new nodes that link only to each other move the others' logits."""
    if receptive_field(classifier) is not None:
        return
    n, rows = graph.num_nodes, jax.random.uniform(jax.random.key(0), (_STRAYS, graph.num_features))
    edges = n + jnp.arange(_STRAYS).reshape(-1, 2)
    beside = classifier(attach_edges(graph, rows, edges, jnp.ones(len(edges))))[:n]
    if not np.allclose(beside, classifier(graph), rtol=1e-4, atol=1e-4):
        raise SettingError(
            "this model's predictions depend on nodes to which no path leads, as with statistics over the "
            "whole graph, so no certificate against fake nodes holds for it"
        )
