"""Screening: cutting off the nodes that the default detector flags. Ours."""

import functools

from jaxtyping import PRNGKeyArray

from jgraphatk.defenses.defense import Defense
from jgraphatk.defenses.detectors import suspicion
from jgraphatk.defenses.edges import keep_edges
from jgraphatk.graph import Graph
from jgraphatk.settings.defenses import DEFENSES


def cut_off_suspects(key: PRNGKeyArray, graph: Graph, threshold: float) -> Graph:
    """The graph without the edges of the nodes whose `suspicion` is above the threshold."""
    flagged = suspicion(graph) > threshold
    return keep_edges(graph, ~flagged[graph.edges].any(1), "raise --screen_threshold")


def screen(*, screen_threshold: float = DEFENSES["screen"].defaults["screen_threshold"]) -> Defense:
    """Cuts off the flagged nodes, before training and again at inference."""
    purifier = functools.partial(cut_off_suspects, threshold=screen_threshold)
    return Defense(training=purifier, inference=purifier)
