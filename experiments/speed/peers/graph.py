"""A graph's npz file, read with NumPy and SciPy alone."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp


class HostGraph(NamedTuple):
    edges: np.ndarray  # e × 2, each edge once.
    features: sp.csr_array
    labels: np.ndarray

    @property
    def num_nodes(self) -> int:
        return int(self.features.shape[0])


def read_graph(file: str) -> HostGraph:
    with np.load(file) as stored:
        adjacency, features = (
            sp.csr_array(
                tuple(stored[f"{name}_{part}"] for part in ("data", "indices", "indptr")),
                stored[f"{name}_shape"],
            )
            for name in ("adj", "attr")
        )
        edges = np.stack(sp.triu(adjacency).nonzero(), 1)
        return HostGraph(edges.astype(np.int64), features, stored["labels"].astype(np.int64))


def adjacency_of(edges: np.ndarray, num_nodes: int) -> sp.csr_array:
    """The symmetric 0/1 matrix."""
    one_way = sp.csr_array(
        (np.ones(len(edges), np.float32), edges.T.astype(np.int32)), (num_nodes, num_nodes)
    )
    return one_way + one_way.T


def with_bridges(graph: HostGraph, pairs: np.ndarray, rows: np.ndarray) -> HostGraph:
    """The graph with a new node for each pair, linked to both of its ends, with a row as features."""
    links = np.stack([pairs.ravel(), graph.num_nodes + np.arange(pairs.size) // 2], 1)
    features = sp.vstack([graph.features, sp.csr_array(rows)], format="csr")
    return graph._replace(edges=np.concatenate([graph.edges, links]), features=features)
