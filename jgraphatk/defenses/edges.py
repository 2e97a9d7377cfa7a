"""Choosing the edges that a purifier keeps."""

import numpy as np
from jaxtyping import Bool, Int, PRNGKeyArray

from jgraphatk.errors import SettingError
from jgraphatk.graph import Graph
from jgraphatk.keys import host_rng


def edge_lots(key: PRNGKeyArray, graph: Graph) -> Int[np.ndarray, "edges"]:
    """A uniform random number per edge that depends only on the key and the edge's ends.

    A clean and an attacked graph therefore draw the same lots for the edges that they share.
    """
    lots = host_rng(key).integers(2**63, size=(graph.num_nodes, 2))
    return lots[graph.edges[:, 0], 0] ^ lots[graph.edges[:, 1], 1]


def keep_edges(graph: Graph, keep: Bool[np.ndarray, "edges"], cure: str) -> Graph:
    """The graph with the marked edges alone. If none is left, the error suggests `cure`."""
    if len(keep) and not keep.any():
        raise SettingError(f"the defence would delete every edge; {cure}")
    return graph.replace(edges=graph.edges[keep])
