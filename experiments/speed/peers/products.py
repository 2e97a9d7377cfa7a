"""Sparse products and pair scores whose gradients are products too, on patterns that are sorted once."""

from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from experiments.speed.peers.device import on_device


def csr(matrix: sp.sparray) -> torch.Tensor:
    matrix = matrix.tocsr().sorted_indices()
    parts = matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32), matrix.data.astype(np.float32)
    return torch.sparse_csr_tensor(*map(on_device, parts), matrix.shape, check_invariants=False)


class Product(torch.autograd.Function):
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


class SignedPairs:
    """Edges and non-edges as one n × 2n pattern. The non-edges lie in its right half."""

    def __init__(self, edges: np.ndarray, non_edges: np.ndarray, num_nodes: int) -> None:
        pairs = np.concatenate([edges, non_edges + [0, num_nodes]])
        pattern = sp.csr_array((np.ones(len(pairs)), pairs.T), (num_nodes, 2 * num_nodes))
        self.matrix = csr(pattern)
        self.signs = on_device(np.where(pattern.indices < num_nodes, 1, -1).astype(np.float32))
        slots = sp.csr_array((np.arange(pattern.nnz), pattern.indices, pattern.indptr), pattern.shape)
        slots = slots.T.tocsr()
        self.transposed, self.transposed_slots = csr(slots), on_device(slots.data)
        self.nodes = on_device(np.arange(num_nodes))

    def scores(self, embeddings: torch.Tensor, shift: torch.Tensor | int = 0) -> torch.Tensor:
        """z_u · z_v for each edge, and z_u · z_(v + shift) for each non-edge, in the order of `signs`."""
        return _PairScores.apply(self, embeddings, shift)


def sampled_product(pattern: torch.Tensor, left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    """The entries of left @ right.T that the pattern stores."""
    return torch.sparse.sampled_addmm(pattern, left, right.T, beta=0).values()


class _PairScores(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, pairs: SignedPairs, left: torch.Tensor, shift: torch.Tensor) -> torch.Tensor:
        left = left.contiguous()
        right = torch.cat([left, left.index_select(0, (pairs.nodes + shift) % len(left))])
        context.saved = pairs, right, shift
        return sampled_product(pairs.matrix, left, right)

    @staticmethod
    def backward(context: Any, grad: torch.Tensor) -> tuple[None, torch.Tensor, None]:
        pairs, right, shift = context.saved
        left, _ = right.chunk(2)
        transposed = _with_values(pairs.transposed, grad.index_select(0, pairs.transposed_slots))
        plain, rotated = (transposed @ left).chunk(2)
        total = _with_values(pairs.matrix, grad) @ right
        return None, total.add_(plain).add_(rotated.index_select(0, (pairs.nodes - shift) % len(left))), None


def _with_values(pattern: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    parts = pattern.crow_indices(), pattern.col_indices(), values.contiguous()
    return torch.sparse_csr_tensor(*parts, pattern.shape, device=values.device, check_invariants=False)
