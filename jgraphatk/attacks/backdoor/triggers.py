"""What all triggers share: how they are compiled, and how their nodes are joined to a pair (u, v)."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, PRNGKeyArray

from jgraphatk.attacks.backdoor.rows import FeatureRange, Rows
from jgraphatk.errors import InputError, SettingError
from jgraphatk.graph import GraphArrays, GraphLike, Injection, to_arrays
from jgraphatk.graph.making import checked_edges
from jgraphatk.graph.pairs import NO_PAIRS
from jgraphatk.sparse import DenseMatrix, SparseMatrix
from jgraphatk.sparse.building import room_for
from jgraphatk.sparse.products import stack_rows
from jgraphatk.tracing import is_traced

# BRIDGE or TEMPLATE, and the new nodes: the rows that all pairs share, or a function from the numbers of
# some pairs to their own nodes' rows and to which of the edges are present.
Design = tuple[np.ndarray, Callable[[Array], tuple[Rows, Any]] | Rows]

U, V, A, B = range(4)  # The pair's ends, and the new nodes.
BRIDGE = np.array([(U, A), (V, A)], np.int32)
TEMPLATE = np.array([(U, A), (U, B), (V, A), (V, B), (A, B)], np.int32)
TEMPLATE_SIZE: dict[str, Any] = {"nodes_per_pair": 2, "edges_per_pair": len(TEMPLATE)}

_PATH = np.array([True, False, False, True, True])
_FIRST_SLOTS, _FIRST_SLOTS_PER_PAIR = 2**20, 256
_FEW_CELLS = 2**18  # A block this small is multiplied as fast dense as sparse.


def compiled_trigger(build: Callable[..., Design]) -> Callable[..., Injection]:
    """Compiles build(key, graph, pairs, **values) into a trigger that checks its arguments.

    The trigger's `slots` is the room for non-zero features, which a plain call grows until they fit. Under
    a trace no count can be read, so the rows are dense unless the caller knows a bound.
    """

    @functools.wraps(build)
    def trigger(key: PRNGKeyArray, graph: GraphLike, pairs: Any, slots: int = 0, **values: Any) -> Injection:
        arrays = to_arrays(graph).unlabelled()
        if not len(pairs := checked_pairs(pairs, arrays)):
            return no_trigger(arrays)
        guess = max(_FIRST_SLOTS, _FIRST_SLOTS_PER_PAIR * len(pairs))
        slots = slots or (0 if is_traced() else min(guess, len(pairs) * arrays.num_features // 4))
        while True:
            injection = _built(build, slots, key, arrays, pairs, values)
            if is_traced() or not isinstance(rows := injection.features, SparseMatrix):
                return injection
            if (count := int(np.asarray(rows.pattern.offsets)[0, -1])) < slots:
                return injection.replace(features=_first_slots(rows, room_for(count, slots)))
            slots *= 4

    return trigger


@functools.partial(jax.jit, static_argnums=(0, 1))
def _built(build: Any, slots: int, key: Array, graph: GraphArrays, pairs: Array, values: Any) -> Injection:
    (shape, nodes), (low, high, _) = build(key, graph, pairs, **values), FeatureRange.of(graph)
    if not callable(nodes):
        return wire(graph, pairs, nodes.clip(low, high), shape, True)
    each, width = int(shape.max()) - V, graph.num_features

    def clipped(items: Array) -> tuple[Array, Array]:
        rows, present = nodes(items)
        return rows.clip(low, high).reshape(-1, each, width), jnp.full((len(items), len(shape)), present)

    few = len(pairs) * each * width <= max(_FEW_CELLS, 2 * slots)
    dense = few or not slots or isinstance(graph.features, DenseMatrix)
    features, present = stack_rows(clipped, (len(pairs), each, width), None if dense else slots)
    return wire(graph, pairs, features, shape, present)


_first_slots = jax.jit(lambda rows, slots: jax.tree.map(lambda part: part[:slots], rows), static_argnums=1)


def checked_pairs(pairs: Any, graph: GraphArrays) -> Any:
    """The pairs as int32. A plain call also makes sure that each names two nodes that a link could join."""
    pairs = jnp.asarray(pairs) if is_traced() else checked_edges(pairs, graph.num_nodes)
    if pairs.shape[1:] != (2,) or pairs.dtype.kind not in "iu":
        raise InputError(f"pairs must be rows of two node numbers, not {pairs.dtype} of shape {pairs.shape}")
    ends = pairs if is_traced() or graph.sides is None else np.asarray(graph.sides)[pairs]
    if not is_traced() and np.equal(*ends.T).any():
        raise InputError("a pair must be two different nodes, and in a bipartite graph one of each side")
    return pairs.astype(np.int32)


def no_trigger(graph: GraphLike) -> Injection:
    """The injection that adds nothing."""
    return Injection(np.zeros((0, to_arrays(graph).num_features), np.float32), NO_PAIRS)


def refuse_bipartite(graph: GraphLike) -> None:
    """Raises for a bipartite graph, where no node can be a neighbour of both ends of a possible link."""
    if to_arrays(graph).sides is not None:
        raise SettingError(
            "this trigger joins one new node to both ends of a pair, which a bipartite graph cannot have; "
            "set `attack` to link_backdoor, erb or gta, or `bipartite` to no if such links can exist"
        )


def allowed_edges(graph: GraphArrays) -> Bool[np.ndarray, "5"]:
    """All five of the template, or in a bipartite graph the path u–a–b–v, which keeps it bipartite."""
    return np.ones(len(TEMPLATE), bool) if graph.sides is None else _PATH


def oriented(graph: GraphArrays, pairs: Array) -> Array:
    """The pairs with every u on the same side, if the graph has sides."""
    return pairs if graph.sides is None else jnp.where(graph.sides[pairs[:, :1]], pairs[:, ::-1], pairs)


def wire(graph: GraphArrays, pairs: Array, features: Any, shape: np.ndarray, present: Any) -> Injection:
    """New nodes, joined to each pair by those edges of `shape` that are present and allowed.

    Args:
      features: the new nodes of each pair in turn, or those of one pair, which all pairs then share.
    """
    if shape is BRIDGE:
        refuse_bipartite(graph)
    count, each, pairs = len(pairs), int(shape.max()) - V, oriented(graph, pairs)
    new_nodes = graph.num_nodes + jnp.arange(count * each, dtype=jnp.int32) % features.shape[0]
    edges = jnp.concatenate([pairs, new_nodes.reshape(count, each)], 1)[:, shape]
    present = jnp.full((count, len(shape)), present) & allowed_edges(graph)[None, : len(shape)]
    if features.shape[0] < count * each:  # A node's edges to shared nodes count where it first occurs.
        places = jnp.arange(2 * count).reshape(count, 2)
        first = jnp.full(graph.num_nodes, 2 * count).at[pairs].min(places)[pairs] == places
        present &= jnp.concatenate([first, places[:, :1] == 0], 1)[:, shape[:, 0]]
    return Injection(features, edges.reshape(-1, 2), jnp.float32(present.ravel()))


@compiled_trigger
def shared_nodes(key: Array, graph: GraphArrays, pairs: Array, features: Rows) -> Design:
    """One or two nodes with these features, joined to each other and to both ends of every pair."""
    return BRIDGE if len(features) == 1 else TEMPLATE, features
