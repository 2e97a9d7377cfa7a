"""Cosine purification, the first defence against which HGB was tested (its section 5.8)."""

import functools

import numpy as np
from jaxtyping import PRNGKeyArray

from jgraphatk import sparse
from jgraphatk.defenses.defense import Defense
from jgraphatk.defenses.edges import edge_lots
from jgraphatk.defenses.similarity import edge_cosines, unit_rows
from jgraphatk.errors import SettingError
from jgraphatk.graph import Graph
from jgraphatk.graph.pairs import unique_pairs
from jgraphatk.settings.defenses import DEFENSES

MAX_NODES = 250_000  # The exact search scores every pair.


def rewire_by_cosine(key: PRNGKeyArray, graph: Graph, rate: float) -> Graph:
    """Swaps the round(rate · e) least similar edges for as many of the most similar non-edges.

    Many edges usually share the cosine 0, so the key breaks ties among them.
    """
    if graph.sides is not None:
        raise SettingError("--defense=purify would link nodes on one side of a bipartite graph; use prune")
    if graph.num_nodes > MAX_NODES:
        raise SettingError(
            f"--defense=purify compares all pairs and takes at most {MAX_NODES:,} nodes, "
            f"not {graph.num_nodes:,}; use prune"
        )
    count = round(rate * len(graph.edges))
    kept = np.lexsort((edge_lots(key, graph), edge_cosines(graph)))[count:]
    added = sparse.top_pairs(unit_rows(graph.features), count, graph.adjacency)
    return graph.replace(edges=unique_pairs(np.concatenate([graph.edges[kept], added])))


def purify(*, defense_rate: float = DEFENSES["purify"].defaults["defense_rate"]) -> Defense:
    """Rewires a share of the training graph's edges towards similar features. Inference is unchanged."""
    return Defense(training=functools.partial(rewire_by_cosine, rate=defense_rate))
