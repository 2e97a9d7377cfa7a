"""Translates a PyTorch model to JAX, by recording what it does to the features of a tiny graph.

Tensor functions are translated by name. Work along the edges is taken whole, at each layer's `propagate`: if
it multiplies by a known matrix, as most layers do, trying it on random numbers shows which.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
import torch
from jaxtyping import Array, Float

from jgraphatk.graph import GraphArrays
from jgraphatk.models.pytorch.messages import PRODUCTS, additive_scores, attention, dot_scores
from jgraphatk.models.pytorch.operations import OPERATIONS, dense
from jgraphatk.models.pytorch.running import LOCK, TorchModel, tensors_in

_NODES = 37  # No usual width, so that an axis of this length is that of the nodes.
_RESHAPES = {"view", "reshape", "flatten", "squeeze", "unsqueeze"}
_READS_VALUES = {"bool", "float", "int", "item", "tolist", "numpy", "array"}


class Untranslatable(Exception):
    """The model does something that has no translation. The message says what."""


@dataclasses.dataclass(frozen=True)
class _Value:
    """A result of an earlier step or, under a negative index, a constant."""

    index: int
    part: int | None = None


_FEATURES, _ADJACENCY = _Value(0), _Value(1)
_OF_EDGES = "a function of the edges outside a layer's messages"


class _Step(NamedTuple):
    function: Callable[..., Any]
    arguments: tuple[tuple[Any, ...], dict[str, Any]]


@dataclasses.dataclass(frozen=True)
class Program:
    """A model's steps in JAX. It is called with its constants and a graph."""

    steps: Sequence[_Step]
    result: _Value

    def __call__(self, constants: Sequence[Array], graph: GraphArrays) -> Float[Array, "n classes"]:
        values: list[Any] = [graph.features, graph.adjacency]

        def looked_up(leaf: Any) -> Any:
            if not isinstance(leaf, _Value):
                return leaf
            value = values[leaf.index] if leaf.index >= 0 else constants[~leaf.index]
            return value if leaf.part is None else value[leaf.part]

        with jax.numpy_rank_promotion("allow"):  # As in PyTorch.
            for function, arguments in self.steps:
                given, keywords = jax.tree.map(looked_up, arguments)
                values.append(function(*given, **keywords))
            return dense(looked_up(self.result))


def translate(model: TorchModel, width: int) -> tuple[Program, list[np.ndarray]]:
    """The program and its constants, for graphs with that many features. Its results are not yet checked.

    Raises:
      Untranslatable: if the model's logits depend on a function that has no translation.
    """
    recorder = _Recorder(width, model.dtype)
    with LOCK, torch.no_grad():
        module = model.copy()
        for layer in module.modules():
            if hasattr(layer, "propagate") and hasattr(layer, "edge_updater"):
                recorder.watch(layer)
        with recorder:
            logits = model.forward(module, recorder.x, recorder.edge_index)
    if isinstance(result := recorder.source(logits), str):
        raise Untranslatable(f"it uses {result}")
    if recorder.has_read_values:
        raise Untranslatable("it reads the values of a tensor in Python")
    return Program(recorder.steps, result), recorder.constants


