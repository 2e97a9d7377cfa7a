"""How much each node resembles its neighbours."""

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float, Int

_ROWS_AT_ONCE = 4096  # Aggregated rows are far denser than the features, so few are held at a time.


def node_homophily(
    adjacency: sp.csr_array, features: sp.csr_array, nodes: Int[np.ndarray, "k"]
) -> Float[np.ndarray, "k"]:
    """h_u = cos(x_u, Σ_{j∈N(u)} x_j / √(d_u d_j)) (IMGIA, Eq. 8), for each of `nodes`.

    It is 0 where either vector is zero.
    """
    scaled = sp.diags_array(np.diff(adjacency.indptr).clip(min=1).astype(np.float32) ** -0.5) @ features

    def cosines(rows: np.ndarray) -> np.ndarray:
        own, around = features[rows], adjacency[rows] @ scaled
        squares = sp.csr_array((around.data**2, around.indices, around.indptr), around.shape).sum(1)
        lengths = np.sqrt(own.power(2).sum(1)) * np.sqrt(squares)
        return np.divide((own * around).sum(1), lengths, out=np.zeros_like(lengths), where=lengths > 0)

    return np.concatenate([cosines(rows) for rows in np.array_split(nodes, 1 + len(nodes) // _ROWS_AT_ONCE)])
