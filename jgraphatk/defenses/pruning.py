"""Defences that delete the edges between unlike nodes, before training and at inference."""

from jaxtyping import PRNGKeyArray

from jgraphatk.defenses.defense import Defense
from jgraphatk.defenses.edges import keep_edges
from jgraphatk.defenses.similarity import edge_cosines, edge_jaccards
from jgraphatk.graph import Graph
from jgraphatk.settings.defenses import DEFENSES

_ROUNDING = 1e-6  # Binary rows often meet a threshold exactly, and rounding must not decide those edges.
_CURE = "lower --similarity_threshold, or give --features that linked nodes share"


def jaccard(*, similarity_threshold: float = DEFENSES["jaccard"].defaults["similarity_threshold"]) -> Defense:
    """Deletes edges whose ends have a Jaccard similarity below the threshold (Wu et al., IJCAI 2019).

    Continuous features are compared by their cosine.
    """

    def purifier(key: PRNGKeyArray, graph: Graph) -> Graph:
        similarity = edge_jaccards if graph.has_binary_features else edge_cosines
        return keep_edges(graph, similarity(graph) >= similarity_threshold - _ROUNDING, _CURE)

    return Defense(training=purifier, inference=purifier)


def prune(*, similarity_threshold: float = DEFENSES["prune"].defaults["similarity_threshold"]) -> Defense:
    """Deletes edges whose ends have a cosine of at most the threshold (Dai et al., WWW 2023)."""

    def purifier(key: PRNGKeyArray, graph: Graph) -> Graph:
        return keep_edges(graph, edge_cosines(graph) > similarity_threshold + _ROUNDING, _CURE)

    return Defense(training=purifier, inference=purifier)
