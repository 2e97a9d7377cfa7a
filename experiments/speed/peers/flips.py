"""PyTorch Geometric's PR-BCD and DeepRobust 0.2.11's Metattack, with 5% of the edges as their budget."""

import importlib
import importlib.util
import sys
import time
import types

import numpy as np
import scipy.sparse as sp
import torch

from experiments.speed.peers.device import DEVICE, on_device, synchronize
from experiments.speed.peers.graph import adjacency_of, read_graph
from experiments.speed.timing import Timing, clock


class WeightedGcn(torch.nn.Module):
    """A two-layer GCN that normalises its weighted edges once for both layers, as PyG's example does."""

    def __init__(self, inputs: int, classes: int, hidden: int = 64) -> None:
        from torch_geometric.nn import GCNConv

        super().__init__()
        self.first = GCNConv(inputs, hidden, normalize=False)
        self.second = GCNConv(hidden, classes, normalize=False)

    def forward(
        self, x: torch.Tensor, index: torch.Tensor, weights: torch.Tensor | None = None
    ) -> torch.Tensor:
        from torch_geometric.nn.conv.gcn_conv import gcn_norm

        structure = gcn_norm(index, weights, len(x))
        return self.second(self.first(x, *structure).relu(), *structure)

    def tuned(self, features: torch.Tensor) -> torch.Tensor:
        """Freezes the weights and takes XW out of the model, as XLA takes it out of our loop. Returns XW."""
        self.requires_grad_(False)
        messages, self.first.lin = self.first.lin(features), torch.nn.Identity()
        return messages


def prbcd(file: str, effort: float, style: str, steps: int, timed_steps: int) -> Timing:
    """A whole attack of `steps` steps. If fewer are timed, the median step stands for each of the others."""
    from torch_geometric.contrib.nn import PRBCDAttack

    graph, starts = read_graph(file), []
    labels, index = on_device(graph.labels), on_device(np.r_[graph.edges, graph.edges[:, ::-1]].T)
    features = on_device(graph.features.toarray())
    victim = WeightedGcn(features.shape[1], int(labels.max()) + 1).to(DEVICE)
    order, optimizer = torch.randperm(len(labels), device=DEVICE), torch.optim.Adam(victim.parameters(), 0.02)
    train, test = order[: len(order) // 10], order[len(order) // 5 :]
    for _ in range(3):  # A step costs the same however well the victim was trained.
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(victim(features, index)[train], labels[train]).backward()
        optimizer.step()
    features = victim.tuned(features) if style == "tuned" else features

    def note_step(module: torch.nn.Module, inputs: tuple[torch.Tensor, ...]) -> None:
        if inputs[2].requires_grad:
            synchronize()
            starts.append(time.perf_counter())

    victim.register_forward_pre_hook(note_step)
    resampling = int(0.8 * timed_steps)
    attack = PRBCDAttack(victim, 250_000, timed_steps, resampling, lr=2000, log=False)
    seconds = clock(attack.attack, features, index, labels, len(graph.edges) // 20, test) + clock(synchronize)
    drawing, tuning = (np.median(part) for part in np.split(np.diff(starts), [resampling - 1]))
    return Timing(float(seconds + (steps - timed_steps) * (0.8 * drawing + 0.2 * tuning)))


def metattack_flip(file: str, effort: float) -> Timing:
    """One flip of Meta-Self without the degree test, on sparse features, which are its faster path."""
    graph = read_graph(file)
    (n, width), classes = graph.features.shape, int(graph.labels.max()) + 1
    # Of its surrogate it reads only the sizes, and the outputs from which it takes labels.
    surrogate = types.SimpleNamespace(
        nfeat=width,
        hidden_sizes=[16],
        nclass=classes,
        with_relu=False,
        output=torch.randn(n, classes).to(DEVICE),
    )
    train, others = np.split(np.random.default_rng(0).permutation(n), [n // 10])
    adjacency = on_device(adjacency_of(graph.edges, n).toarray()).cpu()

    def run(flips: int) -> None:
        method = _mettack().Metattack(surrogate, n, lambda_=0, device=DEVICE).to(DEVICE)
        method.attack(sp.csr_matrix(graph.features), adjacency, graph.labels, train, others, flips, False)
        synchronize()

    first = clock(run, 1)
    return Timing(clock(run, 3) / 3, first)


def _mettack() -> types.ModuleType:
    """That one module. Its package imports all other attacks, which need libraries that it does not."""
    name = "deeprobust.graph.global_attack"
    spec = importlib.util.find_spec(name)
    package = sys.modules[name] = importlib.util.module_from_spec(spec)  # type: ignore[arg-type]
    vars(package)["BaseAttack"] = importlib.import_module(f"{name}.base_attack").BaseAttack
    return importlib.import_module(f"{name}.mettack")
