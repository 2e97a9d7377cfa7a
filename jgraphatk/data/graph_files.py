"""The files that `--dataset` names, by their endings. Any other ending is an edge list."""

import dataclasses
import re
from collections.abc import Callable
from pathlib import Path
from xml.etree.ElementTree import ParseError

import numpy as np
import scipy.sparse as sp

from jgraphatk.data.arrays import Npz, read_matrix_market, read_npy
from jgraphatk.data.draft import Draft, NodeFile
from jgraphatk.data.edge_lists import read_edge_list
from jgraphatk.data.files import checked_path, read_text, suffix_of
from jgraphatk.data.ids import parse_ids
from jgraphatk.data.layout import plain
from jgraphatk.data.node_files import as_classes, as_features
from jgraphatk.data.node_tables import LABEL_NAMES
from jgraphatk.data.numbering import number_ids
from jgraphatk.data.tables import listing
from jgraphatk.errors import InputError
from jgraphatk.graph.convert import WEIGHTS_NOTE, matrix_edges, networkx_edges, networkx_sides
from jgraphatk.graph.graph import NO_PART, TEST, TRAIN, VAL, fake_names
from jgraphatk.graph.labels import Classes, are_classes, number_classes
from jgraphatk.settings import DataConfig

_EDGE_LIST_SETTINGS = ("source_column", "target_column", "header")
_SPLIT_KEYS = {"idx_train": TRAIN, "idx_val": VAL, "idx_test": TEST}
_DRAWING = {"x", "y", "z", "r", "g", "b", "size"}  # What Gephi adds. A layout would leak the held-out edges.


def read_graph_file(config: DataConfig) -> Draft:
    """The edges of `config.dataset`, with whatever else that file holds."""
    path = checked_path(config.dataset, "dataset")
    if suffix_of(path) == ".json":
        raise InputError(f"{path}: JSON is read for --features and --labels only; give edges as a table")
    read = _READERS.get(suffix_of(path), read_edge_list)
    if read is not read_edge_list:
        given = [name for name in _EDGE_LIST_SETTINGS if getattr(config, name) != getattr(DataConfig, name)]
        for flag in given + ["bipartite=columns"] * (config.bipartite == "columns"):
            raise InputError(f"--{flag} has no effect, as {path} is not a text edge list; leave it out")
    if config.label_column and not (config.labels or config.features) and read is not _read_graphml:
        raise InputError("--label_column has no effect without a node table; give one with --labels")
    return read(path, config)


def _from_matrix(path: Path, matrix: sp.sparray, first_id: int = 0) -> Draft:
    """A square matrix is an adjacency. Any other joins its rows to its columns."""
    edges, weighted = matrix_edges(sp.coo_array(matrix), str(path))
    rows, columns = matrix.shape
    draft = Draft(str(path), first_id + np.arange(rows), edges, notes=(WEIGHTS_NOTE,) * weighted)
    if rows == columns:
        return draft
    counts = {"row": rows, "column": columns}
    ids = np.array([f"{kind}:{first_id + index}" for kind in counts for index in range(counts[kind])], object)
    note = f"{path.name} is not square, so its rows and its columns are nodes, named row:N and column:N"
    sides = np.arange(rows + columns) >= rows
    return draft.replace(ids=ids, edges=edges + np.int32([0, rows]), sides=sides, notes=(*draft.notes, note))


def _read_edge_array(path: Path, config: DataConfig) -> Draft:
    edges = read_npy(path)
    if edges.ndim != 2 or 2 not in edges.shape or edges.dtype.kind not in "iu":
        raise InputError(f"{path} must be edges × 2 or 2 × edges integers, not {edges.dtype} {edges.shape}")
    return Draft(str(path), *number_ids(*(edges.T if edges.shape[1] == 2 else edges)), growing=True)


def _read_npz(path: Path, config: DataConfig) -> Draft:
    """The layout of Nettack, DeepRobust and `save_graph`; or a lone matrix from `scipy.sparse.save_npz`."""
    file = Npz(path)
    if "shape" in file.keys:
        return _from_matrix(path, file.matrix("", "nodes"))
    dot = "_matrix." if "adj_matrix.data" in file.keys else "_"
    draft = _from_matrix(path, file.matrix(f"adj{dot}", "nodes"))
    n, source, features, classes = len(draft.ids), str(path), None, None
    if f"attr{dot}data" in file.keys:
        features = as_features(file.matrix(f"attr{dot}", "feature columns"), source)
    elif "attr_matrix" in file.keys:
        features = as_features(file["attr_matrix"], source)
    if "labels" in file.keys and not config.labels:
        classes = _stored_classes(file)
    for what, rows in (("features", features), ("labels", classes and classes.labels)):
        if rows is not None and rows.shape[0] != n:
            raise InputError(
                f"{path} has {what} for {rows.shape[0]:,} nodes and edges for {n:,}; save it again"
            )

    notes = []
    if pickled := [key for key in file.keys if re.match("idx_to_|.*_names", key) and file.get(key) is None]:
        notes.append(f"{path.name}: pickled names not read: {listing(pickled)}")
    count = file.get("num_original_nodes")
    if fakes := 0 if count is None or count.size != 1 or count.dtype.kind not in "iu" else n - count.item():
        notes.append(f"{path.name}: the last {fakes:,} nodes were injected; from here on they count as real")
    ids, sides = _stored_ids(file, n, fakes), file.get("sides")
    own = NodeFile(source, ids, features, classes, _stored_parts(file, n), tuple(notes))
    sides = sides if sides is not None and len(np.atleast_1d(sides)) == n else draft.sides
    return draft.replace(
        ids=draft.ids if ids is None else ids, sides=sides, node_files=(own,), notes=(*draft.notes, *notes)
    )


