"""The files that `features`, `labels` and `node_split` name: tables, JSON, npy and npz."""

import collections
import dataclasses
import itertools
import json
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from jgraphatk.data.arrays import Npz, read_matrix_market, read_npy
from jgraphatk.data.draft import NodeFile
from jgraphatk.data.files import check_limit, checked_path, read_text, suffix_of
from jgraphatk.data.ids import locate, parse_ids
from jgraphatk.data.node_tables import read_node_tables
from jgraphatk.errors import InputError
from jgraphatk.graph import UNLABELLED
from jgraphatk.graph.graph import MAX_CLASSES
from jgraphatk.graph.labels import Classes, number_classes
from jgraphatk.graph.making import checked_features
from jgraphatk.graph.pairs import pair_matrix
from jgraphatk.settings import DataConfig
from jgraphatk.settings.data import RANDOM_SPLIT


def read_node_files(config: DataConfig, nodes: np.ndarray) -> Iterator[NodeFile]:
    """Each file that the config names, once, features first."""
    roles: dict[Path, list[str]] = collections.defaultdict(list)
    for role in ("features", "labels", "node_split"):
        name = getattr(config, role)
        if name is not None and (role, name) != ("node_split", RANDOM_SPLIT):
            roles[checked_path(name, role)].append(role)
    in_tables = {path: played for path, played in roles.items() if suffix_of(path) not in _READERS}
    if config.id_column and not in_tables:
        raise InputError("`id_column` has no effect, as no node file is a table; leave it out")
    files = read_node_tables(in_tables, config, nodes)
    for path in roles.keys() - in_tables.keys():
        if len(roles[path]) > 1 or roles[path] == ["node_split"]:
            raise InputError(f"`{roles[path][-1]}={path}` must be a table here, with a column of ids")
        files[path] = _READERS[suffix_of(path)](path, roles[path][0])
    labels = next((files[path] for path in roles if "labels" in roles[path]), None)
    for path, played in roles.items():
        may_repeat_labels = path in in_tables and "labels" not in played
        yield _without_labels(files[path], labels) if may_repeat_labels else files[path]


def as_features(values: Any, source: str) -> sp.csr_array:
    """An array of numbers as checked features."""
    values = values.reshape(-1, 1) if values.ndim == 1 else values
    check_limit(source, values.shape[-1] if values.ndim else 0, "feature columns")
    try:
        return checked_features(values)
    except InputError as error:
        raise InputError(f"{source}: {error}") from error


def as_classes(values: np.ndarray, source: str) -> Classes:
    """An array of class numbers, class names or one-hot rows as classes."""
    if values.ndim == 2 and values.shape[1] > 1 and values.dtype.kind in "biuf":
        if not np.isin(values, (0, 1)).all() or values.sum(1).max(initial=0) > 1:
            raise InputError(f"{source}: rows of labels must be one-hot; give each node one class")
        values = np.where(values.any(1), values.argmax(1), UNLABELLED)
    if values.ndim == 0 or values.size != len(values):
        raise InputError(f"{source}: labels of shape {values.shape} are not one per node; reshape them")
    values = values.ravel()
    numbered = values.dtype.kind in "iu" and 0 in values
    if numbered and values.min() >= UNLABELLED and values.max() < MAX_CLASSES:
        return Classes(values.astype(np.int32), None)
    return number_classes(values.astype(str) if values.dtype.kind == "S" else values, source)


def _from_array(values: Any, path: Path, role: str) -> NodeFile:
    if role == "features":
        return NodeFile(str(path), None, features=as_features(values, str(path)))
    if sp.issparse(values):
        raise InputError(f"{path} is a sparse matrix; give labels as a table, JSON or npy")
    return NodeFile(str(path), None, classes=as_classes(values, str(path)))


def _read_npz(path: Path, role: str) -> NodeFile:
    file = Npz(path)
    if "shape" in file.keys:
        return _from_array(file.matrix("", "feature columns"), path, role)
    if len(file.keys) != 1:
        raise InputError(f"{path} holds {len(file.keys)} arrays; save one, or use scipy.sparse.save_npz")
    return _from_array(file[file.keys[0]], path, role)


