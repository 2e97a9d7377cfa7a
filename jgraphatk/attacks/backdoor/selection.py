"""Which pairs to poison (HGB, Eq. 8)."""

import numpy as np

from jgraphatk.graph import Graph
from jgraphatk.graph.pairs import Pairs
from jgraphatk.sparse import top_pairs
from jgraphatk.training import LinkPredictor


def least_likely_pairs(
    proxy: LinkPredictor, graph: Graph, count: int, candidates: Pairs | None = None
) -> Pairs:
    """The `count` non-edges that the proxy scores lowest, lowest first (Eq. 8).

    Args:
      candidates: the non-edges to choose from. None means every non-edge of the graph, searched exactly
        and in memory linear in n; the proxy's decoder must then be the inner product.
    """
    if candidates is None:
        return top_pairs(proxy.embed(graph), count, graph.adjacency, lowest=True)
    return candidates[np.argsort(proxy.score(graph, candidates), kind="stable")[:count]]
