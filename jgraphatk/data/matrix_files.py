"""Graphs that are stored as a matrix: Matrix Market, SciPy's npz, and the npz layout of Nettack."""

import re
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from jgraphatk.data.arrays import Npz, read_matrix_market
from jgraphatk.data.draft import Draft, NodeFile
from jgraphatk.data.node_files import as_classes, as_features
from jgraphatk.errors import InputError
from jgraphatk.graph.convert import matrix_edges
from jgraphatk.graph.graph import NO_PART, TEST, TRAIN, UNLABELLED, VAL, fake_names
from jgraphatk.graph.labels import Classes
from jgraphatk.graph.making import checked_edges
from jgraphatk.graph.pairs import is_among
from jgraphatk.settings import DataConfig
from jgraphatk.text import listing

_SPLIT_KEYS = {"idx_train": TRAIN, "idx_val": VAL, "idx_test": TEST}
_HELD_OUT_KEYS = {"held_out_val": VAL, "held_out_test": TEST}


def read_mtx_graph(path: Path, config: DataConfig) -> Draft:
    """A Matrix Market file. Its nodes keep the format's numbers, from 1."""
    return _from_matrix(path, read_matrix_market(path), first_id=1)


def read_npz_graph(path: Path, config: DataConfig) -> Draft:
    """The layout of Nettack, DeepRobust and `save_graph`; or a lone matrix from `scipy.sparse.save_npz`.

    Nodes that an attack had injected come back as ordinary ones, so that detectors must find them and
    further attacks can run.
    """
    file = Npz(path)
    if "shape" in file.keys:
        draft = _from_matrix(path, file.matrix("", "nodes"))
        return draft.replace(notes=(*draft.notes, *_notes(file, len(draft.ids))))
    joint = "_matrix." if "adj_matrix.data" in file.keys else "_"
    draft = _from_matrix(path, file.matrix(f"adj{joint}", "nodes"))
    n = len(draft.ids)
    features = None if config.features else _features(file, f"attr{joint}")
    classes = None if config.labels else _classes(file, n)
    for what, rows in ("features", features), ("labels", classes and classes.labels):
        if rows is not None and rows.shape[0] != n:
            raise InputError(
                f"{path} has {what} for {rows.shape[0]:,} nodes and edges for {n:,}; save it again"
            )

    ids, sides = _ids(file, draft.ids), file.get("sides")
    if sides is None or sides.shape != (n,):
        sides = draft.sides
        file.used.discard("sides")
    scaling = "no" if "num_original_nodes" in file.keys else "auto"  # One of ours is as its models saw it.
    nodes = NodeFile(str(path), ids, features, classes, _parts(file, n), scaling=scaling)
    if _HELD_OUT_KEYS.keys() <= set(file.keys) and not config.edge_split:
        draft = draft.replace(edge_parts=_edge_parts(file, draft))
    return draft.replace(ids=ids, sides=sides, node_files=(nodes,), notes=(*draft.notes, *_notes(file, n)))


def _from_matrix(path: Path, matrix: sp.sparray, first_id: int = 0) -> Draft:
    """A square matrix is an adjacency. Any other joins its rows to its columns."""
    edges, notes = matrix_edges(sp.coo_array(matrix), str(path))
    rows, columns = matrix.shape
    draft = Draft(str(path), first_id + np.arange(rows), edges, directed=rows == columns, notes=tuple(notes))
    if rows == columns:
        return draft
    counts = {"row": rows, "column": columns}
    ids = np.array([f"{kind}:{first_id + index}" for kind in counts for index in range(counts[kind])], object)
    note = f"{path.name} is not square, so its rows and its columns are nodes, named row:N and column:N"
    sides = np.arange(rows + columns) >= rows
    return draft.replace(ids=ids, edges=edges + [0, rows], sides=sides, notes=(*draft.notes, note))


