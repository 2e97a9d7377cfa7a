"""Which pairs to poison."""

import numpy as np
from jaxtyping import PRNGKeyArray

from jgraphatk.attacks.backdoor.interface import Attacker
from jgraphatk.graph import Graph
from jgraphatk.graph.pairs import NO_PAIRS, Pairs
from jgraphatk.sparse import top_pairs
from jgraphatk.training import LinkPredictor


def least_likely_pairs(
    proxy: LinkPredictor, graph: Graph, count: int, candidates: Pairs | None = None
) -> Pairs:
    """The `count` non-edges that the proxy scores lowest, lowest first (HGB, Eq. 8).

    Args:
      candidates: the non-edges to choose from. None means every non-edge of the graph, searched exactly
        and in memory linear in n; the proxy's decoder must then be the inner product.
    """
    if candidates is None:
        return top_pairs(np.asarray(proxy.embed(graph)), count, graph.adjacency, lowest=True)
    return candidates[np.argsort(proxy.score(graph, candidates), kind="stable")[:count]]


def sparsest_pairs(graph: Graph, count: int, candidates: Pairs) -> Pairs:
    """The `count` candidates with the least ‖x_u‖₁ + ‖x_v‖₁."""
    return candidates[np.argsort(abs(graph.features).sum(1)[candidates].sum(1), kind="stable")[:count]]


def select_pairs(key: PRNGKeyArray, attacker: Attacker, selection: str, candidates: str = "sampled") -> Pairs:
    """The attacker's `num_pairs` pairs.

    Args:
      selection: "confidence" (the proxy's least likely), "random" or "sparsest".
      candidates: for "confidence", "sampled" means the training non-edges and "all" every non-edge.
    """
    graph, count = attacker.graph, attacker.num_pairs
    pool = {"sampled": attacker.candidates, "all": None}[candidates]
    select = {
        "confidence": lambda: least_likely_pairs(attacker.proxy(), graph, count, pool),
        "random": lambda: attacker.random_pairs(key),
        "sparsest": lambda: sparsest_pairs(graph, count, attacker.candidates),
    }[selection]
    return select() if count else NO_PAIRS
