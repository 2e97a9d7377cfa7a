"""The graph as it lives on the host: checked once, then never changed."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import itertools
from typing import Any

import jax
import numpy as np
import scipy.sparse as sp
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike

from jgraphatk.errors import InputError
from jgraphatk.graph.codes import are_codes
from jgraphatk.graph.pairs import Pairs, pair_matrix

UNLABELLED = -1
MAX_CLASSES = 10_000

# A node's or an edge's place in a split.
NO_PART, TRAIN, VAL, TEST = -1, 0, 1, 2
PART_NAMES = ("train", "val", "test")


@dataclasses.dataclass(frozen=True, eq=False)
class Graph:
    """An undirected, unweighted graph with node features. Build one with `make_graph` or `data.load`.

    Attributes:
      edges: each edge once, as sorted rows with u < v.
      features: n × d, float32 CSR with no stored zeros.
      labels: a class per node, or −1.
      num_fake_nodes: how many of the last nodes were injected. No defence or detector may read it.
      sides: for a bipartite graph, the side of each original node.
      notes: what was changed while the graph was read, in words.
      node_ids: the user's id of each original node, whole numbers or text. None stands for row numbers.
      class_names: the user's name of each class. None stands for the classes' numbers.
      node_parts: the user's split of the original nodes: TRAIN, VAL, TEST or NO_PART for each. Several
        splits have a column each.
      held_out_edges: the user's validation edges and test edges. Both are among `edges`.
      name: the `dataset` that `data.load` read. None for a graph that was made in Python.

    Example:
      >>> from jgraphatk.graph import make_graph
      >>> graph = make_graph([(0, 1), (1, 2)], node_ids=["ann", "bo", "cy"])
      >>> graph.degrees.tolist(), graph.node_names()[graph.edges].tolist()
      ([1, 2, 1], [['ann', 'bo'], ['bo', 'cy']])
    """

    edges: Pairs
    features: sp.csr_array
    labels: Int[np.ndarray, "n"]
    num_fake_nodes: int = 0
    sides: Bool[np.ndarray, "n"] | None = None
    notes: tuple[str, ...] = ()
    node_ids: np.ndarray | None = None
    class_names: tuple[str, ...] | None = None
    node_parts: Int[np.ndarray, "n *splits"] | None = None
    held_out_edges: tuple[Pairs, Pairs] | None = None
    name: str | None = None

    @property
    def num_nodes(self) -> int:
        """The number of nodes, fake ones included."""
        return int(self.features.shape[0])

    @property
    def num_original_nodes(self) -> int:
        """The number of nodes that were not injected. They come first."""
        return self.num_nodes - self.num_fake_nodes

    @property
    def num_features(self) -> int:
        """The number of feature columns."""
        return int(self.features.shape[1])

    @property
    def num_classes(self) -> int:
        """The number of classes: one more than the highest label, and 0 without labels."""
        return int(self.labels.max(initial=UNLABELLED)) + 1

    @functools.cached_property
    def adjacency(self) -> sp.csr_array:
        """The symmetric 0/1 matrix, without self-loops."""
        return pair_matrix(np.concatenate([self.edges[:, ::-1], self.edges]), (self.num_nodes,) * 2)

    @functools.cached_property
    def degrees(self) -> Int[np.ndarray, "n"]:
        """Each node's number of edges."""
        return np.bincount(self.edges.ravel(), minlength=self.num_nodes)

    @property
    def feature_counts(self) -> Int[np.ndarray, "n"]:
        """How many non-zero features each node has."""
        return np.diff(self.features.indptr)

    @functools.cached_property
    def has_features(self) -> bool:
        """Whether the nodes have features of their own. False where `node_codes` stand in for them."""
        return not are_codes(self.features, self.num_original_nodes)

    @functools.cached_property
    def has_binary_features(self) -> bool:
        """Whether every feature is 0 or 1."""
        return bool((self.features.data == 1).all())

    @functools.cached_property
    def feature_range(self) -> tuple[float, float]:
        """The least and the greatest feature value, zeros included."""
        return float(self.features.min()), float(self.features.max())

    @functools.cached_property
    def homophily(self) -> Float[np.ndarray, "n"]:
        """How much each node resembles its neighbours; see `node_homophily`."""
        from jgraphatk.graph.homophily import node_homophily  # It imports this module.

        with jax.core.eval_context():
            return np.asarray(node_homophily(self))

    @functools.cached_property
    def digest(self) -> str:
        """A hash of everything that a result can depend on."""
        x = self.features
        sides = () if self.sides is None else (self.sides,)
        parts = () if self.node_parts is None else (self.node_parts[None],)  # The shape tells it from sides.
        given = *sides, *parts, *(self.held_out_edges or ())
        return digest_of(self.edges, x.shape, x.indptr, x.indices, x.data, self.labels, *given)

    def node_names(self) -> np.ndarray:
        """Every node's name for an output, as an array that NumPy saves without pickle.

        These are the user's ids, followed by fake_0, fake_1, ... for injected nodes (skipping names that
        are taken). A graph without ids names all its nodes by their row numbers.
        """
        if self.node_ids is None:
            return np.arange(self.num_nodes)
        if not self.num_fake_nodes and self.node_ids.dtype.kind in "iu":
            return self.node_ids
        ids = self.node_ids.astype(str)
        return np.append(ids, fake_names(ids, self.num_fake_nodes))

    def class_name(self, label: int) -> str:
        """The user's name for a class."""
        if label not in range(max(self.num_classes, len(self.class_names or ()))):
            raise InputError(f"`label` must be one of the graph's {self.num_classes} classes, not {label!r}")
        return str(label) if self.class_names is None else self.class_names[label]

    def noting(self, *notes: str) -> Graph:
        """A copy with more notes."""
        return self.replace(notes=(*self.notes, *notes))

    def replace(self, **changes: Any) -> Graph:
        """A copy with some fields changed. The new values are trusted, not checked."""
        return dataclasses.replace(self, **changes)


def fake_names(ids: np.ndarray, count: int) -> np.ndarray:
    """The first names of fake_0, fake_1, ... that are not among some ids of text."""
    taken = {name for name in ids.tolist() if name.startswith("fake_")}
    free = (name for number in itertools.count() if (name := f"fake_{number}") not in taken)
    return np.array(list(itertools.islice(free, count)), str)


def digest_of(*arrays: ArrayLike) -> str:
    """A short hash of arrays' content that does not depend on their integer width."""
    digest = hashlib.sha256()
    for array in map(np.asarray, arrays):
        digest.update(repr(array.shape).encode())
        digest.update(np.ascontiguousarray(array, np.float32 if array.dtype.kind == "f" else np.int32).data)
    return digest.hexdigest()[:16]
