"""From a user's class and its weights to the model. The weights' shapes tell the arguments not given."""

import contextlib
import copy
import inspect
import itertools
import re
import types
from collections.abc import Callable
from typing import Any

import torch

from jgraphatk.errors import SettingError
from jgraphatk.graph import Graph
from jgraphatk.models.pytorch.checkpoints import State, renamed
from jgraphatk.settings.own import OUTPUTS_NAMES
from jgraphatk.text import listing

Sizes = dict[Any, int]  # By (tensor, axis), and under _COUNT the number of tensors.

_COUNT = "tensors"
_INPUTS = re.compile(r"(in|input)_(channels|feat|dim|size)|(n_?|num_)(node_)?feat|inputs$")
_FEW = re.compile(r"layer|depth|head|block|hop|step|^[kK]$")
_WIDE = 240  # A first guess at a width, which the usual numbers of heads divide.
_ROUNDS, _MOST_TRIES = 4, 200


def build(definition: Any, state: State | None, graph: Graph) -> tuple[torch.nn.Module, dict[str, int]]:
    """Our own copy of a model, in evaluation mode and with no cached graph, and the arguments inferred.

    Args:
      definition: a module, or a class or function that makes one.
      state: the weights; None keeps those of a module.
      graph: gives the numbers of features and classes.
    """
    inferred: dict[str, int] = {}
    with torch.random.fork_rng(devices=[]):
        if isinstance(definition, torch.nn.Module):
            module = _without_caches(_unwrapped(definition))
        else:
            assert state is not None
            module, inferred = _Search(definition, state, graph).run()
    if isinstance(module, torch.jit.ScriptModule):
        raise SettingError("TorchScript hides a model's layers and their caches; give the original module")
    if state is not None:
        state = renamed(state, list(module.state_dict()))
        if faults := _faults(module, state):
            raise SettingError(
                f"the weights do not fit {type(module).__name__}: {listing(faults, 4)}; check the class, and "
                "give the arguments that it was trained with as `model.NAME=VALUE`"
            )
        module.load_state_dict(state)
    return module.cpu().eval(), inferred


