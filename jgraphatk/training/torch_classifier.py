"""A trained PyTorch model as a victim: PyTorch gives the figures, and a translation serves attacks."""

from __future__ import annotations

import dataclasses
import functools
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
from flax import struct
from jaxtyping import Array, Float

from jgraphatk.errors import SettingError, warn_once
from jgraphatk.graph import Graph, GraphArrays, GraphLike, for_scoring
from jgraphatk.graph.graph import digest_of
from jgraphatk.models.networks import row_normalized
from jgraphatk.models.pytorch.building import build
from jgraphatk.models.pytorch.checkpoints import read_state
from jgraphatk.models.pytorch.running import LOCK, HostGraph, TorchModel
from jgraphatk.models.pytorch.translation import Program, Untranslatable, translate
from jgraphatk.sparse import Entries
from jgraphatk.tracing import fetched, is_traced
from jgraphatk.training.imitation import imitate
from jgraphatk.training.nodes import Classifier

Logits = Float[np.ndarray, "n classes"]

_TOLERANCE, _LEAST_LOG = 1e-3, -8.0  # A model that returns probabilities has lost the digits of small ones.


@dataclasses.dataclass(frozen=True)
class _Source:
    """What is no array. Two loads of one model are equal, so that seeds share their compiled attacks.

    Attributes:
      program: the translation, if there is one.
      call: the model's name, with the arguments that were inferred.
      normalizes: whether the features are `row_normalized` first.
      only_size: the number of nodes, for a model that fails on any other.
    """

    kind: type
    digest: str
    model: TorchModel = dataclasses.field(compare=False)
    program: Program | None = dataclasses.field(compare=False)
    call: str = dataclasses.field(compare=False)
    normalizes: bool
    only_size: int | None = None


class TorchClassifier(struct.PyTreeNode):
    """A trained PyTorch model: a differentiable function from a graph to logits, and a pytree.

    A plain call runs PyTorch. Under `jit`, `vmap` or `grad` it runs the model's translation to JAX or, if
    there is none, calls back to PyTorch, which allows first derivatives in reverse mode only.

    Attributes:
      constants: the translation's weights.
      guide: without a translation, a GCN that imitates the model and lends it a gradient to the edges.
    """

    source: _Source = struct.field(pytree_node=False)
    constants: list[Array]
    guide: Classifier | None = None

    epochs = 0  # That we have trained it.

    @property
    def is_translated(self) -> bool:
        """Whether compiled attacks run it in JAX."""
        return self.source.program is not None

    @property
    def columns(self) -> dict[str, Any]:
        """What a trial's row says of it."""
        return {"built_as": self.source.call, "translated": int(self.is_translated)}

    def __call__(self, graph: GraphLike) -> Float[Array, "n classes"]:
        """A row of class logits for each node of any graph, on the device."""
        arrays, (model, program) = for_scoring(graph), (self.source.model, self.source.program)
        if self.source.only_size not in (None, arrays.num_nodes):
            raise SettingError(
                f"{model.name} runs only on {self.source.only_size:,} nodes, as a model with parameters for "
                "each node does, so none can be added; attack its edges instead"
            )
        arrays = _normalized(arrays) if self.source.normalizes else arrays
        if not is_traced():
            return jnp.asarray(_in_pytorch(model, arrays))
        return program(self.constants, arrays) if program else self._called_back(arrays)

    def logits(self, graph: GraphLike) -> Float[Array | np.ndarray, "n classes"]:
        """The same logits. A plain call gives a NumPy array."""
        return fetched(self(graph))

    def _called_back(self, graph: GraphArrays) -> Array:
        """PyTorch's logits on the rounded graph, plus what the guide says that the rounding has changed.

        On a graph of whole edges, the value and the gradient to the features are thus PyTorch's.
        """
        assert self.guide is not None
        rows, columns, weights = graph.adjacency.entries()
        whole = graph.adjacency.with_values(jnp.float32(weights > 0.5))
        exact = _callback(
            self.source.model, graph.features.shape, HostGraph(graph.features.entries(), whole.entries())
        )
        return exact + (self.guide(graph) - self.guide(graph.replace(adjacency=whole)))


