"""RDLF, randomly dropped link fusion: the defence against which IMGIA was tested."""

import functools

import numpy as np
from jaxtyping import PRNGKeyArray

from jgraphatk.defenses.defense import Defense
from jgraphatk.defenses.edges import edge_lots
from jgraphatk.graph import Graph
from jgraphatk.settings.defenses import DEFENSES

_DEFAULTS = DEFENSES["rdlf"].defaults


def drop_random_edges(key: PRNGKeyArray, graph: Graph, rate: float) -> Graph:
    """The graph without round(rate · e) random edges."""
    kept = np.argsort(edge_lots(key, graph))[round(rate * len(graph.edges)) :]
    return graph.replace(edges=graph.edges[np.sort(kept)])


def rdlf(
    *, defense_rate: float = _DEFAULTS["defense_rate"], ensemble_size: int = _DEFAULTS["ensemble_size"]
) -> Defense:
    """Trains several models, each on the graph less some random edges, and fuses their outputs.

    Args:
      defense_rate: the share of the edges that each model loses.
      ensemble_size: the number of models.
    """
    purifier = functools.partial(drop_random_edges, rate=defense_rate)
    return Defense(training=purifier, inference=purifier, members=ensemble_size)
