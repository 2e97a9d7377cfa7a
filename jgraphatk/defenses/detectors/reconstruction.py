"""A linear autoencoder of the features, and the detector that reads its error."""

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float

from jgraphatk.defenses.detectors.statistics import NodeScores
from jgraphatk.defenses.similarity import row_lengths, unit_rows
from jgraphatk.graph import Graph

_CODE_WIDTH = 32
_ITERATIONS = 3


def linear_codes(matrix: sp.csr_array) -> Float[np.ndarray, "n width"]:
    """X V, where V's orthonormal columns nearly minimise ‖X − X V Vᵀ‖, by subspace iteration."""
    width = int(np.clip(matrix.shape[1] // 2, 1, _CODE_WIDTH))
    # The start is fixed and indexed by feature, so the result does not depend on the nodes' order.
    basis = np.random.default_rng(0).standard_normal((matrix.shape[1], width), np.float32)
    for _ in range(_ITERATIONS):
        basis = np.linalg.qr(matrix.T @ (matrix @ basis)).Q
    return matrix @ basis


def reconstruction_error(graph: Graph) -> NodeScores:
    """‖x − x V Vᵀ‖ under the linear autoencoder, in units of the median ‖x‖."""
    lengths = row_lengths(graph.features)
    if not lengths.any():
        return np.full(graph.num_nodes, np.nan)
    lost = 1 - np.square(linear_codes(unit_rows(graph.features))).sum(1)
    return np.where(lengths > 0, np.sqrt(lost.clip(0)) * lengths / np.median(lengths[lengths > 0]), np.nan)
