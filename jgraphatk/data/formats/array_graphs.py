"""A graph, or what is known of its nodes, from a file's arrays. Their names say what each one is."""

import itertools
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from jgraphatk.data.draft import Draft, NodeFile
from jgraphatk.data.files import about, check_limit
from jgraphatk.data.formats.arrays import Arrays
from jgraphatk.data.ids import is_whole, locate, number_ids, parse_ids
from jgraphatk.data.values import as_classes, as_features
from jgraphatk.errors import InputError
from jgraphatk.graph.convert import matrix_edges
from jgraphatk.graph.graph import PART_NAMES, TEST, TRAIN, UNLABELLED, VAL, fake_names
from jgraphatk.graph.labels import Classes
from jgraphatk.graph.making import checked_edges
from jgraphatk.graph.own_splits import split_parts
from jgraphatk.graph.pairs import is_among
from jgraphatk.graph.parts import in_largest_component
from jgraphatk.graph.tuples import WEIGHTS_NOTE
from jgraphatk.settings import DataConfig
from jgraphatk.text import listing, plain_name

_NAMES = {
    "adjacency": r"adj(acency)?( matrix)?|a|net(work)?|homo",
    "edges": r"edges?( index| list)?",
    "weights": r"edge weights?",
    "features": r"(node )?(feat(ure)?s?|attr(ibute)?s?)( matrix)?|x",
    "labels": r"(node )?labels?|y|gnd|group",
    "ids": r"node (names|ids)",
} | {part: rf"(idx |index )?{part}(id|idation)?( idx| index| masks?)?" for part in PART_NAMES}


class ArrayFile:
    """A file's arrays, found by their role. It remembers which were used, and collects notes."""

    def __init__(self, path: Path, arrays: Arrays, lone_role: str) -> None:
        """A file's only array plays `lone_role`, whatever its name."""
        self.path, self.arrays, self.notes = path, arrays, list[str]()
        self.unused = dict.fromkeys(arrays)
        found = itertools.product(_NAMES, reversed(arrays))
        self.names = {role: name for role, name in found if re.fullmatch(_NAMES[role], plain_name(name))}
        if len(arrays) == 1:
            self.names = dict.fromkeys([lone_role], *arrays)

    def get(self, role: str, needed: bool = False) -> Any:
        """The array that has a role or a name, or None. One that is `needed` must be there and readable."""
        name = self.names.get(role, role)
        if (array := self.arrays.get(name)) is not None:
            self.unused.pop(name, None)
        elif needed and name in self.arrays:
            raise InputError(
                f"{self.path}: {role} holds Python objects, which are never unpickled; convert it"
            )
        elif needed:
            wanted = "edges or adj" if role == "edges" else role
            raise InputError(f"{self.path} has {listing(list(self.arrays))}; name one of its arrays {wanted}")
        return array


def array_graph(path: Path, arrays: Arrays, config: DataConfig, first_id: int = 0) -> Draft:
    """The graph in a file of arrays, with what they say of its nodes unless the config names other files.

    Nodes that an attack had injected come back as ordinary ones, so that detectors must find them and
    further attacks can run.
    """
    lone: Any = next(iter(arrays.values()), None)
    is_matrix = sp.issparse(lone) or np.ndim(lone) == 2 and lone.shape[0] == lone.shape[1] > 2
    file = ArrayFile(path, arrays, "adjacency" if is_matrix else "edges")
    draft = _structure(file, first_id)
    draft = draft.replace(ids=_ids(file, draft.ids))
    if np.shape(sides := file.get("sides")) == draft.ids.shape:
        draft = draft.replace(sides=sides)
    if {"held_out_val", "held_out_test"} <= arrays.keys() and not config.edge_split:
        parts = np.full(len(draft.edges), TRAIN)
        for name, part in ("held_out_val", VAL), ("held_out_test", TEST):
            parts[is_among(draft.edges, checked_edges(file.get(name), len(draft.ids)))] = part
        draft = draft.replace(edge_parts=parts)
    if "test_edges" in arrays:
        file.notes.append("only the training graph is read, without its held-out edges and triggers")
    return draft.with_nodes(_nodes(file, (), config, draft, None if draft.growing else draft.ids))