def _read_json(path: Path, role: str) -> NodeFile:
    """An object from node ids to values, or a list with a value per node."""
    try:
        content = json.loads(read_text(path), object_pairs_hook=tuple)  # A dict would hide repeated ids.
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, line {error.lineno}, column {error.colno}: {error.msg}; correct the JSON"
        ) from error
    except RecursionError as error:
        raise InputError(f"{path} is nested too deeply; give one list per node") from error
    if not (isinstance(content, tuple | list) and content):
        raise InputError(f'{path} must map node ids to values, as in {{"7": [0, 12]}}')
    keys, values = (
        zip(*content, strict=True) if isinstance(content, tuple) else (range(len(content)), content)
    )
    ids = parse_ids(list(map(str, keys)), lambda _: str(path)) if isinstance(content, tuple) else None
    for name, count in collections.Counter(() if ids is None else ids).most_common(1):
        if count > 1:
            raise InputError(f"{path}: the id {name} occurs {count} times; give each node one entry")

    def check(valid: Callable[[Any], bool], what: str) -> None:
        for key in (key for key, value in zip(keys, values, strict=True) if not valid(value)):
            raise InputError(f"{path}: the entry of node {key} must be {what}; correct it")

    if role == "labels":
        check(lambda value: not isinstance(value, list | tuple), "one class")
        return NodeFile(str(path), ids, classes=number_classes(values, str(path)))
    check(
        lambda row: isinstance(row, list) and all(isinstance(x, int | float) and abs(x) < 1e38 for x in row),
        "a list of finite numbers",
    )
    if _are_vectors(values):
        check(lambda row: len(row) == len(values[0]), f"{len(values[0])} numbers, like the first")
        features, kind = as_features(np.array(values, float), str(path)), "vectors of features"
    else:
        check(lambda row: min(row, default=0) >= 0, "feature indices from 0 up")
        features, kind = _indicated(values, path), "indices of the features that are 1"
    return NodeFile(str(path), ids, features=features, notes=(f"{path.name}: lists read as {kind}",))


def _are_vectors(rows: Collection[list[Any]]) -> bool:
    """Indices are whole numbers, and rarely repeat in a list; vectors are of one length."""
    floats = [value for row in rows for value in row if isinstance(value, float)]
    if floats and (len(set(map(len, rows))) == 1 or not all(map(float.is_integer, floats))):
        return True
    repeating = sum(len(set(row)) < len(row) or min(row, default=0) < 0 for row in rows)
    usual_length = collections.Counter(map(len, rows)).most_common(1)[0][1]
    return 2 * min(repeating, usual_length) > len(rows)


def _indicated(rows: Collection[list[int]], path: Path) -> sp.csr_array:
    width = int(max(max(row, default=0) for row in rows)) + 1
    check_limit(path, width, "feature columns")
    owners = np.repeat(np.arange(len(rows)), [len(row) for row in rows])
    columns = np.fromiter(itertools.chain.from_iterable(rows), np.int64)
    return pair_matrix(np.stack([owners, columns], 1), (len(rows), width)).sign()


def _without_labels(file: NodeFile, labels: NodeFile | None) -> NodeFile:
    """Drops a table's last feature if it repeats the labels; a table without a header gives no other sign."""
    features, classes = file.features, labels.classes if labels else None
    if features is None or classes is None or labels is None or labels.ids is None or file.ids is None:
        return file
    rows = locate(labels.ids, file.ids)
    known = (rows >= 0) & (classes.labels != UNLABELLED)
    last = np.strings.mod("%.7g", features[:, [-1]].toarray()[rows[known], 0])
    if features.shape[1] == 1 or not np.array_equal(last, np.array(classes.names)[classes.labels[known]]):
        return file
    note = f"the last feature of {file.name} is the label, and was left out"
    return dataclasses.replace(file, features=features[:, :-1], notes=(*file.notes, note))


_READERS: dict[str, Callable[[Path, str], NodeFile]] = {
    ".json": _read_json,
    ".npz": _read_npz,
    ".npy": lambda path, role: _from_array(read_npy(path), path, role),
    ".mtx": lambda path, role: _from_array(read_matrix_market(path), path, role),
}
