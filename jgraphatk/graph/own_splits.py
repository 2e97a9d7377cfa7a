"""Users' own splits, which travel on the graph. `split_nodes` and `split_links` then return them."""

import numpy as np
from numpy.typing import ArrayLike

from jgraphatk.errors import InputError
from jgraphatk.graph.graph import NO_PART, TEST, TRAIN, UNLABELLED, VAL, Graph
from jgraphatk.graph.making import checked_edges
from jgraphatk.graph.pairs import NO_PAIRS, is_among, unique_pairs


def with_node_split(graph: Graph, train: ArrayLike, val: ArrayLike | None, test: ArrayLike) -> Graph:
    """The graph with a fixed split of its nodes. Unlabelled nodes are left out of it.

    Args:
      train: row numbers, or a boolean per node; likewise `val` and `test`.
      val: None or empty lets each seed take validation nodes from `train`.
    """
    parts = np.full(graph.num_nodes, NO_PART, np.int8)
    for part, given in {TRAIN: train, VAL: val, TEST: test}.items():
        nodes = _row_numbers(given, graph.num_nodes)
        if len(twice := nodes[parts[nodes] != NO_PART]):
            raise InputError(
                f"node {graph.node_names()[twice[0]]} is in two parts of the split; keep it in one"
            )
        parts[nodes] = part
    unlabelled = (parts != NO_PART) & (graph.labels == UNLABELLED)
    parts[unlabelled] = NO_PART
    if not ((parts == TRAIN).any() and (parts == TEST).any()):
        raise InputError(
            "a node split needs labelled training and test nodes; check the split and the labels"
        )
    notes = [f"{int(unlabelled.sum()):,} unlabelled nodes left out of the split"] if unlabelled.any() else []
    return graph.replace(node_parts=parts).noting("the given node split is used for every seed", *notes)


def with_edge_split(graph: Graph, val: ArrayLike | None, test: ArrayLike) -> Graph:
    """The graph with fixed held-out edges. Its other edges are for training.

    Args:
      val: pairs of row numbers. None or empty lets each seed take validation edges from the training edges.
      test: pairs of row numbers. Held-out edges that the graph lacks are added to it.
    """
    val_edges, test_edges = (
        NO_PAIRS if pairs is None else unique_pairs(checked_edges(pairs, graph.num_nodes))
        for pairs in (val, test)
    )
    if len(twice := val_edges[is_among(val_edges, test_edges)]):
        u, v = graph.node_names()[twice[0]]
        raise InputError(f"the edge {u} - {v} is both a validation and a test edge; keep it in one part")
    edges = unique_pairs(np.concatenate([graph.edges, val_edges, test_edges]))
    if not len(test_edges) or len(edges) == len(val_edges) + len(test_edges):
        raise InputError("an edge split needs training edges and test edges; add the part that is missing")
    added = len(edges) - len(graph.edges)
    notes = [f"{added:,} held-out edges added to the graph"] if added else []
    graph = graph.replace(edges=edges, held_out_edges=(val_edges, test_edges))
    return graph.noting("the given edge split is used for every seed", *notes)


def _row_numbers(given: ArrayLike | None, num_nodes: int) -> np.ndarray:
    nodes = np.empty(0, int) if given is None or not np.size(given) else np.asarray(given)
    if nodes.dtype == bool and nodes.shape == (num_nodes,):
        return np.flatnonzero(nodes)
    if nodes.ndim != 1 or nodes.dtype.kind not in "iu" or ((nodes < 0) | (nodes >= num_nodes)).any():
        raise InputError(
            f"each part of a node split must be row numbers below {num_nodes:,}, or a boolean per node"
        )
    return nodes
