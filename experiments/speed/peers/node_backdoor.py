"""UGBA's loop on unbounded rows, with our generator and surrogate: a step of each, and keeping the best.

"stock" builds the triggered graph and hands it to PyTorch Geometric's layers. "tuned" takes our shortcuts:
sparse features, triggers as blocks beside the clean adjacency, and rows that are never multiplied out.
"""

import copy

import scipy.sparse as sp
import torch
from torch.nn import functional

from experiments.speed.peers.device import DEVICE, on_device, synchronize
from experiments.speed.peers.graph import HostGraph, adjacency_of, read_graph
from experiments.speed.peers.products import Product, csr
from experiments.speed.timing import Timing, per_call

_WIDTH, _HIDDEN, _OUTER = 64, 32, 512
_BETA, _THETA = 50.0, 0.5
_ENDS = [0, 1, 1, 2], [1, 2, 3, 3]  # Of a trigger's edges. 0 is the host.


class Generator(torch.nn.Module):
    def __init__(self, features: int) -> None:
        super().__init__()
        self.hidden, self.links = torch.nn.Linear(features, _WIDTH), torch.nn.Linear(_WIDTH, 3)
        self.head = torch.nn.Linear(_WIDTH, 3 * features)

    def weights(self, codes: torch.Tensor) -> torch.Tensor:
        """Of each trigger's four edges."""
        soft = self.links(codes).sigmoid()
        return functional.pad((soft > 0.5).float() + (soft - soft.detach()), (1, 0), value=1.0)


class Stock(torch.nn.Module):
    """The surrogate: from a generator and hosts to logits, and the triggers' edge weights and cosines."""

    def __init__(self, graph: HostGraph) -> None:
        from torch_geometric.nn import GCNConv

        super().__init__()
        self.first = GCNConv(graph.features.shape[1], _HIDDEN, normalize=False)
        self.second = GCNConv(_HIDDEN, int(graph.labels.max()) + 1, normalize=False)
        self.prepare(graph)

    def prepare(self, graph: HostGraph) -> None:
        self.features, self.edges = on_device(graph.features.toarray()), on_device(graph.edges.T)

    def forward(self, generator: Generator, hosts: torch.Tensor, training: bool) -> tuple[torch.Tensor, ...]:
        from torch_geometric.nn.conv.gcn_conv import gcn_norm

        n, width = self.features.shape
        with torch.set_grad_enabled(not training):
            codes = generator.hidden(own := self.features[hosts]).relu()
            rows, weights = generator.head(codes).view(-1, 3, width), generator.weights(codes)
        nodes = torch.column_stack([hosts, n + torch.arange(3 * len(hosts), device=DEVICE).view(-1, 3)])
        index = torch.cat([self.edges, torch.stack([nodes[:, end].ravel() for end in _ENDS])], 1)
        both = functional.pad(weights.ravel(), (self.edges.shape[1], 0), value=1.0).repeat(2)
        structure = gcn_norm(torch.cat([index, index.flip(0)], 1), both, n + 3 * len(hosts))
        hidden = self.first(torch.cat([self.features, rows.flatten(0, 1)]), *structure).relu()
        logits = self.second(hidden, *structure)
        if training:
            return (logits,)
        units = functional.normalize(torch.cat([own[:, None], rows], 1), dim=2)
        return logits, weights, (units @ units.mT)[:, *_ENDS]


class Tuned(Stock):
    def prepare(self, graph: HostGraph) -> None:
        looped = adjacency_of(graph.edges, graph.num_nodes) + sp.eye_array(graph.num_nodes)
        self.sparse, self.looped = (csr(graph.features), csr(graph.features.T)), csr(looped)
        self.degrees = on_device(looped.sum(1)).float()
        self.lengths = on_device(graph.features.power(2).sum(1) ** 0.5).float().clamp(min=1e-9)

    def forward(self, generator: Generator, hosts: torch.Tensor, training: bool) -> tuple[torch.Tensor, ...]:
        def times_features(matrix: torch.Tensor) -> torch.Tensor:
            return Product.apply(*self.sparse, matrix.contiguous())

        with torch.set_grad_enabled(not training):
            hidden = (times_features(generator.hidden.weight.T)[hosts] + generator.hidden.bias).relu()
            codes, weights = functional.pad(hidden, (0, 1), value=1.0), generator.weights(hidden)
            head = torch.column_stack([generator.head.weight, generator.head.bias]).view(3, -1, _WIDTH + 1).mT
        block = torch.zeros(len(hosts), 4, 4, device=DEVICE)
        block[:, *_ENDS] = weights
        block = block + block.mT + torch.diag(torch.tensor([0.0, 1, 1, 1], device=DEVICE))
        real = self.degrees.index_add(0, hosts, weights[:, 0]).rsqrt()[:, None]
        new = block[:, 1:].sum(2, keepdim=True).rsqrt()

        def spread(old: torch.Tensor, added: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
            local = block @ torch.cat([(old := real * old)[hosts, None], new * added], 1)
            whole = Product.apply(self.looped, self.looped, old).index_add(0, hosts, local[:, 0])
            return real * whole, new * local[:, 1:]

        kernel = self.first.lin.weight.T
        parts = spread(times_features(kernel), (codes @ (head @ kernel)).transpose(0, 1))
        logits = (
            spread(*(self.second.lin((part + self.first.bias).relu()) for part in parts))[0]
            + self.second.bias
        )
        if training:
            return (logits,)

        def dots(u: int, v: int) -> torch.Tensor:
            return ((codes @ (head[u] @ head[v].T)) * codes).sum(1)

        lengths = torch.stack([self.lengths[hosts], *(dots(u, u).sqrt() for u in range(3))], 1)
        outer = (times_features(head[0].T)[hosts] * codes).sum(1)
        products = torch.stack([outer, dots(0, 1), dots(0, 2), dots(1, 2)], 1)
        return logits, weights, products / (lengths[:, _ENDS[0]] * lengths[:, _ENDS[1]])


def ugba_step(file: str, effort: float, style: str, hosts: int) -> Timing:
    """One step of the surrogate and one of the generator, with 20% of the nodes for training."""
    graph = read_graph(file)
    generator = Generator(graph.features.shape[1]).to(DEVICE)
    surrogate = {"stock": Stock, "tuned": Tuned}[style](graph).to(DEVICE)
    order, size = torch.randperm(graph.num_nodes, device=DEVICE), graph.num_nodes // 5
    train, triggered = order[:size], order[size:][: hosts + _OUTER]
    labels, best = on_device(graph.labels).index_fill(0, triggered, 0), {"loss": torch.inf}
    inner, outer = (
        torch.optim.Adam(network.parameters(), 0.01, weight_decay=5e-4, fused=True)
        for network in (surrogate, generator)
    )

    def descend(optimizer: torch.optim.Optimizer, loss: torch.Tensor) -> None:
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    def step() -> None:
        (logits,), nodes = (
            surrogate.requires_grad_()(generator, triggered[:hosts], True),
            order[: size + hosts],
        )
        descend(inner, functional.cross_entropy(logits[nodes], labels[nodes]))
        logits, weights, cosines = surrogate.requires_grad_(False)(generator, triggered, False)
        nodes, penalty = torch.cat([train, triggered]), (_THETA - cosines[weights > 0.5]).relu().mean()
        descend(outer, loss := functional.cross_entropy(logits[nodes], labels[nodes]) + _BETA * penalty)
        if loss < best["loss"]:
            best.update(loss=loss.item(), weights=copy.deepcopy(generator.state_dict()))
        synchronize()

    return per_call(step, effort)
