"""The ways in which a user may define a model, each as a `flax.linen` module for one mode."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jraph
from jaxtyping import Array

from jgraphatk.errors import SettingError
from jgraphatk.settings.own import OUTPUTS_NAMES, is_pytorch


def as_module(definition: Any, outputs: int, train: bool) -> nn.Module:
    """A definition that `own_network` accepts, as a module whose fields say whether it is training."""
    _refuse_pytorch(definition)
    if isinstance(definition, tuple) and len(definition) == 2 and all(map(callable, definition)):
        return _Functions(*definition, outputs)
    if isinstance(definition, nn.Module):
        return _in_mode(definition, train)
    if isinstance(definition, type) and _offered(definition.__init__, rngs=None):  # type: ignore[misc]
        return _Nnx(definition, outputs)
    # An NNX instance has drawn its weights already, so all seeds would share them.
    if not callable(definition) or hasattr(type(definition), "set_attributes"):
        raise SettingError(
            f"a {type(definition).__name__} is not a model; give a flax.linen module, a flax.nnx class, "
            "a pair (init, apply), or a function that makes a module or a pair from the number of outputs"
        )
    name = getattr(definition, "__name__", definition)
    parameters = inspect.signature(definition).parameters
    offered = _offered(definition, **_modes(train))
    modes = {keyword: mode for keyword, mode in offered.items() if parameters[keyword].default is not None}
    named = _offered(definition, **dict.fromkeys(OUTPUTS_NAMES.split(), outputs))
    missing = [each for each in _required(definition) if each not in named | modes]
    if len(missing) > (0 if named else 1):
        raise SettingError(
            f"{name} needs the arguments {', '.join(missing)}; give them defaults, and call the number of "
            "outputs `outputs`"
        )
    made = definition(**named, **dict.fromkeys(missing, outputs), **modes)
    _refuse_pytorch(made)
    if callable(made) and not isinstance(made, nn.Module):
        raise SettingError(f"{name} must make a flax.linen module or a pair (init, apply)")
    return as_module(made, outputs, train)


def mode_arguments(module: nn.Module, train: bool) -> dict[str, Any]:
    """The keywords that tell a module's call the mode. Flax refuses one that a field has set already."""
    offered = _offered(module.__call__, **_modes(train))
    return {name: value for name, value in offered.items() if vars(module).get(name) is None}


def feature_shape(graph: Any) -> tuple[int, int]:
    """The numbers of nodes and features of `GraphArrays` or a `GraphsTuple`."""
    return (graph.nodes if isinstance(graph, jraph.GraphsTuple) else graph.features).shape


def _refuse_pytorch(definition: Any) -> None:
    if is_pytorch(getattr(definition, "func", definition)):
        raise SettingError(
            "a PyTorch model is attacked as a trained node classifier; give `weights` that PyTorch has saved"
        )


def _in_mode(module: nn.Module, train: bool) -> nn.Module:
    """The module with the mode in its fields, and in those of the modules that it holds."""
    copies: dict[int, nn.Module] = {}  # A module that is held twice shares its weights, and must stay one.

    def switched(part: Any) -> Any:
        if isinstance(part, nn.Module) and id(part) not in copies:
            fields = {f.name: getattr(part, f.name) for f in dataclasses.fields(part) if f.init}
            # Lists become tuples, as a compiled program is found by its model's hash.
            fields = {k: tuple(v) if isinstance(v, list) else v for k, v in fields.items()} | {"parent": None}
            # A field left at None waits for an argument of the call, if there is one.
            unset = fields.keys() - (mode_arguments(part, train) if callable(part) else ())
            modes = {name: mode for name, mode in _modes(train).items() if name in unset}
            copies[id(part)] = part.clone(**jax.tree.map(switched, fields) | modes)
        return copies.get(id(part), part)

    return switched(module)


class _Functions(nn.Module):
    """A pair of init and apply. Its parameters may be any pytree; they are stored by their paths."""

    init_function: Callable[..., Any]
    apply_function: Callable[..., Any]
    outputs: int

    @nn.compact
    def __call__(self, graph: Any, train: bool = False) -> Any:
        def first(key: Array) -> Any:
            return self.init_function(key, graph, *[self.outputs] * (len(_required(self.init_function)) > 2))

        def by_path(params: Any) -> dict[str, Any]:
            leaves = jax.tree.leaves_with_path(params)
            return {jax.tree_util.keystr(path, simple=True, separator="."): leaf for path, leaf in leaves}

        form = jax.eval_shape(first, jax.random.key(0))
        stored = self.param("own", lambda key: by_path(first(key)))
        params = jax.tree.unflatten(jax.tree.structure(form), [stored[path] for path in by_path(form)])
        key = self.make_rng("dropout") if train else None
        offered = _offered(self.apply_function, key=key, rng=key, **_modes(train))
        return self.apply_function(params, graph, **offered)


class _Nnx(nn.Module):
    """A class of Flax's other API, which needs to know its input width."""

    kind: Any
    outputs: int

    @nn.compact
    def __call__(self, graph: Any, train: bool = False) -> Any:
        from flax import nnx  # Slow to import, and the user's class has done so already.

        # Some layers ask for their streams when they are built, and some when they are called.
        built, called = (nnx.Rngs(self.make_rng("dropout")) for _ in range(2))

        def build() -> nnx.Module:
            made = self.kind(feature_shape(graph)[1], self.outputs, rngs=built)
            made.set_attributes(training=train, is_training=train, raise_if_not_found=False)
            (made.train if train else made.eval)()
            return made

        offered = _offered(self.kind.__call__, rngs=called, **_modes(train))
        return nnx.bridge.ToLinen(build, skip_rng=True)(graph, **offered)


def _modes(train: bool) -> dict[str, bool]:
    evaluating = {"deterministic": not train, "use_running_average": not train}
    return {"train": train, "training": train, "is_training": train} | evaluating


def _offered(function: Callable[..., Any], /, **keywords: Any) -> dict[str, Any]:
    """Those of the keywords that a function has parameters for."""
    return {name: value for name, value in keywords.items() if name in inspect.signature(function).parameters}


def _required(function: Callable[..., Any]) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return [p.name for p in parameters if p.default is p.empty and "VAR" not in p.kind.name]
