"""The collective certificate (Lai et al., ICML 2024): one set of fake nodes must serve for all targets."""

import math

import numpy as np
import scipy.sparse as sp
from jaxtyping import Int

from jgraphatk.certificates.noise import BiSmoothing
from jgraphatk.certificates.radii import ABSTAIN, VoteBounds
from jgraphatk.errors import DivergedError, InputError, check_counts
from jgraphatk.graph import GraphLike
from jgraphatk.graph.splits import on_host

_SOLVER_SLACK = 1e-4  # The optimum is rounded down, so HiGHS's own tolerance must not tip it.


def collective_certificate(
    graph: GraphLike,
    bounds: VoteBounds,
    noise: BiSmoothing,
    targets: Int[np.ndarray, "targets"],
    *,
    fake_nodes: int,
    edges_per_fake: int,
    hops: int,
) -> int:
    """How many of the targets keep their smoothed prediction under every injection within a budget.

    A target is safe while few paths lead to it from the fake nodes. A linear programme bounds how many
    targets the attacker's edges can make unsafe. It is symmetric in the fake nodes, so one stands for all.

    Args:
      graph: the clean graph.
      bounds: from the votes under `noise`. They must hold for all targets at once.
      noise: the bi-smoothing.
      targets: distinct nodes.
      fake_nodes: ρ, the most fake nodes, which may have any features.
      edges_per_fake: τ, the most edges of each.
      hops: the longest path along which an edge can move a prediction. For a GCN that is its layers + 1.

    Returns:
      A number of targets. It does not say which they are.
    """
    from scipy.optimize import linprog  # Slow to import.

    check_counts(0, fake_nodes=fake_nodes, edges_per_fake=edges_per_fake, hops=hops)
    graph, targets = on_host(graph), np.asarray(targets)
    if len(np.intersect1d(targets, np.arange(graph.num_nodes))) != len(targets):
        raise InputError(f"`targets` must be distinct nodes from 0 to {graph.num_nodes - 1}")
    targets = targets[bounds.classes[targets] != ABSTAIN]
    if not (len(targets) and hops):
        return len(targets)
    if noise.survival == 1:
        raise InputError("this noise deletes nothing, so it certifies nothing")

    # pressure[v, u] sums −ln P(path is cut) over the walks to v that start with a fake node's edge to u.
    walks = sp.eye_array(graph.num_nodes, format="csr")[targets]
    pressure = 0 * walks
    for edges in range(1, hops + 1):
        pressure -= math.log1p(-noise.path_survival(edges)) * walks
        walks = walks @ graph.adjacency if edges < hops else walks
    lost = sp.diags_array(fake_nodes / bounds.tolerance[targets]) @ pressure[:, np.unique(pressure.indices)]

    # The variables in [0, 1] are the one fake node's edges, and how far each target is lost.
    count, width = lost.shape
    limits = sp.block_array([[-lost, sp.eye_array(count)], [np.ones((1, width)), None]])
    gains, room = np.append(np.zeros(width), -np.ones(count)), np.append(np.zeros(count), edges_per_fake)
    solved = linprog(gains, limits, room, bounds=(0, 1), method="highs")
    if not solved.success:
        raise DivergedError(f"the collective certificate's linear programme failed: {solved.message}")
    return count - math.floor(_SOLVER_SLACK - solved.fun)