def array_nodes(
    path: Path, arrays: Arrays, roles: Collection[str], config: DataConfig, draft: Draft
) -> NodeFile:
    """The features, labels or split that a file's arrays give to the nodes of another file's graph."""
    file = ArrayFile(path, arrays, next(iter(roles)))
    if not file.names.keys() & {"adjacency", "edges"} or (source := _structure(file)).growing:
        return _nodes(file, roles, config, draft, None)
    nodes = _nodes(file, roles, config, draft, ids := _ids(file, source.ids))
    if ids is not source.ids and (locate(draft.ids, ids) >= 0).all():
        return nodes
    # Pro-GNN's and DeepRobust's attacked graphs are the clean graph's largest component, numbered anew.
    rows = np.flatnonzero(in_largest_component(source.edges, len(ids)))
    if len(rows) < len(ids) and draft.fits(len(rows)):
        notes = [*nodes.notes, f"the graph's nodes are the {len(rows):,} of its largest component, in order"]
        classes = nodes.classes and Classes(nodes.classes.labels[rows], nodes.classes.names)
        features, parts = (held if held is None else held[rows] for held in (nodes.features, nodes.parts))
        return nodes.replace(ids=None, features=features, classes=classes, parts=parts, notes=notes)
    is_part = draft.growing and draft.ids.dtype != object
    if draft.fits(len(ids)) or is_part and is_among(draft.ids[draft.edges], source.edges).mean() > 0.5:
        return nodes.replace(ids=None)
    raise InputError(
        f"{path} has {len(ids):,} nodes, and {len(rows):,} in its largest component; neither are the nodes "
        f"of {draft.describe()}"
    )


def _structure(file: ArrayFile, first_id: int = 0) -> Draft:
    """The nodes and edges. A matrix that is not square joins its rows to its columns."""
    source = str(file.path)
    if "adjacency" in file.names:
        edges, ids, sides, notes = matrix_edges(file.get("adjacency", True), source, first_id)
        return Draft(source, ids, edges, directed=sides is None, sides=sides).noting(notes)
    edges = file.get("edges", True)
    if np.ndim(edges) != 2 or 2 not in edges.shape or not edges.size or not is_whole(edges):
        raise InputError(
            f"{source} holds {edges.dtype} of shape {edges.shape}; save edges × 2 or 2 × edges integers, "
            "or a square or sparse matrix"
        )
    is_by_column = edges.shape[1] != 2 or len(edges) == 2 and "edge_index" in file.arrays
    edges = (edges.T if is_by_column else edges).astype(np.int64, copy=False)
    draft = Draft(source, *number_ids(*edges.T), growing=True, directed=True)
    if (weights := file.get("weights")) is not None and (weights != 1).any():
        draft = draft.noting([WEIGHTS_NOTE])
    per_node = (file.arrays[file.names[role]] for role in ("features", "labels") if role in file.names)
    count = next((rows.shape[0] for rows in per_node if np.ndim(rows)), None)
    if (given := file.get("num_nodes")) is not None and is_whole(given):
        count = int(given.sum())
        file.notes += [f"{given.size:,} graphs read as one"] * (given.size > 1)
    if count is None:
        return draft
    check_limit(source, count, "nodes")
    with about(source):
        return draft.replace(ids=np.arange(count), edges=checked_edges(edges, count), growing=False)


