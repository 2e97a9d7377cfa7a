"""Graphs as npz files without pickle, in the layout that DeepRobust and PyTorch Geometric read."""

from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from jgraphatk.graph import Graph


def save_graph(
    file: str | Path | IO[bytes], graph: Graph, arrays: Mapping[str, np.ndarray] | None = None
) -> None:
    """Writes a graph that `load` reads back.

    The adjacency is stored as `adj_data`, `adj_indices`, `adj_indptr` and `adj_shape`, and the features as
    the same four of `attr`. Fake nodes come after the first `num_original_nodes`.

    Args:
      file: a path or an open file.
      graph: the graph, with or without fake nodes.
      arrays: further arrays to store under their names, such as splits.
    """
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
    np.savez_compressed(file, **{**(arrays or {}), **stored})
