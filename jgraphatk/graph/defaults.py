"""What a graph gets when its user gave no features, and did not say whether it is bipartite."""

import numpy as np
import scipy.sparse as sp
from jaxtyping import Bool
from scipy.sparse.csgraph import connected_components

from jgraphatk.errors import InputError
from jgraphatk.graph.graph import Graph
from jgraphatk.graph.pairs import Pairs, pair_matrix

CODE_BLOCKS, CODE_BLOCK_WIDTH = 8, 256
CODES_NOTE = (
    f"no features given: each node has a fixed random code, {CODE_BLOCKS} ones "
    f"in {CODE_BLOCKS * CODE_BLOCK_WIDTH:,} columns"
)

# Any tree has two sides. That each of this many independent cycles is even is no accident.
_CONVINCING_CYCLES = 20


def node_codes(num_nodes: int) -> sp.csr_array:
    """Features that only tell nodes apart: a 1 at a random place in each of a few blocks of columns.

    They do not depend on the edges, as degrees or spectra would leak the held-out ones. Unlike one-hot
    rows, they keep the model and the fake nodes' features from growing with the graph.
    """
    rng = np.random.default_rng(0)
    columns = rng.integers(CODE_BLOCK_WIDTH, size=(num_nodes, CODE_BLOCKS), dtype=np.int32)
    columns += CODE_BLOCK_WIDTH * np.arange(CODE_BLOCKS, dtype=np.int32)
    offsets = np.arange(0, columns.size + 1, CODE_BLOCKS, dtype=np.int32)
    shape = num_nodes, CODE_BLOCKS * CODE_BLOCK_WIDTH
    return sp.csr_array((np.ones(columns.size, np.float32), columns.ravel(), offsets), shape)


def with_sides(graph: Graph, sides: Bool[np.ndarray, "n"] | None = None) -> Graph:
    """The graph marked as bipartite, if `sides` is given or it has many cycles and no odd one.

    Where sides are inferred, each component's first node is put on the first side.
    """
    cause = ""
    if sides is None:
        sides, cause = _inferred_sides(graph), " (it has no odd cycle)"
    if sides is None:
        return graph
    sides = np.asarray(sides)
    if sides.shape != (graph.num_nodes,) or sides.dtype != bool or _within_a_side(graph.edges, sides):
        raise InputError("sides must be one boolean per node, and every edge must join the two sides")
    sides = sides != sides[0]
    counts = f"{int((~sides).sum()):,} and {int(sides.sum()):,} nodes"
    note = f"bipartite{cause}, with sides of {counts}: non-edges are drawn across the sides only"
    return graph.replace(sides=sides).noting(note)


def _within_a_side(edges: Pairs, sides: Bool[np.ndarray, "n"]) -> bool:
    return bool((sides[edges[:, 0]] == sides[edges[:, 1]]).any())


def _inferred_sides(graph: Graph) -> Bool[np.ndarray, "n"] | None:
    n, edges = graph.num_nodes, graph.edges
    # Most graphs show an odd cycle among their first few edges.
    for part in edges[: len(edges) // 64], edges:
        # In the double cover, a node reaches its own copy only along an odd cycle.
        cover = pair_matrix(np.concatenate([part, part[:, ::-1]]) + np.int32([0, n]), (2 * n, 2 * n))
        count, component = connected_components(cover, directed=False)
        if (component[:n] == component[n:]).any():
            return None
    return component[:n] > component[n:] if len(edges) - n + count // 2 >= _CONVINCING_CYCLES else None