class _Search:
    """Solves for whole-number arguments. A size is linear in each, so two builds show the value it needs."""

    def __init__(self, definition: Callable[..., Any], state: State, graph: Graph) -> None:
        self.definition, self.state = definition, state
        self.maker = getattr(definition, "func", definition)
        self.fixed: dict[str, Any] = {}
        self.start: dict[str, int] = {}
        self.guessed: set[str] = set()
        # PyTorch Geometric's GAT hides these two among its **kwargs.
        if any(kind.__module__.endswith(".basic_gnn") and kind.__name__ == "GAT" for kind in self._kinds()):
            self.start = {"heads": 1, "v2": False}
        for name, parameter in inspect.signature(definition).parameters.items():
            self._plan(name, parameter, graph)
        given = getattr(definition, "keywords", {})
        self.start = {name: value for name, value in self.start.items() if name not in given}

    def run(self) -> tuple[torch.nn.Module, dict[str, int]]:
        """The model whose tensors fit the weights best, and the arguments that are not its defaults."""
        values, module = self.start, self._first()
        for _ in range(_ROUNDS):
            if not _faults(module, self._state_for(module)):
                break
            choices = [self._candidates(name, values, module) for name in values]
            combinations = itertools.islice(itertools.product(*choices), _MOST_TRIES)
            tries = (dict(zip(values, each, strict=True)) for each in combinations)
            built = ((tried, made) for tried in tries if (made := self._try(tried)) is not None)
            values, module = min(built, key=lambda pair: self._misfit(pair[1]))
        defaults = inspect.signature(self.definition).parameters
        inferred = {
            name: value
            for name, value in values.items()
            if value != (defaults[name].default if name in defaults else self.start[name])
        }
        if not _faults(module, self._state_for(module)):
            self._refuse_open(values, module)
        return module, inferred

    def _kinds(self) -> tuple[type, ...]:
        return self.maker.__mro__ if isinstance(self.maker, type) else ()

    def _plan(self, name: str, parameter: inspect.Parameter, graph: Graph) -> None:
        default, width = parameter.default, graph.num_features
        if "VAR" in parameter.kind.name:
            return
        if default is not parameter.empty and not (default is None and name in OUTPUTS_NAMES.split()):
            self.start |= {name: default} if isinstance(default, int) and default >= 0 else {}
        elif name in OUTPUTS_NAMES.split() or re.fullmatch("(n_?|num_)class(es)?", name):
            self.start[name] = graph.num_classes
        elif _INPUTS.match(name):
            self.start[name] = width
        elif "drop" in name:  # It has no effect outside training.
            self.fixed[name] = 0.0
        elif name in ("data", "dataset"):
            sizes = {"num_classes": graph.num_classes, "num_nodes": graph.num_nodes}
            self.fixed[name] = types.SimpleNamespace(num_features=width, num_node_features=width, **sizes)
        else:
            self.start[name] = 2 if _FEW.search(name) else _WIDE
            self.guessed.add(name)

    def _first(self) -> torch.nn.Module:
        name = getattr(self.maker, "__name__", self.maker)
        try:
            module = self.definition(**self.fixed, **self.start)
        except Exception as error:
            raise SettingError(
                f"cannot build {name} ({type(error).__name__}: {error}); give its arguments as "
                "`model.NAME=VALUE`, or name a function that builds it"
            ) from error
        if not isinstance(module, torch.nn.Module):
            raise SettingError(f"the weights are PyTorch's, and {name} makes no torch.nn.Module")
        return module

    def _try(self, values: dict[str, int]) -> torch.nn.Module | None:
        with contextlib.suppress(Exception):  # The constructor refuses these values.
            return self.definition(**self.fixed, **values)
        return None

    def _state_for(self, module: torch.nn.Module) -> State:
        return renamed(self.state, list(module.state_dict()))

    def _misfit(self, module: torch.nn.Module) -> int:
        own, state = module.state_dict(), self._state_for(module)
        sizes, wanted = _sizes(own), _sizes(state)
        wrong = sum(size != wanted.get(place, size) for place, size in sizes.items())
        return wrong + 2 * len(own.keys() ^ state.keys())

    def _effects(self, name: str, values: dict[str, int], module: torch.nn.Module) -> Sizes:
        """How the sizes change when an argument is `_moved`."""
        moved = self._try(values | {name: _moved(values[name])})
        before, after = _sizes(module.state_dict()), {} if moved is None else _sizes(moved.state_dict())
        return {at: after[at] - size for at, size in before.items() if after.get(at, size) != size}

    def _candidates(self, name: str, values: dict[str, int], module: torch.nn.Module) -> list[int]:
        value, effects = values[name], self._effects(name, values, module)
        if isinstance(value, bool):
            return [value, not value] if effects else [value]
        sizes, wanted = _sizes(module.state_dict()), _sizes(self._state_for(module))
        steps = {(wanted[at] - sizes[at]) / effects[at] for at in effects.keys() & wanted.keys()}
        found = {round(value + step * (_moved(value) - value)) for step in steps}
        return [value, *sorted(each for each in found - {value} if each > 0)]

    def _refuse_open(self, values: dict[str, int], module: torch.nn.Module) -> None:
        """Another value of an argument may fit the weights too, and would be another model."""
        chosen = [name for name in values if name in self.guessed or values[name] != self.start[name]]
        effects = {name: self._effects(name, values, module).keys() for name in values} if chosen else {}
        for name in chosen:
            alike = [other for other in values if effects[other] == effects[name]]
            if len(alike) > 1 and effects[name] or not effects[name] and name in self.guessed:
                names = " and ".join(f"`model.{each}`" for each in (alike if effects[name] else [name]))
                raise SettingError(f"the weights do not decide {names}; give what the model was trained with")


def _moved(value: int) -> int:
    """Another value. Doubling keeps a width divisible by the number of heads."""
    return not value if isinstance(value, bool) else 2 * value or 1


def _sizes(state: State) -> Sizes:
    shaped = {key: tensor.shape for key, tensor in state.items() if not torch.nn.parameter.is_lazy(tensor)}
    sizes = {(key, axis): size for key, shape in shaped.items() for axis, size in enumerate(shape)}
    return {_COUNT: len(state), **sizes}


def _faults(module: torch.nn.Module, state: State) -> list[str]:
    own = module.state_dict()
    shaped = [key for key in own if key in state and not torch.nn.parameter.is_lazy(own[key])]
    return [
        *(f"it has no {key}" for key in state if key not in own),
        *(f"they lack {key}" for key in own if key not in state),
        *(
            f"its {key} has the shape {tuple(own[key].shape)} and theirs {tuple(state[key].shape)}"
            for key in shaped
            if own[key].shape != state[key].shape
        ),
    ]


def _unwrapped(module: torch.nn.Module) -> torch.nn.Module:
    """The module inside what `torch.compile` and the wrappers for several devices make of it."""
    if isinstance(module, torch.nn.DataParallel | torch.nn.parallel.DistributedDataParallel):
        return _unwrapped(module.module)
    return _unwrapped(module._orig_mod) if hasattr(module, "_orig_mod") else module


def _without_caches(module: torch.nn.Module) -> torch.nn.Module:
    """A copy whose layers have forgotten what `cached=True` keeps, which would hide any attack."""
    held = [(name, value) for part in module.modules() for name, value in vars(part).items()]
    caches = [value for name, value in held if name.startswith("_cached_") and not isinstance(value, int)]
    # An activation that the last training step left on a module cannot be copied with its history.
    stale = [value for _, value in held if torch.is_tensor(value) and not value.is_leaf]
    copies = {id(value): value.detach() for value in stale} | dict.fromkeys(map(id, caches))
    return copy.deepcopy(module, copies)
