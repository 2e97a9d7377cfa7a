"""Running a user's model in PyTorch itself."""

import copy
import inspect
import re
import threading
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from jaxtyping import Float

from jgraphatk.errors import SettingError
from jgraphatk.models.pytorch.memory import bound_memory, gradient_at
from jgraphatk.sparse import Entries

# One model runs at a time: each holds dense features, and building one changes PyTorch's global state.
LOCK = threading.RLock()

_EDGES = re.compile("edge_ind|edges$|adj|^ei$")
_LEAST_PROBABILITY = 1e-30


class HostGraph(NamedTuple):
    """A graph's two matrices. Edges count if they weigh over ½."""

    features: Entries
    adjacency: Entries

    def tensors(self, shape: tuple[int, int], dtype: torch.dtype) -> tuple[torch.Tensor, torch.Tensor]:
        """`x` and `edge_index`, which is sorted as PyTorch Geometric sorts it."""
        rows, columns, values = self.features
        x = torch.from_numpy(sp.coo_array((values, (rows, columns)), shape).toarray()).to(dtype)
        rows, columns, weights = self.adjacency
        edges = sp.csr_array((weights, (rows, columns)), (shape[0], shape[0])) > 0.5
        return x, torch.from_numpy(np.array(edges.nonzero(), np.int64))


class TorchModel:
    """A module as a function from a graph to logits, whatever its `forward` takes and returns.

    Args:
      module: in evaluation mode. Each call runs a copy, so that nothing is cached from graph to graph.
      classes: how many the labels name.
    """

    def __init__(self, module: torch.nn.Module, classes: int) -> None:
        self.module, self.classes = module, classes
        self.name = type(module).__name__
        floats = [tensor for tensor in module.parameters() if tensor.is_floating_point()]
        self.dtype = max(floats, key=torch.numel).dtype if floats else torch.float32
        self.gives_probabilities: bool | None = None  # The first graph tells.

    def logits(self, shape: tuple[int, int], graph: HostGraph) -> Float[np.ndarray, "n classes"]:
        """The logits on a graph whose features have that shape."""
        with LOCK, torch.no_grad():
            return self.forward(self.copy(), *graph.tensors(shape, self.dtype)).float().numpy()

    def feature_gradient(self, shape: tuple[int, int], graph: HostGraph, slope: np.ndarray) -> np.ndarray:
        """The gradient of Σ slope · logits in each stored entry of the features."""

        def total(x: torch.Tensor, edge_index: torch.Tensor) -> torch.Tensor:
            return (self.forward(self.copy(), x, edge_index) * torch.tensor(slope)).sum()

        rows, columns = (torch.tensor(part, dtype=torch.int64) for part in graph.features[:2])
        with LOCK, torch.enable_grad():
            return gradient_at(rows, columns, total, *graph.tensors(shape, self.dtype)).numpy()

    def copy(self) -> torch.nn.Module:
        """The module as it was before any call."""
        module = copy.deepcopy(self.module)
        for layer in module.modules():
            bound_memory(layer)
        return module

    def forward(self, module: torch.nn.Module, x: torch.Tensor, edge_index: torch.Tensor) -> torch.Tensor:
        """The logits of a `copy`."""
        given, keywords = _arguments(module, x, edge_index)
        try:
            result = module(*given, **keywords)
        except Exception as error:
            raise SettingError(
                f"{self.name} fails on a graph of {len(x):,} nodes and {x.shape[1]:,} features "
                f"({type(error).__name__}: {error}); check that it was trained on this graph, and that it "
                "takes x and edge_index or a Data of them"
            ) from error
        scores = self._scores(result, len(x))
        if self.gives_probabilities is None:
            add_up = scores.shape[1] == 1 or bool(((scores.sum(1) - 1).abs() < 1e-3).all())
            self.gives_probabilities = add_up and bool(((scores >= 0) & (scores <= 1)).all())
        if scores.shape[1] == 1:
            scores = torch.cat([1 - scores if self.gives_probabilities else 0 * scores, scores], 1)
        return scores.clamp(min=_LEAST_PROBABILITY).log() if self.gives_probabilities else scores

    def _scores(self, result: Any, nodes: int) -> torch.Tensor:
        """The one of the model's outputs that has a score for each node and class."""
        tensors = tensors_in(result)
        shapes = [(nodes, self.classes), *[(nodes, 1), (nodes,)] * (self.classes == 2)]
        fitting = [tensor.reshape(nodes, -1) for tensor in tensors if tensor.shape in shapes]
        if not fitting:
            found = " and ".join(f"the shape {tuple(each.shape)}" for each in tensors) or "no tensor"
            raise SettingError(
                f"{self.name} returned {found}; {nodes:,} nodes need {self.classes} class scores each"
            )
        first, *others = fitting
        if self.gives_probabilities is None and not all(first.argmax(1).equal(o.argmax(1)) for o in others):
            raise SettingError(f"{self.name} returned several tensors of class scores; make it return one")
        return first


def tensors_in(tree: Any) -> list[torch.Tensor]:
    """The tensors in nested tuples, lists and dicts."""
    return list(filter(torch.is_tensor, torch.utils._pytree.tree_leaves(tree)))


def _arguments(module: torch.nn.Module, x: torch.Tensor, edge_index: torch.Tensor) -> tuple[list, dict]:
    """What the module's `forward` takes, by its parameters' names and order."""
    parameters = list(inspect.signature(module.forward).parameters.values())
    named = [p for p in parameters if "VAR" not in p.kind.name]
    if not named:
        return [x, edge_index], {}
    needed = [p.name for p in named if p.default is p.empty or _EDGES.search(p.name)] or [named[0].name]
    if len(needed) == 1 and not re.match("x|feat|input|h$", needed[0]):
        from torch_geometric.data import Data

        return [Data(x=x, edge_index=edge_index)], {}
    given = {name: edge_index for name in needed if _EDGES.search(name)}
    given |= {name: torch.ones_like(edge_index[0], dtype=x.dtype) for name in needed if "weight" in name}
    unnamed = [x, *[edge_index] * (not any(map(_EDGES.search, needed))), *[None] * len(needed)]
    given |= dict(zip([name for name in needed if name not in given], unnamed, strict=False))
    first = [given.pop(named[0].name)] if named[0].name in given else []  # A forward hook may expect that.
    return first, given
