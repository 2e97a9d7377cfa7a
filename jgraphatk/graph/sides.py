"""Bipartite graphs, on which only pairs across the two sides can be links."""

import numpy as np
from jaxtyping import Bool
from numpy.typing import ArrayLike

from jgraphatk.errors import InputError
from jgraphatk.graph.graph import Graph
from jgraphatk.graph.pairs import two_sides

# Any tree has two sides. That each of this many independent cycles is even is no accident.
_CONVINCING_CYCLES = 20


def mark_sides(graph: Graph, sides: ArrayLike | None = None) -> Graph:
    """The graph with the given sides, or else with inferred ones if it has any; see `with_sides`."""
    cause = ""
    if sides is None:
        sides, cause = _inferred_sides(graph), " (it has no odd cycle)"
    if sides is None:
        return graph
    sides = np.asarray(sides)
    if sides.shape != (graph.num_nodes,) or sides.dtype != bool or np.equal(*sides[graph.edges.T]).any():
        raise InputError("`sides` must be one boolean per node, and every edge must join the two sides")
    sides = sides != sides[0]
    counts = f"{int((~sides).sum()):,} and {int(sides.sum()):,} nodes"
    note = f"bipartite{cause}, with sides of {counts}: non-edges are drawn across the sides only"
    return graph.replace(sides=sides).noting(note)


def _inferred_sides(graph: Graph) -> Bool[np.ndarray, "n"] | None:
    n, edges = graph.num_nodes, graph.edges
    # Most graphs show an odd cycle among their first few edges.
    for part in edges[: len(edges) // 64], edges:
        sides, components = two_sides(part, n)
        if sides is None:
            return None
    return sides if len(edges) - n + components >= _CONVINCING_CYCLES else None