def _features(file: Npz, prefix: str) -> sp.csr_array | None:
    if f"{prefix}data" in file.keys:
        return as_features(file.matrix(prefix, "feature columns"), str(file.path))
    return as_features(file["attr_matrix"], str(file.path)) if "attr_matrix" in file.keys else None


def _classes(file: Npz, num_nodes: int) -> Classes | None:
    if prefix := next((prefix for prefix in ("labels_", "labels.") if f"{prefix}indptr" in file.keys), None):
        marks = sp.coo_array(file.matrix(prefix, "feature columns") != 0)
        if marks.shape[0] != num_nodes or len(np.unique(marks.row)) < marks.nnz:  # Several classes per node.
            file.used -= {key for key in file.keys if key.startswith(prefix)}
            return None
        labels = np.full(num_nodes, UNLABELLED)
        labels[marks.row] = marks.col
    elif "labels" not in file.keys or np.all((labels := file["labels"]) == UNLABELLED):
        return None
    names = file.get("class_names")
    if labels.ndim == 1 and labels.dtype.kind in "iu" and names is not None and names.ndim == 1:
        return Classes(labels, tuple(names.astype(str).tolist()))
    return as_classes(labels, str(file.path))


def _ids(file: Npz, row_numbers: np.ndarray) -> np.ndarray:
    """The stored names if they tell the nodes apart, and else the row numbers."""
    n, key = len(row_numbers), "node_names" if "node_names" in file.keys else "node_ids"
    stored = file.get(key)
    fits = stored is not None and stored.shape in ((n,), (n - _count_fakes(file, n),))
    names = stored.astype(str).tolist() if stored is not None and fits else []
    if not fits or len(set(names)) < len(names):
        file.used.discard(key)
        return row_numbers
    names += fake_names(np.array(names), n - len(names)).tolist()
    return np.array(
        names, np.int64 if all(re.fullmatch("0|[1-9][0-9]{0,17}", name) for name in names) else object
    )


def _parts(file: Npz, num_nodes: int) -> np.ndarray | None:
    if not {"idx_train", "idx_test"} <= set(file.keys):
        return None
    parts = np.full(num_nodes, NO_PART)
    for key in sorted(_SPLIT_KEYS.keys() & file.keys):
        nodes = file[key]
        if nodes.dtype.kind not in "iu" or not np.isin(nodes, np.flatnonzero(parts == NO_PART)).all():
            raise InputError(
                f"{file.path}: {key} must list row numbers that are in no other part; correct it"
            )
        parts[nodes] = _SPLIT_KEYS[key]
    return parts


def _edge_parts(file: Npz, draft: Draft) -> np.ndarray:
    parts = np.full(len(draft.edges), TRAIN)
    for key, part in _HELD_OUT_KEYS.items():
        parts[is_among(draft.edges, checked_edges(file[key], len(draft.ids)))] = part
    return parts


def _count_fakes(file: Npz, num_nodes: int) -> int:
    count = file.get("num_original_nodes")
    if count is None or count.size != 1 or count.dtype.kind not in "iu":
        return 0
    return num_nodes - int(np.clip(count.item(), 0, num_nodes))


def _notes(file: Npz, num_nodes: int) -> list[str]:
    """Notes on what was left out. It is called when all else has been read."""
    fakes = _count_fakes(file, num_nodes)
    unused = [key for key in file.keys if key not in file.used and key != "_is_array"]
    pickled = [key for key in unused if re.match("idx_to_|.*_names", key) and file.get(key) is None]
    unused = [key for key in unused if key not in pickled]
    notes = {
        f"pickled names not read: {listing(pickled)}": pickled,
        f"arrays not read: {listing(unused)}": unused,
        f"the last {fakes:,} nodes were injected; from here on they count as real": fakes,
        "only the training graph is read, without its held-out edges and triggers": "test_edges" in file.keys,
    }
    return [f"{file.path.name}: {note}" for note, applies in notes.items() if applies]
