"""Classifiers that users have trained themselves, as victims."""

import importlib.util
import re
import sys
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from flax import serialization
from flax.traverse_util import flatten_dict, unflatten_dict

from jgraphatk.errors import SettingError, warn_once
from jgraphatk.graph import Graph, for_scoring
from jgraphatk.graph.codes import CODES_NOTE
from jgraphatk.models.build import own_module
from jgraphatk.models.networks import RowNormalized
from jgraphatk.models.weights import FLAX, load_weights, weights_format
from jgraphatk.settings.data import NAMED_GRAPHS
from jgraphatk.text import listing
from jgraphatk.training.nodes import Classifier
from jgraphatk.training.trainer import Variables, init_variables

_EDGE_CHANGES = re.compile(
    "self-loops dropped|duplicate edges dropped|one-way edges|(weights.*|edge attributes) ignored|edge_attr"
)
_SCALING = re.compile(r"\d feature columns (scaled|compressed|set to)")


def load_trained(
    model: Any, graph: Graph, weights: str | Path | None = None, *, normalize_features: bool = False
) -> Any:
    """Makes a trained node classifier into a victim, which `make_problem` and `Pipeline` accept.

    Args:
      model: a PyTorch module or a `Classifier`. With `weights`, also a class or function that makes a
        PyTorch module, or anything that `own_network` accepts. It is left as it is.
      graph: the graph that it was trained on, with its labels.
      weights: a file with a PyTorch state dict, safetensors, or what `save_weights` wrote.
      normalize_features: whether it was trained on features whose rows had been scaled to sum to 1.

    Returns:
      A `Classifier` or, for PyTorch, a `TorchClassifier`. Both are differentiable pytrees from a graph to
      logits.

    Raises:
      SettingError: if the weights do not fit the model, or reading has changed the graph.
    """
    path = None if weights is None else Path(weights).expanduser()
    sums = graph.features.sum(1)[graph.feature_counts > 0]
    if not (normalize_features or graph.has_binary_features) and np.allclose(sums, 1, atol=1e-4):
        warn_once(
            "every node's features sum to 1, and a fake node's need not; if your pipeline normalises each "
            "new node, set normalize_features, or the attack is stronger than it could be"
        )
    if isinstance(model, Classifier):
        network, variables = model.model, load_weights(path) if path else model.variables
    else:
        _refuse_changes(graph)
        if path is None or weights_format(path) != FLAX:
            return _from_pytorch(model, graph, path, normalize_features)
        network, variables = own_module(model, graph.num_classes), load_weights(path)
    network = RowNormalized(network) if normalize_features else network
    return Classifier(network, _restored(network, variables, graph))


def is_slow(victim: Any) -> bool:
    """Whether any part of a pytree is a model that `is_slow`, or that attacks must call in PyTorch."""

    def is_one(part: Any) -> bool:
        model = getattr(part, "model", None)
        return getattr(getattr(model, "network", model), "is_slow", not getattr(part, "is_translated", True))

    return any(map(is_one, jax.tree.leaves(victim, is_leaf=is_one)))


def was_scaled(graph: Graph) -> bool:
    """Whether reading has rescaled the graph's features."""
    return any(map(_SCALING.search, graph.notes))


def _from_pytorch(model: Any, graph: Graph, path: Path | None, normalize_features: bool) -> Any:
    if path is None and not ("torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module)):
        raise SettingError("give a trained PyTorch module or a Classifier, or a model and its `weights`")
    if not importlib.util.find_spec("torch"):
        raise SettingError(f"{path} holds PyTorch's weights; install torch and torch_geometric to use them")
    from jgraphatk.training.torch_classifier import torch_classifier

    return torch_classifier(model, graph, path, normalize_features)


def _refuse_changes(graph: Graph) -> None:
    """The figures of a model on another graph than its own would be nobody's."""
    if was_scaled(graph):
        raise SettingError(
            "the features were rescaled as the graph was read, and a trained model needs them as they were "
            "in training; read it with `scale_features=no`, or give the scaled graph as save_graph writes it"
        )
    is_benchmark = (graph.name or "").lower() in NAMED_GRAPHS  # Every library reads these as undirected.
    changes = [note for note in graph.notes if _EDGE_CHANGES.search(note) and not is_benchmark]
    if changes := changes + [note for note in graph.notes if note == CODES_NOTE]:
        raise SettingError(
            f"reading changed the graph under the trained model ({'; '.join(changes)}); it must have "
            "features and be undirected, without weights, self-loops or repeated edges. If the model was "
            "trained on the changed graph, give that one, as save_graph writes it"
        )


def _restored(network: nn.Module, variables: Variables, graph: Graph) -> Variables:
    """The variables in the network's own nesting, in which each of our wrappers adds a level "network"."""

    def name_of(path: tuple[str, ...]) -> str:
        return "/".join(part for part in path if part != "network")

    form = jax.eval_shape(
        lambda seen: init_variables(network, jax.random.key(0), seen, False), for_scoring(graph)
    )
    wanted, given = (flatten_dict(serialization.to_state_dict(tree)) for tree in (form, variables))
    found = {name_of(path): value for path, value in given.items()}
    shapes = {name_of(path): np.shape(value) for path, value in wanted.items()}
    faults = [f"it has no {name}" for name in found if name not in shapes]
    faults += [f"they lack {name}" for name in shapes if name not in found]
    faults += [
        f"its {name} has the shape {shape} and theirs {np.shape(found[name])}"
        for name, shape in shapes.items()
        if name in found and shape != np.shape(found[name])
    ]
    if faults:
        raise SettingError(
            f"the weights do not fit the model: {listing(faults, 4)}; give the settings of its training"
        )
    state = unflatten_dict({path: found[name_of(path)] for path in wanted})
    return jax.device_put(serialization.from_state_dict(form, state))
