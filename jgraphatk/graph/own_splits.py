"""Users' own splits and sides, which travel on the graph for `split_nodes` and `split_links` to follow."""

from collections.abc import Sequence

import jraph
import numpy as np
from jaxtyping import Int
from numpy.typing import ArrayLike

from jgraphatk.errors import InputError
from jgraphatk.graph.graph import NO_PART, PART_NAMES, TEST, TRAIN, UNLABELLED, Graph
from jgraphatk.graph.making import checked_edges, node_mask
from jgraphatk.graph.pairs import NO_PAIRS, is_among, unique_pairs
from jgraphatk.graph.sides import mark_sides
from jgraphatk.graph.tuples import as_graph


def with_sides(graph: Graph | jraph.GraphsTuple, sides: ArrayLike | None = None) -> Graph:
    """Marks a graph as bipartite, so that its non-edges are drawn across the two sides only.

    Args:
      graph: a graph whose every edge joins the two sides.
      sides: a boolean per node. None infers them if the graph has 20 independent cycles and no odd one;
        each component's first node is then on the first side.

    Returns:
      A copy with `sides` and a note, or the graph itself if none were given or inferred.
    """
    return mark_sides(as_graph(graph), sides)


def with_node_split(graph: Graph, train: ArrayLike, val: ArrayLike | None, test: ArrayLike) -> Graph:
    """Fixes the split of a graph's nodes. Unlabelled nodes are left out of it.

    Args:
      graph: a graph with labels. Its fake nodes can be in no part.
      train: the training nodes, as row numbers or as a boolean per node. Several splits have a row each, or
        a column of booleans each.
      val: the validation nodes, likewise. None or empty lets each seed take them from `train`.
      test: the test nodes, likewise.

    Returns:
      A copy for which `split_nodes` gives this split under every key, or one of these splits.

    Example:
      >>> from jgraphatk.graph import make_graph
      >>> graph = make_graph([(0, 1), (2, 3)], labels=[0, 1, 0, 1])
      >>> with_node_split(graph, train=[0, 1], val=None, test=[3]).node_parts.tolist()
      [0, 0, -1, 2]
    """
    graph = as_graph(graph)
    parts, n = split_parts([train, val, test], graph.node_names()), graph.num_original_nodes
    for part in parts[n:][parts[n:] != NO_PART][:1]:
        raise InputError(f"`{PART_NAMES[part]}` holds a fake node; choose among the first {n:,} nodes")
    unlabelled = np.count_nonzero(np.c_[parts][graph.labels == UNLABELLED].max(1) != NO_PART)
    parts[graph.labels == UNLABELLED] = NO_PART
    if not ((parts == TRAIN).any(0) & (parts == TEST).any(0)).all():
        raise InputError(
            "a node split needs labelled training and test nodes; check the split and the labels"
        )
    notes = ["the given node split is used for every seed"]
    if parts.ndim == 2:
        notes = [f"the {parts.shape[1]} given node splits are used in turn, one for each seed"]
    notes += [f"{unlabelled:,} unlabelled nodes left out of the split"] * bool(unlabelled)
    return graph.replace(node_parts=parts[:n]).noting(*notes)


def split_parts(given: Sequence[ArrayLike | None], names: np.ndarray) -> Int[np.ndarray, "n *splits"]:
    """A graph's `node_parts` from the three arguments of `with_node_split`, and its nodes' names."""
    masks = []
    for part, name in zip(given, PART_NAMES, strict=True):
        nodes = np.asarray(() if part is None else part)
        splits = nodes.T if nodes.ndim == 2 and len(nodes) == len(names) else np.atleast_2d(nodes)
        masks.append(np.array([node_mask(one, len(names), name) for one in splits]))
    if len(counts := sorted({len(mask) for mask in masks} - {1})) > 1:
        raise InputError(f"one part has {counts[0]} splits and another {counts[1]}; give each as many")
    chosen = np.stack(np.broadcast_arrays(*masks))
    for node in names[(chosen.sum(0) > 1).any(0)][:1]:
        raise InputError(f"node {node} is in two parts of the split; keep it in one")
    parts = np.where(chosen.any(0), chosen.argmax(0), NO_PART).astype(np.int8)
    return parts[0] if len(parts) == 1 else parts.T


def with_edge_split(graph: Graph | jraph.GraphsTuple, val: ArrayLike | None, test: ArrayLike) -> Graph:
    """Fixes a graph's held-out edges. Its other edges are for training.

    Args:
      graph: the graph. Held-out edges that it lacks are added to it.
      val: e × 2 row numbers. None or empty lets each seed take validation edges from the training edges.
      test: e × 2 row numbers. Self-loops are dropped, as they are from the graph.

    Returns:
      A copy for which `split_links` holds out these edges under every key.
    """
    graph = as_graph(graph)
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
    if graph.sides is not None and np.equal(*graph.sides[edges[edges[:, 1] < len(graph.sides)].T]).any():
        raise InputError("a held-out edge lies within one side of a bipartite graph; give only true edges")
    added = len(edges) - len(graph.edges)
    notes = [f"{added:,} held-out edges added to the graph"] if added else []
    graph = graph.replace(edges=edges, held_out_edges=(val_edges, test_edges))
    return graph.noting("the given edge split is used for every seed", *notes)
