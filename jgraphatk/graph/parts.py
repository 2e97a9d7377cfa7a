"""Parts of a graph."""

import jraph
import numpy as np
from jaxtyping import Bool
from numpy.typing import ArrayLike
from scipy.sparse.csgraph import connected_components

from jgraphatk.errors import InputError
from jgraphatk.graph.graph import Graph
from jgraphatk.graph.making import node_mask
from jgraphatk.graph.pairs import Pairs, pair_matrix
from jgraphatk.graph.tuples import as_graph


def subgraph(graph: Graph | jraph.GraphsTuple, keep: ArrayLike) -> Graph:
    """Takes the graph among some nodes.

    Args:
      graph: the whole graph.
      keep: a boolean per node, or row numbers.

    Returns:
      The kept nodes, renumbered in their old order, with their edges, ids, sides and places in a split.

    Example:
      >>> from jgraphatk.graph import make_graph
      >>> part = subgraph(make_graph([(0, 1), (1, 2), (2, 3)]), [2, 3])
      >>> part.edges.tolist(), part.node_names().tolist()
      ([[0, 1]], [2, 3])
    """
    graph = as_graph(graph)
    mask = node_mask(keep, graph.num_nodes, "keep")
    if not mask.any():
        raise InputError("`keep` chooses no node")
    number = (np.cumsum(mask) - 1).astype(np.int32)
    original, held_out = mask[: graph.num_original_nodes], graph.held_out_edges

    def kept(pairs: Pairs) -> Pairs:
        return number[pairs[mask[pairs].all(1)]]

    return graph.replace(
        edges=kept(graph.edges),
        features=graph.features[mask],
        labels=graph.labels[mask],
        num_fake_nodes=int(mask[graph.num_original_nodes :].sum()),
        sides=None if graph.sides is None else graph.sides[mask[: len(graph.sides)]],
        node_ids=np.flatnonzero(original) if graph.node_ids is None else graph.node_ids[original],
        node_parts=None if graph.node_parts is None else graph.node_parts[original],
        held_out_edges=None if held_out is None else (kept(held_out[0]), kept(held_out[1])),
    )


def largest_component(graph: Graph | jraph.GraphsTuple) -> Graph:
    """Takes the largest connected component.

    Args:
      graph: the whole graph.

    Returns:
      Its `subgraph` on that component, with a note of what was cut.
    """
    graph = as_graph(graph)
    largest = subgraph(graph, in_largest_component(graph.edges, graph.num_nodes))
    if not largest.features.nnz:
        raise InputError("no node of the largest component has a feature; give them some, or leave all out")
    return largest.noting(f"largest component kept: {largest.num_nodes:,} of {graph.num_nodes:,} nodes")


def in_largest_component(edges: Pairs, num_nodes: int) -> Bool[np.ndarray, "n"]:
    """Whether each node is in the largest connected component."""
    _, component = connected_components(pair_matrix(edges, (num_nodes, num_nodes)), directed=False)
    return component == np.bincount(component).argmax()
