"""Users' own models, made into networks that both tasks can train and attack."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
import scipy.sparse as sp
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Array, Float

from jgraphatk.errors import SettingError
from jgraphatk.graph import GraphArrays, GraphLike, make_graph, to_arrays
from jgraphatk.models.definitions import as_module, feature_shape, mode_arguments
from jgraphatk.models.graphs_tuple import as_graphs_tuple, refuse_gradient


def own_network(definition: Any, outputs: int, *, any_width: bool = False) -> nn.Module:
    """Makes a user's model into a network that `fit_nodes`, the autoencoders and the attacks accept.

    The model takes `GraphArrays` or a `jraph.GraphsTuple`; which one is found by tracing it. It returns a
    row per node, or a `GraphsTuple` that has them as `nodes`. It is told whether it is training through any
    parameter or field named `train`, `training`, `is_training`, `deterministic` or `use_running_average`,
    and an NNX model through `train()` and `eval()` too.

    Args:
      definition: one of
        a `flax.linen` module;
        a pair of `init(key, graph[, outputs]) -> params` and `apply(params, graph[, key])`, where `key`
          is None outside training;
        a class or function that makes either from the number of outputs;
        a `flax.nnx` class that is built as `Model(inputs, outputs, rngs=rngs)`.
      outputs: how many numbers the model must return for each node.
      any_width: accept another number of outputs, as an encoder may have.

    Returns:
      A Flax module that is called as `network(graph, train)`.

    Examples:
      >>> init = lambda key, graph, outputs: jnp.zeros((graph.features.shape[1], outputs))
      >>> network = own_network((init, lambda kernel, graph: graph.features @ kernel), 3)
      >>> network.init_with_output(jax.random.key(0), make_graph([(0, 1)]))[0].shape
      (2, 3)
    """
    modules = _Modules(as_module(definition, outputs, False), as_module(definition, outputs, True))
    return _OwnNetwork(modules, None if any_width else outputs)


@dataclasses.dataclass(frozen=True)
class _Modules:
    """A user's module in either mode. Flax does not look inside, so neither becomes a submodule."""

    evaluation: nn.Module
    training: nn.Module


class _OwnNetwork(nn.Module):
    """Hands a user's module the graph that it understands, keeps its variables, and checks its outputs."""

    modules: _Modules
    outputs: int | None

    def __call__(self, graph: GraphLike, train: bool = False) -> Float[Array, "n outputs"]:
        arrays, module = to_arrays(graph), self.modules.training if train else self.modules.evaluation
        given = _input_form(self.modules.evaluation, arrays.features.shape[1])(arrays)
        modes = mode_arguments(module, train)
        variables = {name: tree["network"] for name, tree in self.variables.items() if "network" in tree}
        if self.is_initializing():
            variables = dict(module.init(self.make_rng("params"), given, **modes))

        # Flax serves a stream that it was not given from "params", so the model may draw from any.
        keys = jax.random.split(self.make_rng("dropout") if train else jax.random.key(0))
        rngs = {"params": keys[0]} | ({"dropout": keys[1]} if train else {})
        mutable = [name for name in (*variables, "losses") if self.is_mutable_collection(name)]
        result, new = module.apply(variables, given, rngs=rngs, mutable=mutable, **modes)
        self.sow("losses", "penalties", new.get("losses", ()))

        # State keeps its shapes from call to call. What the model sows grows, and is dropped.
        before, after = (flatten_dict(jax.tree.map(jnp.shape, tree)) for tree in (variables, new))
        state = {path: value for path, value in flatten_dict(new).items() if before.get(path) == after[path]}
        for name, tree in unflatten_dict(state).items():
            self.put_variable(name, "network", tree)
        return _node_outputs(result, given, self.outputs)


def _node_outputs(result: Any, given: Any, outputs: int | None) -> Float[Array, "n outputs"]:
    """What a model returned for the real nodes of the graph that it was given."""
    result = result.nodes if isinstance(result, jraph.GraphsTuple) else result
    shape: tuple[int, ...] = getattr(result, "shape", ())
    rows = feature_shape(given)[0]
    if len(shape) != 2 or shape[0] != rows or outputs not in (None, shape[1]):
        found = f"the shape {shape}" if shape else f"a {type(result).__name__}"
        raise SettingError(f"the model returned {found}; {rows} nodes need {outputs or 'its'} outputs each")
    return jnp.asarray(result, jnp.float32)[: rows - isinstance(given, jraph.GraphsTuple)]


@functools.lru_cache
def _input_form(module: nn.Module, width: int) -> Callable[[GraphArrays], Any]:
    """Finds the graph that a module takes, by tracing it on a tiny one with that many features.

    A model written for jraph gets edge weights if it needs them, or if they change none of its variables.
    """
    tiny = to_arrays(make_graph([(0, 1)], sp.eye_array(2, width)))

    def run(form: Callable[[GraphArrays], Any], scale: float = 1.0) -> tuple[Array, Any]:
        adjacency = tiny.adjacency.with_values(scale * tiny.adjacency.entries().values)
        graph = form(tiny.replace(adjacency=adjacency))
        result, variables = module.init_with_output(jax.random.key(0), graph, **mode_arguments(module, False))
        return refuse_gradient(_node_outputs(result, graph, None)), variables

    def outcome(function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return jax.eval_shape(lambda: function(*arguments))
        except Exception as error:  # If no form suits the model, its error shows again on the real graph.
            return error

    error = outcome(run, to_arrays)
    if not (isinstance(error, AttributeError | TypeError) and GraphArrays.__name__ in str(error)):
        return to_arrays
    plain = outcome(run, as_graphs_tuple)
    for shape in (1,), ():
        form = functools.partial(as_graphs_tuple, weight_shape=shape, differentiable=True)
        found = outcome(run, form)
        if not isinstance(found, Exception) and (isinstance(plain, Exception) or found == plain):
            # The refusal in `run` is reached only if the outputs have a derivative in the weights.
            refused = isinstance(outcome(jax.vjp, functools.partial(run, form), 1.0), SettingError)
            return functools.partial(form, differentiable=refused)
    return as_graphs_tuple
