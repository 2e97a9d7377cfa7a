"""A graph while it is being read: one file gives its edges, and others add what is known of its nodes."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from jaxtyping import Bool, Int

from jgraphatk.data.files import check_limit
from jgraphatk.data.ids import alike, join_fault, locate, number_ids
from jgraphatk.errors import InputError
from jgraphatk.graph import UNLABELLED, Graph, make_graph, with_edge_split, with_node_split, with_sides
from jgraphatk.graph.graph import NO_PART, TEST, TRAIN, VAL
from jgraphatk.graph.labels import Classes
from jgraphatk.graph.pairs import Pairs, is_among, tally_pairs
from jgraphatk.graph.scaling import scale_columns
from jgraphatk.settings import DataConfig
from jgraphatk.settings.data import RANDOM_SPLIT, is_file

_TOTAL = "(grand )?totals?|sum"


@dataclasses.dataclass(frozen=True, eq=False)
class NodeFile:
    """What one file says of some nodes, a row each.

    Attributes:
      source: the file, for messages.
      ids: the rows' distinct node ids; None if row i is node i.
      notes: the file's name is put before each as it is joined.
      feature_names: a name for each column of `features`, if they have any.
      scaling: what `scale_features=auto` means for these features, as a value of `make_graph`'s argument.
      label_name: the name of the column that gave `classes`.
      cure: what to do if the ids do not join.
    """

    source: str
    ids: Any
    features: sp.csr_array | None = None
    classes: Classes | None = None
    parts: Int[np.ndarray, "rows *splits"] | None = None
    notes: Sequence[str] = ()
    feature_names: Sequence[str] = ()
    scaling: str = "auto"
    label_name: str | None = None
    cure: Callable[[], str] = lambda: "use the same ids in both files"

    replace = dataclasses.replace

    def sizes(self) -> dict[str, int]:
        """The number of rows of each thing that it has."""
        labels = self.classes and self.classes.labels
        held = {"edges": self.ids, "features": self.features, "labels": labels, "a split": self.parts}
        return {what: rows.shape[0] for what, rows in held.items() if rows is not None}


@dataclasses.dataclass(frozen=True, eq=False)
class Draft:
    """What has been read so far.

    Attributes:
      ids: each node's id.
      edges: pairs of positions in `ids`, as listed.
      growing: whether other files may add nodes. An edge list cannot list isolated ones.
      directed: whether an edge that is listed one way only has a direction.
      question: what to ask if most of `edges` are repeats or self-loops; None if that can be no misreading.
      edge_parts: each listed edge's place in the user's split.
      node_files: what is known of the nodes. A later file overrides an earlier one.
    """

    source: str
    ids: np.ndarray
    edges: Pairs
    growing: bool = False
    directed: bool = False
    question: str | None = None
    sides: Bool[np.ndarray, "n"] | None = None
    edge_parts: Int[np.ndarray, "e"] | None = None
    node_files: tuple[NodeFile, ...] = ()
    notes: tuple[str, ...] = ()

    replace = dataclasses.replace

    def describe(self) -> str:
        """The file and its nodes, for a message."""
        return f"{self.source} ({len(self.ids):,} ids from {self.ids[0]} to {self.ids[-1]})"

    def fits(self, rows: int) -> bool:
        """Whether so many rows without ids are plainly one for each node."""
        if not self.growing:
            return rows == len(self.ids)
        return self.ids.dtype != object and self.ids[-1] + 1 - rows in range(min(self.ids[0], 1) + 1)

    def ids_of_rows(self, rows: int, source: str) -> np.ndarray:
        """The nodes that rows without ids stand for. Nodes with names come in the order of their file."""
        if not self.growing and rows == len(self.ids):
            return self.node_files[0].ids if self.ids.dtype == object else self.ids
        for first in (0, 1) if self.growing and self.ids.dtype != object else ():
            if self.ids[0] >= first and self.ids[-1] < rows + first:
                return first + np.arange(rows)
        raise InputError(
            f"{source} has {rows:,} rows and no ids, which does not fit the nodes of {self.describe()}; give "
            "a table with a column of ids"
        )

    def noting(self, notes: Iterable[str], source: str | Path = "") -> Draft:
        """The draft with more notes. They end up in results, so a file is named without its folders."""
        name = f"{Path(source).name}: " if source else ""
        return self.replace(notes=(*self.notes, *(name + note for note in notes)))

    def with_nodes(self, file: NodeFile) -> Draft:
        """Joins a file on its ids."""
        ids, notes = file.ids, list(file.notes)
        if not (sizes := list(file.sizes().values())):
            return self.noting(notes, file.source)
        if ids is None:
            ids = self.ids_of_rows(sizes[0], file.source)
            notes.append(f"its first row is node {ids[0]}")
        if fault := join_fault(ids, self.ids):
            raise InputError(f"{file.source} does not join {self.source}: {fault}; {file.cure()}")
        if len(unknown := ids[locate(ids, self.ids) < 0]):
            if unknown[-1] == ids[-1] and re.fullmatch(_TOTAL, str(ids[-1]), re.IGNORECASE):
                raise InputError(f"{file.source} ends in a row {ids[-1]!r}, which is no node; remove it")
            outcome = "added as isolated nodes" if self.growing else "ignored"
            notes.append(f"{len(unknown):,} ids that only it has, such as {unknown[0]}, were {outcome}")
        draft = self.grown(ids) if len(unknown) and self.growing else self
        return draft.replace(node_files=(*self.node_files, file.replace(ids=ids))).noting(notes, file.source)

    def with_edge_parts(self, split: Draft) -> Draft:
        """Joins a list of edges that have a place in a split. The others are for training."""
        assert split.edge_parts is not None
        if fault := join_fault(split.ids, self.ids):
            raise InputError(f"{split.source} does not join {self.source}: {fault}; use the same ids in both")
        draft = self.grown(split.ids) if self.growing else self
        listed = draft.positions(split.ids, split.source).astype(np.int32)[split.edges]
        others = draft.edges[~is_among(draft.edges, listed)]
        added = int((~is_among(listed, draft.edges)).sum())
        draft = draft.noting([f"{added:,} edges that only it lists were added"] * bool(added), split.source)
        parts = np.concatenate([np.full(len(others), TRAIN), split.edge_parts])
        return draft.replace(edges=np.concatenate([others, listed]), edge_parts=parts)

    def positions(self, ids: np.ndarray, source: str) -> Int[np.ndarray, "ids"]:
        """The positions of ids that a file lists, all of which must be nodes."""
        if (rows := locate(ids, self.ids)).min(initial=0) < 0:
            raise InputError(f"{source}: {self.source} has no node {ids[rows.argmin()]}; correct it")
        return rows

    def finish(self, config: DataConfig) -> Graph:
        """The checked graph, with its sides and splits unless the config turns them off."""
        n = len(self.ids)
        check_limit(self.source, n, "nodes")
        check_limit(self.source, len(self.edges), "edges")
        features, scaling_notes = self._features(config.scale_features)
        (labelled, rows), (split, split_rows) = self._last("classes"), self._last("parts")
        graph = make_graph(
            self.edges,
            features,
            labelled and _placed(labelled.classes.labels, rows, UNLABELLED),
            num_nodes=n,
            class_names=labelled and labelled.classes.names,
            scale_features="no",
            directed=self.directed,
        ).noting(*scaling_notes)
        if not len(graph.edges):
            raise InputError(f"{self.source} has no edge between two different nodes; check the file")
        if self.question and 2 * len(graph.edges) < len(self.edges):
            _, loops, repeats, _ = tally_pairs(self.edges)
            if 2 * (loops + repeats) > len(self.edges):
                raise InputError(
                    f"{self.source}: {loops + repeats:,} of {len(self.edges):,} rows would be dropped as "
                    f"repeats or self-loops; {self.question}"
                )
        ids = None if self.ids.dtype != object and np.array_equal(self.ids, np.arange(n)) else self.ids
        graph = graph.replace(node_ids=ids, notes=(*self.notes, *graph.notes))
        if split and config.node_split != RANDOM_SPLIT and (config.node_split or labelled):
            placed = _placed(split.parts, split_rows, NO_PART)
            graph = with_node_split(graph, placed == TRAIN, placed == VAL, placed == TEST)
        if self.edge_parts is not None:
            graph = self._with_held_out_edges(graph, self.edge_parts)
        may_have_sides = is_file(config.dataset) and config.bipartite != "no"
        return with_sides(graph, self.sides) if may_have_sides else graph

    def _features(self, scaling: str) -> tuple[sp.csr_array | None, list[str]]:
        """A row per node, scaled by the rows that the graph takes from the file; and notes."""
        file, rows = self._last("features")
        if file is None:
            return None, []
        matrix, scaling = _placed_rows(file.features, rows), file.scaling if scaling == "auto" else scaling
        if not matrix.nnz:
            raise InputError(
                f"{file.source}: the features of all nodes are zero; correct them, or leave them out so that "
                "node codes stand in"
            )
        if scaling == "no":
            return matrix, []
        return scale_columns(matrix, scaling == "yes", rows >= 0, file.feature_names)

    def _last(self, field: str) -> tuple[Any, Any]:
        """The last file that has a field, and its row for each node, or −1; or else None twice."""
        files = (file for file in reversed(self.node_files) if getattr(file, field) is not None)
        return next(((file, locate(self.ids, file.ids)) for file in files), (None, None))

    def grown(self, *more: np.ndarray) -> Draft:
        """The draft with its nodes sorted by id. It gains those of some ids that it lacks."""
        ids, positions = number_ids(np.concatenate(alike(self.ids, *more)))
        moved, sides = positions[: len(self.ids), 0], None
        if self.sides is not None:
            sides = np.zeros(len(ids), bool)
            sides[moved] = self.sides
        return self.replace(ids=ids, edges=moved[self.edges], sides=sides)

    def _with_held_out_edges(self, graph: Graph, parts: Int[np.ndarray, "e"]) -> Graph:
        train, val, test = (self.edges[parts == part] for part in (TRAIN, VAL, TEST))
        for u, v in self.ids[train[is_among(train, np.concatenate([val, test]))][:1]]:
            raise InputError(
                f"the edge {u} - {v} is both a training edge and held out, in one direction or the other; "
                "keep it in one part of the split"
            )
        return with_edge_split(graph, val, test)


def _placed(values: np.ndarray, rows: Int[np.ndarray, "n"], absent: int) -> np.ndarray:
    """The given rows' values, with `absent` for −1."""
    return np.where(rows < 0, np.int64(absent), values[rows].T).T


def _placed_rows(matrix: sp.csr_array, rows: Int[np.ndarray, "n"]) -> sp.csr_array:
    """The given rows of a matrix, with an empty one for −1."""
    if np.array_equal(rows, np.arange(matrix.shape[0])):
        return matrix
    shape = matrix.shape[0] + 1, matrix.shape[1]
    return sp.csr_array((matrix.data, matrix.indices, np.pad(matrix.indptr, (0, 1), "edge")), shape)[rows]