class _Recorder(torch.overrides.TorchFunctionMode):
    """Follows each tensor that comes from the graph: to a step, or to the words for why it has none."""

    def __init__(self, width: int, dtype: torch.dtype) -> None:
        super().__init__()
        self.random = np.random.default_rng(0)
        upper = np.triu(self.random.random((_NODES, _NODES)) < 0.1, 1)
        upper[0] = False  # A node without edges.
        self.adjacency = (upper | upper.T).astype(float)
        self.x = torch.tensor(self.random.random((_NODES, width)), dtype=dtype)
        self.edge_index = torch.tensor(np.array(self.adjacency.nonzero()))
        self.steps: list[_Step] = []
        self.constants: list[np.ndarray] = []
        self.sources: dict[int, tuple[_Value | str, Any]] = {}  # Holding a tensor keeps its id from reuse.
        self.note(self.x, _FEATURES)
        self.note(self.edge_index, _OF_EDGES)
        self.is_paused = self.has_read_values = False

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        name, keywords = getattr(function, "__name__", ""), keywords or {}
        result = function(*arguments, **keywords)
        followed = self.followed((arguments, keywords))
        if self.is_paused or not followed:
            return result
        name, changed = name.strip("_"), arguments[0] if name == "__setitem__" else result
        if name in _READS_VALUES and not torch.is_tensor(result) and self.source(followed[0]) != _OF_EDGES:
            self.has_read_values = True
        if name in _RESHAPES:
            shape = (-1, *result.shape[1:]) if result.shape[:1] == (_NODES,) else tuple(result.shape)
            name, arguments, keywords = "reshape", (arguments[0], shape), {}
        if name == "getitem" and isinstance(arguments[1], slice) and arguments[1].stop == _NODES:
            arguments = arguments[0], slice(arguments[1].start, None, arguments[1].step)
        if tensors_in(changed):
            self.record(changed, OPERATIONS.get(name), f"the function {name}", *arguments, **keywords)
        return result

    def watch(self, layer: Any) -> None:
        """Makes a layer's message passing one step."""
        propagate, edge_updater = layer.propagate, layer.edge_updater
        scored: dict[str, Any] = {}

        def on_edge_update(*arguments: Any, **keywords: Any) -> Any:
            scored.update(keywords)
            return edge_updater(*arguments, **keywords)

        def on_propagate(edge_index: Any, *arguments: Any, **keywords: Any) -> Any:
            self.is_paused, run = True, functools.partial(propagate, edge_index, *arguments)
            result = run(**keywords)
            function, *inputs = _attention(layer, scored, keywords) or self.product(run, keywords)
            self.record(result, function, f"the messages of {type(layer).__name__}", _ADJACENCY, *inputs)
            self.is_paused = False
            return result

        layer.propagate, layer.edge_updater = on_propagate, on_edge_update

    def product(self, propagate: Callable[..., Any], keywords: dict[str, Any]) -> tuple[Any, ...]:
        """Which of `PRODUCTS` a layer's `propagate` is, if any, and the tensor that it multiplies."""
        for x in self.followed(keywords):
            if x.ndim == 2 and len(x) == _NODES and x.is_floating_point():
                probe = self.random.normal(size=x.shape)
                swapped = functools.partial(_swapped, x, torch.tensor(probe, dtype=x.dtype))
                found = propagate(**jax.tree.map(swapped, keywords))
                for product in PRODUCTS if getattr(found, "shape", None) == x.shape else ():
                    expected = product.times(self.adjacency, self.adjacency.sum(1), probe)
                    if np.allclose(found.double().numpy(), expected, atol=1e-4):
                        return product, x
        return (None,)

    def record(self, result: Any, function: Any, what: str, /, *arguments: Any, **keywords: Any) -> None:
        """Adds the step that makes `result`, or notes why there can be none."""
        sources = [self.source(tensor) for tensor in self.followed((arguments, keywords))]
        reasons = [source for source in sources if isinstance(source, str)]
        if reasons or function is None:
            for tensor in tensors_in(result):
                self.note(tensor, (reasons or [what])[0])
            return
        self.steps.append(_Step(function, jax.tree.map(self.source, (arguments, keywords))))
        for part, tensor in enumerate(tensors_in(result)):
            self.note(tensor, _Value(len(self.steps) + 1, None if tensor is result else part))

    def source(self, leaf: Any) -> Any:
        """What stands for an argument in a step. A tensor that is not from the graph becomes a constant."""
        if not torch.is_tensor(leaf):
            return leaf
        if id(leaf) in self.sources:
            return self.sources[id(leaf)][0]
        self.constants.append(
            (leaf.float() if leaf.is_floating_point() else leaf).to_dense().numpy(force=True).copy()
        )
        return _Value(-len(self.constants))

    def followed(self, tree: Any) -> list[torch.Tensor]:
        return [leaf for leaf in tensors_in(tree) if id(leaf) in self.sources]

    def note(self, tensor: torch.Tensor, source: _Value | str) -> None:
        self.sources[id(tensor)] = source, tensor


def _attention(layer: Any, scored: dict[str, Any], given: dict[str, Any]) -> tuple[Any, ...] | None:
    """The function for an attention layer of PyTorch Geometric, and its inputs."""
    kinds = {kind.__name__ for kind in type(layer).__mro__ if kind.__module__.startswith("torch_geometric.")}
    if "TransformerConv" in kinds:
        return functools.partial(attention, dot_scores, False), given["value"], given["query"], given["key"]
    if not kinds & {"GATConv", "GATv2Conv"}:
        return None
    senders, receivers = scored["alpha" if "GATConv" in kinds else "x"]
    vectors = torch.ones(1, layer.heads, 1) if "GATConv" in kinds else layer.att
    scores = functools.partial(additive_scores, slope=layer.negative_slope)
    return (
        functools.partial(attention, scores, layer.add_self_loops),
        given["x"][0],
        receivers,
        senders,
        vectors,
    )


def _swapped(old: Any, new: Any, leaf: Any) -> Any:
    return new if leaf is old else leaf
