"""Two-layer networks. `prepare` turns a graph into what `forward` takes, once for all epochs."""

from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
import torch.nn.functional as F

from experiments.speed.peers.device import on_device
from experiments.speed.peers.graph import HostGraph, adjacency_of

_DENSE_FROM = 0.25


class Stock(torch.nn.Module):
    """PyTorch Geometric's layers."""

    def __init__(self, layer: str, inputs: int, hidden: int, outputs: int, dropout: float) -> None:
        from torch_geometric import nn  # Imported here, so that the tuned peer does not pay for it.

        super().__init__()
        # GCNConv(cached=True) would tie the layer to one graph; normalising in `prepare` saves the same work.
        kind, options = {
            "gcn": (nn.GCNConv, {"normalize": False}),
            "gat": (nn.GATConv, {}),
            "sage": (nn.SAGEConv, {}),
        }[layer]
        self.layer, self.dropout = layer, dropout
        self.first, self.second = kind(inputs, hidden, **options), kind(hidden, outputs, **options)

    def prepare(self, graph: HostGraph) -> tuple[torch.Tensor, ...]:
        from torch_geometric.nn.conv.gcn_conv import gcn_norm

        index = on_device(np.concatenate([graph.edges, graph.edges[:, ::-1]]).T)
        structure = {
            "gcn": lambda: gcn_norm(index, num_nodes=graph.num_nodes),
            "gat": lambda: (index,),
            # SAGEConv aggregates before it projects. From an edge index that takes 17 GB on Physics.
            "sage": lambda: (_csr(adjacency_of(graph.edges, graph.num_nodes)),),
        }[self.layer]()
        return on_device(graph.features.toarray()), *structure

    def forward(self, features: torch.Tensor, *structure: torch.Tensor) -> torch.Tensor:
        hidden = self.first(features, *structure).relu()
        return self.second(F.dropout(hidden, self.dropout, self.training), *structure)


class Tuned(torch.nn.Module):
    """A GCN on sparse products."""

    def __init__(self, layer: str, inputs: int, hidden: int, outputs: int, dropout: float) -> None:
        assert layer == "gcn"
        super().__init__()
        kernels = [torch.empty(inputs, hidden), torch.empty(hidden, outputs)]
        self.kernels = torch.nn.ParameterList(map(torch.nn.init.xavier_uniform_, kernels))
        self.biases = torch.nn.ParameterList([torch.zeros(hidden), torch.zeros(outputs)])
        self.dropout = dropout

    def prepare(self, graph: HostGraph) -> tuple[torch.Tensor, ...]:
        looped = adjacency_of(graph.edges, graph.num_nodes) + sp.eye_array(graph.num_nodes, dtype=np.float32)
        scale, features = sp.diags_array(looped.sum(1) ** -0.5), graph.features
        normalized = _csr(scale @ looped @ scale)
        if features.nnz > _DENSE_FROM * np.prod(features.shape):
            dense = on_device(features.toarray())
            return dense, dense.T, normalized
        return _csr(features), _csr(features.T), normalized

    def forward(
        self, features: torch.Tensor, transposed: torch.Tensor, adjacency: torch.Tensor
    ) -> torch.Tensor:
        def spread(messages: torch.Tensor) -> torch.Tensor:
            return _Product.apply(adjacency, adjacency, messages)

        hidden = (spread(_Product.apply(features, transposed, self.kernels[0])) + self.biases[0]).relu()
        return spread(F.dropout(hidden, self.dropout, self.training) @ self.kernels[1]) + self.biases[1]


NETWORKS: dict[str, type[Stock | Tuned]] = {"stock": Stock, "tuned": Tuned}


class _Product(torch.autograd.Function):
    """matrix @ dense, whose gradient uses a transpose that was made beforehand."""

    @staticmethod
    def forward(
        context: Any, matrix: torch.Tensor, transposed: torch.Tensor, dense: torch.Tensor
    ) -> torch.Tensor:
        context.transposed = transposed
        return matrix @ dense

    @staticmethod
    def backward(context: Any, grad: torch.Tensor) -> tuple[None, None, torch.Tensor]:
        return None, None, context.transposed @ grad


def _csr(matrix: sp.sparray) -> torch.Tensor:
    matrix = matrix.tocsr().sorted_indices()
    parts = matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32), matrix.data
    return torch.sparse_csr_tensor(*map(on_device, parts), matrix.shape, check_invariants=False)
