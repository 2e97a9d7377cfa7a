"""Users' own models, made into networks that both tasks can train and attack."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
import numpy as np
from jaxtyping import Array, Float

from jgraphatk.errors import SettingError
from jgraphatk.graph import GraphArrays, GraphLike, make_graph, to_arrays
from jgraphatk.models.graphs_tuple import as_graphs_tuple

_OUTPUTS_NAMES = (
    "outputs",
    "num_outputs",
    "num_classes",
    "out_features",
    "out_channels",
    "out_dim",
    "output_size",
)


def own_network(definition: Any, outputs: int, *, any_width: bool = False) -> nn.Module:
    """A user's model as a network with `outputs` numbers per node.

    The model takes `GraphArrays` or a `jraph.GraphsTuple`; which one is found by tracing it. It returns a
    row per node, or a `GraphsTuple` that has them as `nodes`. If it has a parameter `train`, `training`,
    `is_training` or `deterministic`, it is told whether it is training.

    Args:
      definition: one of
        a `flax.linen` module;
        a pair of `init(key, graph[, outputs]) -> params` and `apply(params, graph[, key])`, where `key`
          is None outside training;
        a class or function that makes either from the number of outputs;
        a `flax.nnx` class that is built as `Model(inputs, outputs, rngs=rngs)`.
      any_width: accept another number of outputs, as an encoder may have.
    """
    if isinstance(definition, tuple) and len(definition) == 2 and all(map(callable, definition)):
        module: nn.Module = _Functions(*definition, outputs)
    elif isinstance(definition, nn.Module):
        module = definition
    elif isinstance(definition, type) and _offered(definition.__init__, rngs=None):  # type: ignore[misc]
        module = _Nnx(definition, outputs)
    elif callable(definition):
        made = _made(definition, outputs)
        if callable(made) and not isinstance(made, nn.Module):
            raise SettingError(f"{_name(definition)} must make a flax.linen module or a pair (init, apply)")
        return own_network(made, outputs, any_width=any_width)
    else:
        raise SettingError(
            f"a {type(definition).__name__} is not a model; give a flax.linen module, a pair (init, apply), "
            "or a function that makes one from the number of outputs"
        )
    return _OwnNetwork(module, None if any_width else outputs, _takes_graphs_tuple(module))


class _OwnNetwork(nn.Module):
    """Hands a user's module the graph that it understands, and checks what it returns."""

    network: nn.Module
    outputs: int | None
    takes_graphs_tuple: bool

    def __call__(self, graph: GraphLike, train: bool = False) -> Float[Array, "n outputs"]:
        arrays = to_arrays(graph)
        given, place = as_graphs_tuple(arrays) if self.takes_graphs_tuple else (arrays, slice(None))
        result = self.network(given, **_offered(self.network.__call__, **_modes(train)))
        result = result.nodes if isinstance(result, jraph.GraphsTuple) else result
        shape: tuple[int, ...] = getattr(result, "shape", ())
        rows = arrays.num_rows + self.takes_graphs_tuple
        if len(shape) != 2 or shape[0] != rows or self.outputs not in (None, shape[1]):
            found = f"the shape {shape}" if shape else f"a {type(result).__name__}"
            raise SettingError(
                f"the model returned {found}; it must return {self.outputs or 'its'} outputs for each of the "
                f"graph's {rows} rows"
            )
        return jnp.asarray(result, jnp.float32)[place]


class _Functions(nn.Module):
    """A pair of init and apply. Its parameters may be any pytree; they are stored by their paths."""

    init_function: Callable[..., Any]
    apply_function: Callable[..., Any]
    outputs: int

    @nn.compact
    def __call__(self, graph: Any, train: bool = False) -> Any:
        def first(key: Array) -> Any:
            wants_outputs = len(_required(self.init_function)) > 2
            return self.init_function(key, graph, *[self.outputs] * wants_outputs)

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

        inputs = jnp.shape(graph.nodes) if isinstance(graph, jraph.GraphsTuple) else graph.features.shape

        def build(rngs: nnx.Rngs) -> nnx.Module:
            # NNX layers ask for their streams when they are built, also those that only training uses.
            key = next(rngs[name]() for name in ("dropout", "params", "default") if name in rngs)
            return self.kind(inputs[1], self.outputs, rngs=nnx.Rngs(key))

        model = nnx.bridge.ToLinen(build)
        return model(graph, **_offered(self.kind.__call__, **_modes(train)))


def _made(factory: Callable[..., Any], outputs: int) -> Any:
    named = _offered(factory, **dict.fromkeys(_OUTPUTS_NAMES, outputs))
    missing = [name for name in _required(factory) if name not in named]
    if len(missing) > (0 if named else 1):
        raise SettingError(
            f"{_name(factory)} needs the arguments {', '.join(missing)}; give them defaults, and call the "
            "number of outputs `outputs`"
        )
    return factory(**named, **dict.fromkeys(missing, outputs))


def _takes_graphs_tuple(module: nn.Module) -> bool:
    """Whether the module, traced on a tiny graph of ours, trips over that graph's type."""
    tiny = to_arrays(make_graph([(0, 1)], np.eye(2)))
    modes = _offered(module.__call__, **_modes(False))
    try:
        jax.eval_shape(functools.partial(module.init, **modes), jax.random.key(0), tiny)
    except Exception as error:  # Any other failure shows again on the real graph, unless it is one of size.
        return isinstance(error, AttributeError | TypeError) and GraphArrays.__name__ in str(error)
    return False


def _modes(train: bool) -> dict[str, bool]:
    return {"train": train, "training": train, "is_training": train, "deterministic": not train}


def _offered(function: Callable[..., Any], **keywords: Any) -> dict[str, Any]:
    """Those of the keywords that a function has parameters for."""
    return {name: value for name, value in keywords.items() if name in inspect.signature(function).parameters}


def _required(function: Callable[..., Any]) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return [
        p.name for p in parameters if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    ]


def _name(definition: Any) -> str:
    return str(getattr(definition, "__name__", definition))
