"""What all triggers share: how they are compiled, and how their nodes are joined to a pair (u, v)."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, PRNGKeyArray

from jgraphatk.attacks.backdoor.pairs import Pairs, checked_pairs
from jgraphatk.attacks.backdoor.rows import FeatureRange, Rows
from jgraphatk.errors import SettingError
from jgraphatk.graph import GraphArrays, GraphLike, Injection, to_arrays
from jgraphatk.graph.pairs import NO_PAIRS
from jgraphatk.sparse import Entries, SparseMatrix
from jgraphatk.sparse.building import from_sorted, room_for
from jgraphatk.tracing import is_traced

U, V, A, B = range(4)  # The pair's ends, and the new nodes.
BRIDGE = np.array([(U, A), (V, A)])
TEMPLATE = np.array([(U, A), (U, B), (V, A), (V, B), (A, B)])
TEMPLATE_SIZE = {"nodes_per_pair": 2, "edges_per_pair": len(TEMPLATE)}

_PATH = np.array([True, False, False, True, True])
_FIRST_SLOTS, _FIRST_SLOTS_PER_PAIR = 2**20, 256


def compiled_trigger(build: Callable[..., Injection]) -> Callable[..., Injection]:
    """Compiles build(key, graph, pairs, slots, **values) into a trigger that checks its arguments.

    `slots` is the room for non-zero features. A plain call grows it until they fit, and gives back what
    is left over. Under a trace no count can be read, so the rows are dense unless the caller knows a bound.
    """
    compiled = jax.jit(build, static_argnums=3)

    @functools.wraps(build)
    def trigger(
        key: PRNGKeyArray, graph: GraphLike, pairs: Pairs, slots: int | None = None, **values: Any
    ) -> Injection:
        arrays = to_arrays(graph).unlabelled()
        pairs = checked_pairs(pairs, arrays)
        if not len(pairs):
            return no_trigger(arrays)
        if is_traced():
            return compiled(key, arrays, pairs, slots, **values)
        guess = max(_FIRST_SLOTS, _FIRST_SLOTS_PER_PAIR * len(pairs))
        slots = slots or min(guess, len(pairs) * arrays.num_features // 4)
        while True:
            injection = compiled(key, arrays, pairs, slots, **values)
            if not isinstance(rows := injection.features, SparseMatrix):
                return injection
            if (count := int(np.asarray(rows.pattern.offsets)[0, -1])) < slots:
                return injection.replace(features=_shrunk(rows, room_for(count, slots)))
            slots = 4 * slots + 1

    return trigger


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


def oriented(graph: GraphArrays, pairs: Pairs) -> Pairs:
    """The pairs with every u on the same side, if the graph has sides."""
    return pairs if graph.sides is None else jnp.where(graph.sides[pairs[:, :1]], pairs[:, ::-1], pairs)


def wire(
    graph: GraphArrays,
    pairs: Pairs,
    features: Rows | SparseMatrix,
    shape: np.ndarray = BRIDGE,
    present: Bool[Array | np.ndarray, "*pairs edges"] | bool = True,
) -> Injection:
    """New nodes, joined to each pair by those edges of `shape` that are present.

    Args:
      features: the new nodes of each pair in turn, or those of one pair, which all pairs then share.
    """
    if shape is BRIDGE:
        refuse_bipartite(graph)
    count, each, pairs = len(pairs), shape.max() - V, oriented(graph, pairs)
    new_nodes = graph.num_nodes + jnp.arange(count * each, dtype=jnp.int32) % features.shape[0]
    edges = jnp.concatenate([pairs, new_nodes.reshape(count, each)], 1)[:, shape]
    present = jnp.broadcast_to(present, (count, len(shape)))
    if features.shape[0] < count * each:  # A node's edges to shared nodes count where it first occurs.
        places = jnp.arange(2 * count).reshape(count, 2)
        first = jnp.full(graph.num_nodes, 2 * count).at[pairs].min(places)[pairs] == places
        present &= jnp.concatenate([first, places[:, :1] == 0], 1)[:, shape[:, 0]]
    return Injection(features, edges.reshape(-1, 2), jnp.float32(present.ravel()))


@compiled_trigger
def shared_nodes(
    key: PRNGKeyArray, graph: GraphArrays, pairs: Array, slots: int | None, features: Rows
) -> Injection:
    """One or two nodes with these features, joined to each other and to both ends of every pair."""
    low, high, _ = FeatureRange.of(graph)
    edges = (BRIDGE, True) if len(features) == 1 else (TEMPLATE, allowed_edges(graph))
    return wire(graph, pairs, features.clip(low, high), *edges)


@functools.partial(jax.jit, static_argnames="slots")
def _shrunk(matrix: SparseMatrix, slots: int) -> SparseMatrix:
    rows, columns, values = (part[:slots] for part in matrix.entries())
    rows = jnp.where(matrix.pattern.used[:slots], rows, matrix.shape[0])
    return from_sorted(Entries(rows, columns, values), matrix.shape)
