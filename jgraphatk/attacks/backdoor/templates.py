"""Triggers of two new nodes a and b on a pair (u, v), which choose among five edges."""

import numpy as np
import scipy.sparse as sp
from jaxtyping import Bool, Float

from jgraphatk.attacks.backdoor.rows import within_range
from jgraphatk.graph import Graph, Injection
from jgraphatk.graph.pairs import Pairs, unique_pairs

U, V, A, B = range(4)
SLOTS = np.array([(U, A), (U, B), (V, A), (V, B), (A, B)])
TEMPLATE_SIZE = {"nodes_per_pair": 2, "edges_per_pair": len(SLOTS)}

_PATH = np.array([True, False, False, True, True])


def allowed_slots(graph: Graph) -> Bool[np.ndarray, "5"]:
    """All five, or in a bipartite graph the path u–a–b–v, which keeps it bipartite."""
    return np.ones(len(SLOTS), bool) if graph.sides is None else _PATH


def oriented(graph: Graph, pairs: Pairs) -> Pairs:
    """The pairs with every u on the same side, if the graph has sides."""
    return pairs if graph.sides is None else np.where(graph.sides[pairs[:, :1]], pairs[:, ::-1], pairs)


def wire(
    graph: Graph,
    pairs: Pairs,
    features: Float[np.ndarray, "new d"] | sp.csr_array,
    present: Bool[np.ndarray, "*pairs 5"],
) -> Injection:
    """New nodes joined to each pair by the slots that are present.

    Args:
      features: the rows a, b for each pair in turn, or just two rows, which all pairs then share.
    """
    new_nodes = graph.num_nodes + np.resize(np.arange(features.shape[0]), (len(pairs), 2))
    edges = np.concatenate([oriented(graph, pairs), new_nodes], 1)[:, SLOTS]
    return Injection(
        within_range(graph, features), unique_pairs(edges[np.broadcast_to(present, edges.shape[:2])])
    )
