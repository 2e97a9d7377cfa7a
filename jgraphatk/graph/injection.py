"""What every attack returns, and the one function that applies it."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp
from flax import struct
from jaxtyping import Array, Float, Int

from jgraphatk.graph.graph import UNLABELLED, Graph
from jgraphatk.graph.pairs import NO_PAIRS, Pairs, unique_pairs


class Injection(struct.PyTreeNode):
    """New nodes and their edges. On a graph of n nodes the new ones have the ids n, n + 1, ...

    Attributes:
      features: a row per new node; dense from compiled attacks, CSR from those that work on the host.
      edges: each undirected edge once, with at least one new end.
      weights: 1 for an edge and 0 for an unused row of `edges`, so that shapes can stay fixed.
        None means that every row is an edge.
      labels: classes with which the new nodes join the training set when a classifier is poisoned.
      flipped_pairs: non-edges that a backdoor labels as links.
    """

    features: Float[Array | np.ndarray, "m d"] | sp.csr_array
    edges: Int[Array | np.ndarray, "e 2"]
    weights: Float[Array | np.ndarray, "e"] | None = None
    labels: Int[Array | np.ndarray, "m"] | None = None
    flipped_pairs: Pairs | None = None

    @property
    def num_nodes(self) -> int:
        """m, the number of new nodes."""
        return int(self.features.shape[0])

    def used_edges(self) -> Pairs:
        """The rows of `edges` that are edges, on the host."""
        edges = np.asarray(self.edges)
        return edges if self.weights is None else edges[np.asarray(self.weights) != 0]

    def sparse_features(self) -> sp.csr_array:
        """The features as CSR with no stored zeros, on the host."""
        rows = self.features if sp.issparse(self.features) else np.asarray(self.features)
        matrix = sp.csr_array(rows, dtype=np.float32, copy=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        return matrix

    def planted_pairs(self) -> Pairs:
        """The flipped pairs on the host; empty where there are none."""
        return NO_PAIRS if self.flipped_pairs is None else np.asarray(self.flipped_pairs)


def inject(graph: Graph, injection: Injection) -> Graph:
    """The graph with the new nodes appended. Its own nodes, edges and features stay as they are."""
    count = injection.num_nodes
    labels = np.full(count, UNLABELLED) if injection.labels is None else np.asarray(injection.labels)
    return graph.replace(
        edges=unique_pairs(np.concatenate([graph.edges, injection.used_edges()])),
        features=sp.vstack([graph.features, injection.sparse_features()], format="csr"),
        labels=np.concatenate([graph.labels, labels], dtype=np.int32),
        num_fake_nodes=graph.num_fake_nodes + count,
    )
