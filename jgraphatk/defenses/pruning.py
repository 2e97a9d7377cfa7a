"""Defences that delete the edges between unlike nodes, before training and at inference."""

import numpy as np
from jaxtyping import Bool, PRNGKeyArray

from jgraphatk.defenses.defense import Defense
from jgraphatk.defenses.similarity import edge_cosines, edge_jaccards
from jgraphatk.errors import InputError
from jgraphatk.graph import Graph
from jgraphatk.settings.defenses import DEFENSES


def jaccard(*, similarity_threshold: float = DEFENSES["jaccard"].defaults["similarity_threshold"]) -> Defense:
    """Deletes edges whose ends have a Jaccard similarity below the threshold (Wu et al., IJCAI 2019).

    Continuous features are compared by their cosine.
    """

    def purifier(key: PRNGKeyArray, graph: Graph) -> Graph:
        similarity = edge_jaccards if graph.has_binary_features else edge_cosines
        return _keep_edges(graph, similarity(graph) >= similarity_threshold)

    return Defense(training=purifier, inference=purifier)


def prune(*, similarity_threshold: float = DEFENSES["prune"].defaults["similarity_threshold"]) -> Defense:
    """Deletes edges whose ends have a cosine of at most the threshold (Dai et al., WWW 2023)."""

    def purifier(key: PRNGKeyArray, graph: Graph) -> Graph:
        # Binary rows often meet the threshold exactly, where rounding must not decide.
        return _keep_edges(graph, edge_cosines(graph) > similarity_threshold + 1e-6)

    return Defense(training=purifier, inference=purifier)


def _keep_edges(graph: Graph, keep: Bool[np.ndarray, "edges"]) -> Graph:
    if len(keep) and not keep.any():
        raise InputError(
            "the defence would delete every edge, as no linked nodes have similar enough features; "
            "lower --similarity_threshold or give --features"
        )
    return graph.replace(edges=graph.edges[keep])