def torch_classifier(definition: Any, graph: Graph, weights: Path | None, normalize: bool) -> TorchClassifier:
    """Builds a model, and translates it if the translation has PyTorch's logits on the graph."""
    with LOCK:
        module, inferred = build(definition, read_state(weights) if weights else None, graph)
    model, raw = TorchModel(module, graph.num_classes), for_scoring(graph)
    arrays = _normalized(raw) if normalize else raw
    if not np.isfinite(logits := _in_pytorch(model, arrays)).all():
        raise SettingError(f"{model.name}'s outputs on the clean graph are not finite; check its weights")
    digest = digest_of(logits, *(tensor.float().numpy() for tensor in module.state_dict().values()))
    arguments = ", ".join(f"{name}={value}" for name, value in inferred.items())
    source = _Source(type(module), digest, model, None, f"{model.name}({arguments})", normalize)
    try:
        return _translated(source, raw, logits)
    except Untranslatable as error:
        only_size = _probe(model, arrays, logits)
        warn_once(f"attacks must call {model.name} in PyTorch, which is slow: {error}")
    source = dataclasses.replace(source, digest=f"{digest} in PyTorch", only_size=only_size)
    return TorchClassifier(source, [], imitate(jax.random.key(0), arrays, jnp.asarray(logits)))


def _translated(source: _Source, graph: GraphArrays, logits: Logits) -> TorchClassifier:
    try:
        program, constants = translate(source.model, graph.num_features)
        classifier = TorchClassifier(dataclasses.replace(source, program=program), jax.device_put(constants))
        with jax.default_matmul_precision("float32"):
            found = np.asarray(_compiled(classifier, graph))
    except Untranslatable:
        raise
    except Exception as error:  # The user's code can do anything, and PyTorch still runs it.
        raise Untranslatable(f"it does not run as a translation ({str(error).partition(';')[0]})") from error
    if not _agree(found, logits):
        raise Untranslatable("its translation to JAX gives other logits")
    return classifier


def _agree(found: Logits, expected: Logits) -> bool:
    first, second = (scipy.special.log_softmax(each, 1).clip(_LEAST_LOG) for each in (found, expected))
    tolerance = _TOLERANCE * max(1, np.abs(expected).max() / 10)
    return first.shape == second.shape and bool(np.abs(first - second).max() <= tolerance)


def _probe(model: TorchModel, graph: GraphArrays, logits: Logits) -> int | None:
    """Refuses a model that no attack could be measured on. Returns its number of nodes, if that is fixed."""
    (n, width), host = graph.features.shape, jax.device_get(_entries(graph))
    if not _agree(model.logits((n, width), host), logits):
        raise SettingError(
            f"{model.name} gives other outputs each time, even after eval(); pass training=self.training to "
            "its dropout"
        )
    rows, columns, weights = host.adjacency
    thinned = host._replace(adjacency=Entries(rows, columns, weights * ((rows + columns) % 2)))
    if (thinned.adjacency.values != weights).any() and np.array_equal(
        model.logits((n, width), thinned), logits
    ):
        raise SettingError(
            f"{model.name}'s outputs do not depend on the edges that it is given, so it would hide any "
            "attack; remove the graph that it has stored"
        )
    try:
        model.logits((n + 1, width), host)
    except SettingError:
        return n
    return None


def _in_pytorch(model: TorchModel, graph: GraphArrays) -> Logits:
    host = jax.device_get(_entries(graph))
    if not np.allclose(host.adjacency.values, host.adjacency.values > 0.5, atol=1e-4):
        raise SettingError("a PyTorch model is scored on whole edges; round the weights that the graph has")
    return model.logits(graph.features.shape, host)


_entries = jax.jit(lambda graph: HostGraph(graph.features.entries(), graph.adjacency.entries()))
_normalized = jax.jit(row_normalized)
_compiled = jax.jit(lambda classifier, graph: classifier(graph))


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _callback(model: TorchModel, shape: tuple[int, int], graph: HostGraph) -> Array:
    return _on_host(model.logits, (shape[0], model.classes), shape, graph)


def _callback_slope(model: TorchModel, shape: tuple[int, int], graph: HostGraph, slope: Array) -> tuple:
    values = _on_host(model.feature_gradient, graph.features.values.shape, shape, graph, slope)
    return (HostGraph(Entries(None, None, values), None),)  # type: ignore[arg-type]


_callback.defvjp(lambda model, shape, graph: (_callback(model, shape, graph), graph), _callback_slope)


def _on_host(function: Any, result: tuple[int, ...], shape: tuple[int, int], *arguments: Any) -> Array:
    def call(*given: Any) -> np.ndarray:
        return function(shape, *jax.tree.map(np.asarray, given))

    return jax.pure_callback(
        call, jax.ShapeDtypeStruct(result, np.float32), *arguments, vmap_method="sequential"
    )