def _stored_classes(file: Npz) -> Classes | None:
    labels, names = file["labels"], file.get("class_names")
    if labels.dtype.kind in "iu" and names is not None and names.ndim == 1:
        return Classes(labels, tuple(names.astype(str).tolist()))
    return as_classes(labels, str(file.path)) if np.any(labels != -1) else None


def _stored_ids(file: Npz, num_nodes: int, fakes: int) -> np.ndarray | None:
    for key in ("node_ids", "node_names"):
        if (
            (stored := file.get(key)) is not None
            and stored.ndim == 1
            and len(stored) in (num_nodes, num_nodes - fakes)
        ):
            names = stored.astype(str).astype(object)
            ids = np.append(names, fake_names(names, num_nodes - len(names)).astype(object))
            whole = all(name.isdecimal() and len(name) < 19 and name == str(int(name)) for name in ids)
            if len(set(ids)) == num_nodes:
                return ids.astype(np.int64) if whole else ids
    return None


def _stored_parts(file: Npz, num_nodes: int) -> np.ndarray | None:
    if not {"idx_train", "idx_test"} <= set(file.keys):
        return None
    parts = np.full(num_nodes, NO_PART)
    for key in _SPLIT_KEYS.keys() & file.keys:
        nodes = file[key]
        if not np.isin(nodes, np.flatnonzero(parts == NO_PART)).all() or nodes.dtype.kind not in "iu":
            raise InputError(
                f"{file.path}: {key} must list row numbers that are in no other part; correct it"
            )
        parts[nodes] = _SPLIT_KEYS[key]
    return parts


def _read_graphml(path: Path, config: DataConfig) -> Draft:
    """Attributes that are numbers become features; one named like a label, or chosen, becomes the labels."""
    import networkx as nx  # Slow to import, and only this format needs it.

    text = read_text(path)
    if "<!ENTITY" in text:
        raise InputError(f"{path} declares XML entities, which are never expanded; export it without them")
    try:
        graph = nx.parse_graphml(text.lstrip())
    except (ParseError, nx.NetworkXError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not valid GraphML ({error}); export it again") from error
    names = sorted({name for _, attributes in graph.nodes(data=True) for name in attributes})
    defaults = graph.graph.get("node_default", {})
    columns = {name: [value for _, value in graph.nodes(name, defaults.get(name))] for name in names}
    given = parse_ids(list(graph), lambda _: str(path))
    ids, positions = number_ids(given)
    if len(ids) < len(given):
        raise InputError(f"{path}: two node ids differ only in form, as 1 and 1.0 do; rename one")
    edges, weighted = networkx_edges(graph)
    sides = networkx_sides(graph)
    own = _attributes(path, given, columns, config)
    return Draft(
        str(path),
        ids,
        positions[edges, 0],
        sides=None if sides is None else sides[np.argsort(positions[:, 0])],
        node_files=(own,),
        notes=(*own.notes, *[WEIGHTS_NOTE] * weighted),
    )


def _attributes(path: Path, ids: np.ndarray, columns: dict[str, list], config: DataConfig) -> NodeFile:
    wanted = None if config.labels or config.features else config.label_column
    if wanted and wanted not in columns:
        raise InputError(f"--label_column={wanted}: the nodes of {path} have only {listing(list(columns))}")
    likely = [
        name for name in columns if re.fullmatch(LABEL_NAMES + "|y" * ("x" not in columns), plain(name))
    ]
    # "label" is also where drawing programs keep each node's display name.
    label = wanted or next((name for name in likely if are_classes(columns[name])), None)
    excluded = {
        label,
        config.label_column,
        "bipartite",
        *likely,
        *(_DRAWING if {"x", "y"} <= columns.keys() else ()),
    }
    numeric = [
        name
        for name, values in columns.items()
        if name not in excluded
        and not re.fullmatch("id|.* id", plain(name))
        and all(isinstance(value, int | float) for value in values)
    ]
    file, notes = NodeFile(str(path), ids), []
    if label and not config.labels:
        file = dataclasses.replace(
            file, classes=number_classes(columns[label], f"{path}, attribute {label!r}")
        )
        notes.append(f"{path.name}: attribute {label!r} read as labels")
    if numeric and not config.features:
        features = as_features(np.array([columns[name] for name in numeric], float).T, str(path))
        file = dataclasses.replace(file, features=features)
        notes.append(f"{path.name}: features from attributes {listing(list(map(repr, numeric)))}")
    if unused := [repr(name) for name in columns if name not in (label, "bipartite", *numeric)]:
        notes.append(f"{path.name}: node attributes ignored: {listing(unused)}")
    return dataclasses.replace(file, notes=tuple(notes))


_READERS: dict[str, Callable[[Path, DataConfig], Draft]] = {
    ".npz": _read_npz,
    ".npy": _read_edge_array,
    ".mtx": lambda path, config: _from_matrix(path, read_matrix_market(path), first_id=1),
    ".graphml": _read_graphml,
    ".xml": _read_graphml,
}
