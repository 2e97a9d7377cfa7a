"""How much each node resembles its neighbours."""

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float, Int

from jgraphatk.graph.graph import Graph

_ROWS_AT_ONCE = 4096  # Aggregated rows are far denser than the features, so few are held at a time.


def node_homophily(graph: Graph, nodes: Int[np.ndarray, "k"] | None = None) -> Float[np.ndarray, "k"]:
    """h_u = cos(x_u, Σ_{j∈N(u)} x_j / √(d_u d_j)) (IMGIA, Eq. 8), for `nodes` or for all.

    It is 0 where either vector is zero.
    """
    scaled = sp.diags_array(np.maximum(graph.degrees, 1).astype(np.float32) ** -0.5) @ graph.features

    def cosines(rows: np.ndarray) -> np.ndarray:
        own, around = graph.features[rows], graph.adjacency[rows] @ scaled
        squares = sp.csr_array((around.data**2, around.indices, around.indptr), around.shape).sum(1)
        lengths = np.sqrt(own.power(2).sum(1)) * np.sqrt(squares)
        return np.divide((own * around).sum(1), lengths, out=np.zeros_like(lengths), where=lengths > 0)

    nodes = np.arange(graph.num_nodes) if nodes is None else nodes
    return np.concatenate([cosines(rows) for rows in np.array_split(nodes, 1 + len(nodes) // _ROWS_AT_ONCE)])
