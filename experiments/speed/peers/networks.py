"""Two-layer networks. `prepare` turns a graph into what `forward` takes, once for all epochs."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
import torch
import torch.nn.functional as F

from experiments.speed.peers.device import DEVICE, ON_GPU, on_device, random_words
from experiments.speed.peers.graph import HostGraph, adjacency_of, with_bridges
from experiments.speed.peers.products import Product, csr

# From pairs and their bridges' features to the real nodes' outputs.
Bridged = Callable[[np.ndarray, torch.Tensor], torch.Tensor]

_DENSE_FROM = 0.05 if ON_GPU else 0.25


class Stock(torch.nn.Module):
    """PyTorch Geometric's layers."""

    def __init__(self, layer: str, inputs: int, hidden: int, outputs: int) -> None:
        from torch_geometric import nn  # Imported here, so that the tuned peer does not pay for it.

        super().__init__()
        # GCNConv(cached=True) would tie the layer to one graph; normalising in `prepare` saves the same work.
        kind, options = {
            "gcn": (nn.GCNConv, {"normalize": False}),
            "gat": (nn.GATConv, {}),
            "sage": (nn.SAGEConv, {}),
        }[layer]
        self.layer = layer
        self.first, self.second = kind(inputs, hidden, **options), kind(hidden, outputs, **options)

    def prepare(self, graph: HostGraph) -> tuple[torch.Tensor, ...]:
        from torch_geometric.nn.conv.gcn_conv import gcn_norm

        index = on_device(np.concatenate([graph.edges, graph.edges[:, ::-1]]).T)
        structure = {
            "gcn": lambda: gcn_norm(index, num_nodes=graph.num_nodes),
            "gat": lambda: (index,),
            # SAGEConv aggregates before it projects. From an edge index that takes 17 GB on Physics.
            "sage": lambda: (csr(adjacency_of(graph.edges, graph.num_nodes)),),
        }[self.layer]()
        return on_device(graph.features.toarray()), *structure

    def forward(self, features: torch.Tensor, *structure: torch.Tensor, dropout: float = 0.0) -> torch.Tensor:
        return self.second(F.dropout(self.first(features, *structure).relu(), dropout), *structure)

    def with_and_without_dropout(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The outputs for training, which drop half of the hidden values, and those for validation."""
        with torch.no_grad():
            plain = self(*inputs)
        return self(*inputs, dropout=0.5), plain

    def bridged(self, graph: HostGraph, inputs: tuple[torch.Tensor, ...]) -> Bridged:
        return lambda pairs, rows: self(*self.prepare(with_bridges(graph, pairs, rows.cpu().numpy())))


class Tuned(torch.nn.Module):
    """A GCN on sparse products."""

    def __init__(self, layer: str, inputs: int, hidden: int, outputs: int) -> None:
        assert layer == "gcn"
        super().__init__()
        kernels = [torch.empty(inputs, hidden), torch.empty(hidden, outputs)]
        self.kernels = torch.nn.ParameterList(map(torch.nn.init.xavier_uniform_, kernels))
        self.biases = torch.nn.ParameterList([torch.zeros(hidden), torch.zeros(outputs)])

    def prepare(self, graph: HostGraph) -> tuple[torch.Tensor, ...]:
        looped = adjacency_of(graph.edges, graph.num_nodes) + sp.eye_array(graph.num_nodes, dtype=np.float32)
        scale, features = sp.diags_array(looped.sum(1) ** -0.5), graph.features
        normalized = csr(scale @ looped @ scale)
        if features.nnz > _DENSE_FROM * np.prod(features.shape):
            dense = on_device(features.toarray())
            return dense, dense.T, normalized
        return csr(features), csr(features.T), normalized

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self._second(self._first(*inputs), self.kernels[1], inputs[-1])

    def with_and_without_dropout(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """As `Stock`'s, but the two share the first layer."""
        hidden, kernel, adjacency = self._first(*inputs), self.kernels[1], inputs[-1]
        with torch.no_grad():
            plain = self._second(hidden, kernel, adjacency)
        if ON_GPU:  # There PyTorch's own dropout is a single kernel.
            return self._second(F.dropout(hidden, 0.5), kernel, adjacency), plain
        is_kept = random_words(hidden.numel() // 8).view(torch.uint8).view_as(hidden).bitwise_and_(1).float()
        return self._second(hidden * is_kept, 2 * kernel, adjacency), plain

    def bridged(self, graph: HostGraph, inputs: tuple[torch.Tensor, ...]) -> Bridged:
        """Bridges go around the clean matrix, and the clean features are projected once."""
        (features, _, adjacency), nodes = inputs, graph.num_nodes
        degrees = on_device(np.bincount(graph.edges.ravel(), minlength=nodes)[:, None] + 1).float()
        projected = features @ self.kernels[0]

        def outputs(pairs: np.ndarray, rows: torch.Tensor) -> torch.Tensor:
            ends = on_device(pairs)
            scale = degrees.index_add(0, ends.ravel(), torch.ones(ends.numel(), 1, device=DEVICE)).rsqrt()
            rescale, shares = scale * degrees.sqrt(), scale[ends] / 3**0.5  # A bridge's looped degree is 3.

            def spread(real: torch.Tensor, fake: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
                clean, received = rescale * (adjacency @ (rescale * real)), shares * fake[:, None]
                at_bridges = fake / 3 + (shares * real[ends]).sum(1)
                return clean.index_add_(0, ends.ravel(), received.flatten(0, 1)), at_bridges

            first = spread(projected, rows @ self.kernels[0])
            second, _ = spread(*((part + self.biases[0]).relu_() @ self.kernels[1] for part in first))
            return second + self.biases[1]

        return outputs

    def _first(
        self, features: torch.Tensor, transposed: torch.Tensor, adjacency: torch.Tensor
    ) -> torch.Tensor:
        projected = Product.apply(features, transposed, self.kernels[0])
        return Product.apply(adjacency, adjacency, projected).add_(self.biases[0]).relu_()

    def _second(self, hidden: torch.Tensor, kernel: torch.Tensor, adjacency: torch.Tensor) -> torch.Tensor:
        return Product.apply(adjacency, adjacency, hidden @ kernel).add_(self.biases[1])


NETWORKS: dict[str, type[Stock | Tuned]] = {"stock": Stock, "gathered": Tuned, "tuned": Tuned}
