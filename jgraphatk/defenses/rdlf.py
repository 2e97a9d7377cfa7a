"""RDLF, randomly dropped link fusion: the defence against which IMGIA was tested."""

import functools

import numpy as np
from jaxtyping import Int, PRNGKeyArray

from jgraphatk.defenses.defense import Defense
from jgraphatk.graph import Graph
from jgraphatk.keys import host_rng
from jgraphatk.settings.defenses import DEFENSES

_DEFAULTS = DEFENSES["rdlf"].defaults


def edge_lots(key: PRNGKeyArray, graph: Graph) -> Int[np.ndarray, "edges"]:
    """A uniform random number per edge that depends only on the key and the edge's ends.

    A clean and an attacked graph therefore draw the same lots for the edges that they share.
    """
    lots = host_rng(key).integers(2**63, size=(graph.num_nodes, 2))
    return lots[graph.edges[:, 0], 0] ^ lots[graph.edges[:, 1], 1]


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
