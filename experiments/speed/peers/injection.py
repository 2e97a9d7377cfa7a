"""GRB 0.1.0's PGD and TDGIA: 1% nodes of the mean degree, with dense features in [−1, 1]."""

import functools
import time
from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
import torch
from grb.attack.pgd import PGD
from grb.attack.tdgia import TDGIA
from grb.model.torch.gcn import GCN
from grb.utils.normalize import GCNAdjNorm

from experiments.speed.peers.device import DEVICE, synchronize
from experiments.speed.peers.graph import adjacency_of, read_graph
from experiments.speed.timing import Timing, clock

_ATTACKS = {"pgd": PGD, "tdgia": functools.partial(TDGIA, inject_mode="tdgia")}


def whole_attack(file: str, effort: float, attack: str, steps: int) -> Timing:
    """One run. TDGIA takes `steps` steps for each batch of new nodes."""
    _, run = _prepare(file, attack, steps)
    return Timing(clock(run) + clock(synchronize))


def attack_step(file: str, effort: float, attack: str) -> Timing:
    """What one more of `steps` costs: the median time between two forward passes, once for each batch."""
    steps, starts = {"pgd": 6, "tdgia": 3}[attack], []
    victim, run = _prepare(file, attack, steps)

    def note_step(module: torch.nn.Module, inputs: tuple[torch.Tensor, ...]) -> None:
        if inputs[0].requires_grad:
            synchronize()
            starts.append(time.perf_counter())

    victim.register_forward_pre_hook(note_step)
    run()
    batches = np.reshape(starts, (-1, steps))
    return Timing(float(np.median(np.diff(batches), axis=1).sum()))


def _prepare(file: str, attack: str, steps: int) -> tuple[torch.nn.Module, Callable[[], object]]:
    graph = read_graph(file)
    nodes, columns = graph.features.shape
    # A step costs the same whether or not the victim was trained.
    victim = GCN(columns, int(graph.labels.max()) + 1, [64]).eval()
    method = _ATTACKS[attack](
        0.01, steps, round(0.01 * nodes), 2 * len(graph.edges) // nodes, -1, 1, device=DEVICE, verbose=False
    )
    adjacency, is_target = sp.coo_matrix(adjacency_of(graph.edges, nodes)), torch.rand(nodes) < 0.8
    return victim, functools.partial(
        method.attack, victim, adjacency, graph.features.toarray(), is_target, GCNAdjNorm
    )
