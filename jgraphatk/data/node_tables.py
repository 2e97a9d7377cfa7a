"""Tables with a row per node: which column holds ids, which labels, which the split, and which features."""

import dataclasses
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from jgraphatk.data.columns import SPLIT_NAMES, read_features, read_parts
from jgraphatk.data.draft import NodeFile
from jgraphatk.data.ids import join_fault, locate, read_with_ids
from jgraphatk.data.layout import is_number
from jgraphatk.data.tables import Table, open_table
from jgraphatk.errors import InputError
from jgraphatk.graph.labels import Classes, are_classes, number_classes
from jgraphatk.settings import DataConfig
from jgraphatk.text import listing

KEY_NAMES = r"|unnamed 0|index|idx|nodeid|node|vertex|id|.* id"

_ID_NAMES = (r"(node|vertex) ?(id|idx|index)?", "id", r"(?!class|label).* id", "name")  # Likeliest first.
_MASK_NAMES = r"(train|val|test) mask"


def label_names(beside_x: bool) -> str:
    """The pattern of names that mean labels. Beside an x, y is a coordinate."""
    return r"(node |class )?(labels?|class|classes)( id| name)?|target|category" + "|y" * (not beside_x)


def read_node_tables(
    roles: Mapping[Path, Collection[str]], config: DataConfig, nodes: np.ndarray
) -> dict[Path, NodeFile]:
    """Reads the tables that play the roles "features", "labels" and "node_split".

    They are read together because a column that one takes labels from must not be a feature in another.
    """
    tables = {path: _with_known_header(open_table(path), nodes) for path in roles}
    has_key = [
        path for path, table in tables.items() if config.id_column and table.matching(config.id_column)
    ]
    files: dict[Path, NodeFile] = {}
    label_name = config.label_column
    for path in sorted(tables, key=lambda path: "labels" not in roles[path]):
        table = tables[path]
        key = _id_column(table, config.id_column if path in has_key or not has_key else None)
        label = _label_column(table, key, roles[path], config, label_name)
        if "labels" in roles[path] and label is not None:
            label_name = table.names[label] if table.names else None
        files[path] = _read(table, key, label, roles[path], config)
    return files


def _read(table: Table, key: int, label: int | None, roles: Collection[str], config: DataConfig) -> NodeFile:
    split = table.named(SPLIT_NAMES)[:1] or [_last_column(table, key)] * ("node_split" in roles)
    labelling = [] if label is None else [label]
    frame, distinct, positions = read_with_ids(table, [key], labelling + split)
    ids = distinct[positions[:, 0]]
    name = table.path.name
    file = NodeFile(str(table.path), ids, cure=lambda nodes: _cure(table, frame, key, nodes))
    notes = [*table.notes, f"{name}: node ids from column {table.title(key)}"]
    if len(distinct) < len(ids):
        row = int(pd.Index(ids).duplicated().argmax())
        raise InputError(
            f"{table.place(row, key)}: the id {ids[row]} has a row already; give each node one row, "
            "or choose the column of ids with `id_column`"
        )
    if label is not None and ("labels" in roles or not config.labels):
        chosen = "labels" in roles or config.label_column is not None
        classes = _classes(table, frame, label, chosen)
        notes.append(f"{name}: column {table.title(label)} " + ("read as labels" if classes else "left out"))
        file = dataclasses.replace(file, classes=classes)
    if split and ("node_split" in roles or not config.node_split):
        file = dataclasses.replace(file, parts=read_parts(table, frame, split[0], "node_split"))
    if "features" in roles:
        others = {*table.named(KEY_NAMES), *_label_columns(table), *table.named(_MASK_NAMES)}
        others -= {key, *labelling, *split}
        titles = [table.title(column) for column in sorted(others) if frame[column].count()]
        notes += [f"{name}: id or label columns left out of the features: {listing(titles)}"] * bool(titles)
        taken = {key, *labelling, *split, *others}
        features, names, more = read_features(
            table, frame, [column for column in frame if column not in taken]
        )
        file = dataclasses.replace(file, features=features, feature_names=names, scaling="yes")
        notes += more
    return dataclasses.replace(file, notes=tuple(notes))


def _with_known_header(table: Table, nodes: np.ndarray) -> Table:
    """Settles a first row that could be either: it is data if it starts with a node."""
    first = np.array(table.sample[0].cells[:1], object)
    return table.with_header() if table.maybe_header and locate(first, nodes)[0] < 0 else table


def _id_column(table: Table, wanted: str | None) -> int:
    if wanted:
        return table.column(wanted, "id_column")
    others = _label_columns(table) + table.named(SPLIT_NAMES)
    first = min(set(range(table.width)) - set(others), default=0)
    return next((found[0] for names in _ID_NAMES if (found := table.named(names))), first)


def _label_columns(table: Table) -> list[int]:
    return table.named(label_names(bool(table.named("x"))))


def _last_column(table: Table, key: int) -> int:
    filled = (column for column in range(table.width) if any(row.cells[column] for row in table.sample))
    return max((column for column in filled if column != key), default=table.width - 1)


def _label_column(
    table: Table, key: int, roles: Collection[str], config: DataConfig, wanted: str | None
) -> int | None:
    """The column of labels. In a table of features it is found even if it is only to be left out."""
    supplies = "labels" in roles or ("features" in roles and not config.labels)
    if wanted and supplies:
        if (column := table.column(wanted, "label_column")) == key:
            raise InputError(f"{table.path}: column {table.title(key)} cannot hold both ids and labels")
        return column
    if wanted and wanted in (table.names or ()):
        return table.matching(wanted)[0]
    if "labels" not in roles and "features" not in roles:
        return None
    named, last = [column for column in _label_columns(table) if column != key], _last_column(table, key)
    if len(named) == 1:
        return named[0]
    if "labels" not in roles:
        words = not any(is_number(row.cells[last].strip("[(").split(",")[0]) for row in table.sample)
        return last if not table.names and words else None
    free = set(range(table.width)) - {key, *table.named(""), *table.named(SPLIT_NAMES)}
    if not named and (not table.names or len(free) == 1):
        return min(free) if table.names else last
    raise InputError(f"{table.path}: which column holds the labels? Set `label_column` to {table.choices()}")


def _classes(table: Table, frame: pd.DataFrame, column: int, chosen: bool) -> Classes | None:
    values = frame[column].fillna("")
    if chosen and not frame[column].count():
        raise InputError(
            f"{table.path}: column {table.title(column)} is empty; choose another with `label_column`"
        )
    if not chosen and not are_classes(frame[column].dropna().tolist()):
        return None
    return number_classes(values, f"{table.path}, column {table.title(column)}")


def _cure(table: Table, frame: pd.DataFrame, key: int, nodes: np.ndarray) -> str:
    for column in frame:
        values = frame[column].to_numpy()
        distinct = column != key and values.dtype.kind in "iO" and frame[column].is_unique
        if distinct and not frame[column].hasnans and not join_fault(values, nodes):
            return f"column {table.title(column)} does join, so set `id_column` to it"
    return f"use the same ids in both files, or set `id_column` (column {table.title(key)} was used)"
