"""Runs a model on wide features with no other tensor of their size.

Given `edge_index`, a first layer of GraphSAGE lays out 17 GB of messages on Physics.
"""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import torch

MOST_VALUES = 2**25  # In a tensor that could be spared.


def bound_memory(layer: torch.nn.Module) -> None:
    """Changes how a layer is run, if it is one of the library's own, and not what it computes."""
    if getattr(layer, "fuse", False) and type(layer).__module__.startswith("torch_geometric."):
        layer.register_propagate_forward_pre_hook(_as_matrix)
        if type(layer).__name__ == "SAGEConv" and layer.flow == "source_to_target" and not layer.project:
            layer.forward = functools.partial(_in_pieces, layer.forward)


def gradient_at(
    rows: torch.Tensor,
    columns: torch.Tensor,
    function: Callable[..., torch.Tensor],
    x: torch.Tensor,
    *more: Any,
) -> torch.Tensor:
    """Some entries of the gradient of function(x, *more) in x. A linear layer's share is never dense."""
    with _LinearLayers(x.requires_grad_()) as layers:
        total = function(x, *more)
    entries = torch.zeros(len(rows))
    if not total.requires_grad:
        return entries
    whole, *slopes = torch.autograd.grad(total, [x, *layers.outputs], allow_unused=True)
    for slope, weight in zip(slopes, layers.weights, strict=True):
        for part in torch.arange(len(rows)).split(2**16) if slope is not None else ():
            entries[part] += (slope[rows[part]] * weight.T[columns[part]]).sum(1)
    return entries if whole is None else entries + whole[rows, columns].float()


class _LinearLayers(torch.overrides.TorchFunctionMode):
    """Ends the way back to x at the outputs of the linear layers that read it."""

    def __init__(self, x: torch.Tensor) -> None:
        super().__init__()
        self.x = x
        self.outputs: list[torch.Tensor] = []
        self.weights: list[torch.Tensor] = []

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        if function is not torch.nn.functional.linear or keywords or arguments[0] is not self.x:
            return function(*arguments, **keywords or {})
        self.outputs.append(function(*arguments).detach().requires_grad_())
        self.weights.append(arguments[1].detach())
        return self.outputs[-1].clone()  # The model may change it in place.


def _in_pieces(
    forward: Callable[..., torch.Tensor], x: Any, edge_index: Any, size: Any = None
) -> torch.Tensor:
    """A few receivers at a time, so that the neighbours' means are never as large as the features."""
    if not (_is_strided(x) and _is_strided(edge_index) and size is None and x.numel() > MOST_VALUES):
        return forward(x, edge_index, size)
    pieces, rows = [], max(1, MOST_VALUES // x.shape[1])
    for start in range(0, len(x), rows):
        edges = edge_index[:, edge_index[1] // rows == start // rows] - torch.tensor([[0], [start]])
        pieces.append(forward((x, x[start : start + rows]), edges))
    return torch.cat(pieces)


def _as_matrix(layer: Any, inputs: tuple) -> tuple | None:
    """Puts a sparse matrix in the place of `edge_index`. The layer then sums without making messages."""
    edge_index, size, keywords = inputs
    x, weights = keywords.get("x"), keywords.get("edge_weight")
    senders, receivers = x if isinstance(x, tuple) else (x, x)
    is_sum = layer.aggr in ("add", "sum", "mean") and keywords.keys() <= {"x", "edge_weight"}
    if not (
        is_sum
        and layer.flow == "source_to_target"
        and all(map(_is_strided, (senders, receivers, edge_index)))
    ):
        return None
    if edge_index.shape[1] * senders.shape[1] <= MOST_VALUES:
        return None
    weights = senders.new_ones(edge_index.shape[1]) if weights is None else weights
    with warnings.catch_warnings(action="ignore"):  # PyTorch calls its CSR tensors a beta.
        matrix = torch.sparse_coo_tensor(edge_index.flip(0), weights, (len(receivers), len(senders)))
        return matrix.to_sparse_csr(), size, keywords


def _is_strided(value: Any) -> bool:
    return torch.is_tensor(value) and value.layout == torch.strided and value.ndim == 2
