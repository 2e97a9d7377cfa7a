"""Graphs as npz files without pickle, in the layout that DeepRobust and PyTorch Geometric read."""

from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import jraph
import numpy as np

from jgraphatk.errors import InputError
from jgraphatk.graph import Graph
from jgraphatk.graph.graph import PART_NAMES
from jgraphatk.graph.tuples import as_graph


def save_graph(
    file: str | Path | IO[bytes],
    graph: Graph | jraph.GraphsTuple,
    arrays: Mapping[str, np.ndarray] | None = None,
) -> None:
    """Writes an npz file that `load` reads back, with the graph's names, sides and splits.

    The adjacency is stored as `adj_data`, `adj_indices`, `adj_indptr` and `adj_shape`, and the features as
    the same four of `attr`. Fake nodes come after the first `num_original_nodes`.

    Args:
      file: a path, to which ".npz" is added if it lacks that ending, or an open file.
      graph: the graph, with or without fake nodes.
      arrays: further arrays of numbers or text to store under their names. `idx_train`, `idx_val` and
        `idx_test` take the place of the graph's own node split.
    """
    graph, arrays = as_graph(graph), arrays or {}
    stored: dict[str, Any] = {
        f"{name}_{part}": getattr(matrix, part)
        for name, matrix in (("adj", graph.adjacency), ("attr", graph.features))
        for part in ("data", "indices", "indptr", "shape")
    }
    details = {
        "labels": graph.labels,
        "num_original_nodes": graph.num_original_nodes,
        "node_names": graph.node_names(),
        "class_names": graph.class_names,
        "sides": graph.sides,
    }
    stored |= {name: values for name, values in details.items() if values is not None}
    if graph.held_out_edges is not None:
        stored["held_out_val"], stored["held_out_test"] = graph.held_out_edges
    for name, values in arrays.items():
        if name in stored or np.asarray(values).dtype.hasobject:
            fault = "is one of the graph's own" if name in stored else "holds Python objects"
            raise InputError(f"the array {name!r} {fault}; rename, convert or remove it")
    if (parts := graph.node_parts) is not None and "idx_train" not in arrays:
        for part, name in enumerate(PART_NAMES):
            if parts.ndim == 1:
                stored[f"idx_{name}"] = np.flatnonzero(parts == part)
            else:
                stored[f"{name}_mask"] = np.pad(parts == part, ((0, graph.num_fake_nodes), (0, 0)))
    stored.update(arrays)
    np.savez_compressed(Path(file).expanduser() if isinstance(file, str | Path) else file, **stored)