def _nodes(
    file: ArrayFile, roles: Collection[str], config: DataConfig, draft: Draft, ids: np.ndarray | None
) -> NodeFile:
    """What the file is asked for, and what else it has that no other file is named for."""

    def is_wanted(role: str, *names: str) -> bool:
        is_offered = file.names.keys() >= {*names} and not getattr(config, role)
        return role in roles or is_offered and list(roles) != ["node_split"]

    # A graph that we saved is as its models saw it.
    nodes = NodeFile(str(file.path), ids, scaling="no" if "num_original_nodes" in file.arrays else "auto")
    if is_wanted("features", "features"):
        nodes = nodes.replace(features=as_features(file.get("features", True), nodes.source))
    if is_wanted("labels", "labels"):
        nodes = nodes.replace(classes=_classes(file, "labels" in roles))
    for (first, count), (what, size) in itertools.pairwise(nodes.sizes().items()):
        if size != count:
            raise InputError(f"{file.path} has {what} for {size:,} nodes and {first} for {count:,}; mend it")
    if is_wanted("node_split", "train", "test"):
        nodes = _with_parts(file, nodes, draft)
    return nodes.replace(
        notes=file.notes + [f"arrays not read: {listing([*file.unused])}"] * bool(file.unused)
    )


def _classes(file: ArrayFile, needed: bool) -> Classes | None:
    labels, names = file.get("labels", True), file.get("class_names")
    try:
        classes = as_classes(labels, str(file.path) if needed else file.names["labels"])
    except InputError as error:  # Links can be predicted without them.
        if needed:
            raise
        file.notes.append(f"labels not read ({str(error).partition(';')[0]})")
        return None
    if names is not None and names.ndim == labels.ndim == 1 and labels.dtype.kind in "iu":
        return Classes(labels, tuple(names.astype(str).tolist()))
    return None if (classes.labels == UNLABELLED).all() else classes


def _with_parts(file: ArrayFile, nodes: NodeFile, draft: Draft) -> NodeFile:
    """Masks have a row per node. Lists hold row numbers; in a file that has no rows, they hold node ids."""
    given = [file.get(part, part != "val") for part in PART_NAMES]
    given = [np.empty(0, int) if part is None else np.atleast_1d(part.squeeze()) for part in given]
    is_mask = given[0].dtype == bool or given[0].size > 2 and np.isin(given[0], (0, 1)).all()
    if nodes.sizes() or is_mask:
        among = np.arange(max(nodes.sizes().values() or given[0].shape))
    else:
        listed = parse_ids([str(node) for part in given for node in part.flat], lambda _: nodes.source)
        largest = draft.ids[in_largest_component(draft.edges, len(draft.ids))]
        # Pro-GNN's split numbers the largest component anew, and lists all its nodes but one.
        is_whole_component = len(listed) > 0.99 * len(largest) and {*listed} <= {*range(len(largest))}
        if is_whole_component and not {*listed} <= {*largest}:
            file.notes.append(f"it numbers the {len(largest):,} nodes of the largest component from 0")
            listed = largest[listed]
        nodes = nodes.replace(ids=(among := draft.ids))
        pieces = np.split(draft.positions(listed, nodes.source), np.cumsum([part.size for part in given[:2]]))
        given = [piece.reshape(part.shape) for piece, part in zip(pieces, given, strict=True)]
    with about(file.path):
        return nodes.replace(parts=split_parts(given, among))


def _ids(file: ArrayFile, row_numbers: np.ndarray) -> np.ndarray:
    """The stored names if they tell the nodes apart, and else the row numbers."""
    stored, real, n = file.get("ids"), file.get("num_original_nodes"), len(row_numbers)
    fakes = n - int(real) if real is not None and not real.ndim and is_whole(real) and 0 <= real <= n else 0
    file.notes += [f"the last {fakes:,} nodes were injected; from here on they count as real"] * bool(fakes)
    if stored is None:
        return row_numbers
    names = stored.astype(str).ravel().tolist()
    if len(names) not in (n, n - fakes) or len(set(names)) < len(names):
        file.notes.append("its node names are not one for each node, and were not read")
        return row_numbers
    names += fake_names(np.array(names), n - len(names)).tolist()
    are_numbers = all(re.fullmatch("0|[1-9][0-9]{0,17}", name) for name in names)
    return np.array(names, np.int64 if are_numbers else object)
