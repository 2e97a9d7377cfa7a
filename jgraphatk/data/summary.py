"""What a graph holds, and what was changed while it was read."""

from typing import Any

import jraph
import numpy as np
from scipy.sparse.csgraph import connected_components

from jgraphatk.graph import UNLABELLED, Graph
from jgraphatk.graph.graph import PART_NAMES
from jgraphatk.graph.tuples import as_graph


def summarize(graph: Graph | jraph.GraphsTuple) -> dict[str, Any]:
    """Counts what a graph holds, as `jgraphatk info --json` prints it.

    Args:
      graph: any graph.

    Returns:
      Sizes, components, features, classes, splits, the digest and the notes, as values that JSON can hold.
      What the graph does not have is None.

    Example:
      >>> from jgraphatk.graph import make_graph
      >>> summary = summarize(make_graph([(0, 1), (2, 3)]))
      >>> summary["nodes"], summary["components"], summary["class_sizes"]
      (4, 2, None)
    """
    graph = as_graph(graph)
    count, component = connected_components(graph.adjacency, directed=False)
    sizes = np.bincount(graph.labels[graph.labels != UNLABELLED])
    ends = graph.labels[graph.edges]
    ends = ends[(ends != UNLABELLED).all(1)]
    return {
        "nodes": graph.num_nodes,
        "edges": len(graph.edges),
        "features": graph.num_features,
        "classes": graph.num_classes,
        "mean_degree": round(2 * len(graph.edges) / graph.num_nodes, 2),
        "isolated_nodes": int((graph.degrees == 0).sum()),
        "components": int(count),
        "largest_component_nodes": int(np.bincount(component).max()),
        "bipartite_sides": None if graph.sides is None else np.bincount(graph.sides).tolist(),
        "binary_features": graph.has_binary_features,
        "feature_range": list(graph.feature_range),
        "features_per_node": round(graph.features.nnz / graph.num_nodes, 2),
        "labelled_nodes": int(sizes.sum()),
        "class_sizes": {graph.class_name(label): int(size) for label, size in enumerate(sizes)} or None,
        "edge_homophily": round(float((ends[:, 0] == ends[:, 1]).mean()), 4) if len(ends) else None,
        **_split_sizes(graph),
        "data_hash": graph.digest,
        "notes": list(graph.notes),
    }


def _split_sizes(graph: Graph) -> dict[str, dict[str, int] | None]:
    sizes: dict[str, dict[str, int] | None] = {"node_split": None, "edge_split": None}
    if (parts := graph.node_parts) is not None:
        first = np.c_[parts][:, 0]
        counts = {name: int((first == part).sum()) for part, name in enumerate(PART_NAMES)}
        sizes["node_split"] = counts | ({"splits": parts.shape[1]} if parts.ndim == 2 else {})
    if graph.held_out_edges is not None:
        val, test = map(len, graph.held_out_edges)
        sizes["edge_split"] = {"train": len(graph.edges) - val - test, "val": val, "test": test}
    return sizes
