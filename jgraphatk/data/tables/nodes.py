"""Tables of nodes: which column holds ids, which labels, which the split, and which features."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from jgraphatk.data.draft import Draft, NodeFile
from jgraphatk.data.ids import is_whole, join_fault, locate
from jgraphatk.data.tables.columns import SPLIT_NAMES, read_features, read_parts
from jgraphatk.data.tables.layout import is_number
from jgraphatk.data.tables.table import Table
from jgraphatk.data.values import entry_matrix
from jgraphatk.errors import InputError
from jgraphatk.graph import UNLABELLED
from jgraphatk.graph.labels import Classes, are_classes, number_classes
from jgraphatk.settings import DataConfig
from jgraphatk.settings.data import NO_IDS
from jgraphatk.text import listing

KEY_NAMES = r"|unnamed 0|index|idx|nodeid|node|vertex|id|.* id"

_ID_NAMES = (r"(node|vertex) ?(id|idx|index)?", "id", r"(?!class|label).* id", "name")  # Likeliest first.
_MASK_NAMES = r"(train|val|test) mask"
_INDEX_NAMES = r"(feat(ure)?|attr(ibute)?) ?(id|idx|index)?"
_BY_ROW = f"`id_column={NO_IDS}` if row i is node i"


def label_names(beside_x: bool) -> str:
    """The pattern of names that mean labels. Beside an x, y is a coordinate."""
    return r"(node |class )?(labels?|class|classes)( id| name)?|target|category" + "|y" * (not beside_x)


def table_nodes(
    table: Table, roles: Sequence[str], config: DataConfig, draft: Draft, id_column: str | None
) -> NodeFile:
    """Reads a table that plays some of the roles "features", "labels" and "node_split"."""
    if table.maybe_header and locate(np.array(table.sample[0].cells[:1], object), draft.ids)[0] < 0:
        table = table.with_header()  # A first row that could be either is data if it starts with a node.
    key, by_row = _id_column(table, id_column, draft), id_column == NO_IDS
    if roles == ["features"] and not by_row and (entries := _entries(table, key, draft)):
        return entries
    label = _label_column(table, key, roles, config, draft)
    split = table.named(SPLIT_NAMES)[:1] or _filled_columns(table, key)[-1:] * ("node_split" in roles)
    as_text = split if label is None else [label, *split]
    frame, ids = _unkeyed(table, as_text, draft, by_row) if key is None else _keyed(table, as_text, key)
    nodes = NodeFile(str(table.path), ids, cure=lambda: _cure(table, frame, key, draft.ids))
    notes = [*table.notes, *([] if key is None else [f"node ids from column {table.title(key)}"])]
    if label is not None and ("labels" in roles or not config.labels):
        classes = _classes(table, frame, label, "labels" in roles or config.label_column is not None)
        notes.append(f"column {table.title(label)} " + ("read as labels" if classes else "left out"))
        nodes = nodes.replace(classes=classes, label_name=table.names and table.names[label])
    if split and ("node_split" in roles or not config.node_split):
        nodes = nodes.replace(parts=read_parts(table, frame, split[0], "node_split"))
    if "features" in roles:
        others = {*table.named(KEY_NAMES), *_label_columns(table), *table.named(_MASK_NAMES)}
        free = [column for column in frame if column not in (key, *as_text)]
        if "labels" not in roles and len(free) > 1 and _repeats_labels(frame[free[-1]], ids, draft):
            others.add(free[-1])
        titles = [table.title(column) for column in free if column in others and frame[column].count()]
        notes += [f"id or label columns left out of the features: {listing(titles)}"] * bool(titles)
        features, names, more = read_features(table, frame, [at for at in free if at not in others])
        nodes, notes = nodes.replace(features=features, feature_names=names, scaling="yes"), notes + more
    return nodes.replace(notes=notes)


def _keyed(table: Table, as_text: list[int], key: int) -> tuple[pd.DataFrame, np.ndarray]:
    frame, distinct, positions = table.read_with_ids([key], as_text)
    ids = distinct[positions[:, 0]]
    for row in np.flatnonzero(pd.Index(ids).duplicated())[:1]:
        raise InputError(
            f"{table.place(row, key)}: the id {ids[row]} has a row already; give each node one row, choose "
            f"the ids with `id_column`, or set {_BY_ROW}"
        )
    return frame, ids


def _unkeyed(table: Table, as_text: list[int], draft: Draft, is_sure: bool) -> tuple[pd.DataFrame, None]:
    """A table without ids. Only its length shows that no row is missing, and that none is a header."""
    frame = table.read(as_text)
    if table.sample[0].cells == list(map(str, range(max(table.width, 2)))) and draft.fits(len(frame) - 1):
        frame = table.with_header().read(as_text)  # The names that pandas gives.
    if not (is_sure or draft.fits(len(frame))):
        raise InputError(
            f"{table.path} has no column of distinct ids, and its {len(frame):,} rows are not one for each "
            f"node of {draft.describe()}; give each node one row, with NA for no label, or set {_BY_ROW} "
            "and the last nodes have no edge"
        )
    return frame, None


def _id_column(table: Table, wanted: str | None, draft: Draft) -> int | None:
    """The chosen column, or one named like ids, or else the first if it looks like them."""
    if wanted and wanted != NO_IDS:
        return table.column(wanted, "id_column")
    named = [column for names in _ID_NAMES for column in table.named(names)]
    others = _label_columns(table) + table.named(SPLIT_NAMES)
    key = (named or sorted(set(range(table.width)) - set(others)) or [0])[0]
    if table.width == 1:
        return None
    if wanted:  # The other node file may have no ids, while this one has.
        return key if _joins(table.read()[key], draft.ids) else None
    cells = pd.Series([row.cells[key].replace(",", ".") for row in table.sample])
    is_fraction = (pd.to_numeric(cells, errors="coerce") % 1 > 0) & (draft.ids.dtype != object)
    return key if named or 4 * cells[~is_fraction].nunique() > 3 * len(cells) else None


def _entries(table: Table, key: int | None, draft: Draft) -> NodeFile | None:
    """The features of a table whose rows are a node, a feature's index, and perhaps its value; else None."""
    index, value = table.named(_INDEX_NAMES), table.named("value|weight|count")
    if key is None and not table.names and table.width == 3:
        key, index, value = 0, [1], [2]
    if key is None or len(index) != 1 or not is_whole((frame := table.read())[index[0]].to_numpy()):
        return None
    may_be_rows = not table.names and (draft.fits(len(frame)) or 2 * frame[key].nunique() < len(draft.ids))
    if may_be_rows or frame[key].is_unique:
        return None
    frame, ids, owners = table.read_with_ids([key])
    for row in np.flatnonzero(frame.duplicated([key, *index]))[:1]:
        raise InputError(f"{table.place(row)}: this node has this feature already; remove one of the rows")
    values = read_features(table, frame, value[:1])[0].toarray()[:, 0] if value else np.ones(len(frame))
    features = entry_matrix(owners[:, 0], frame[index[0]].to_numpy(), values, len(ids), str(table.path))
    columns = listing([table.title(column) for column in (key, *index, *value[:1])])
    note = f"columns {columns} read as a node, a feature's index and any value"
    return NodeFile(str(table.path), ids, features, notes=(*table.notes, note))


def _label_columns(table: Table) -> list[int]:
    return table.named(label_names(bool(table.named("x"))))


def _filled_columns(table: Table, key: int | None) -> list[int]:
    """The columns besides the ids that are not empty, or else the last."""
    filled = [column for column in range(table.width) if any(row.cells[column] for row in table.sample)]
    return [column for column in filled if column != key] or [table.width - 1]


def _label_column(
    table: Table, key: int | None, roles: Sequence[str], config: DataConfig, draft: Draft
) -> int | None:
    """The column of labels. In a table of features it is found even if it is only to be left out."""
    if config.label_column and ("labels" in roles or "features" in roles and not config.labels):
        if (column := table.column(config.label_column, "label_column")) == key:
            raise InputError(f"{table.path}: column {table.title(column)} cannot hold both ids and labels")
        return column
    if roles == ["node_split"]:
        return None
    named = [column for column in _label_columns(table) if column != key]
    last = (filled := _filled_columns(table, key))[-1]
    if "labels" not in roles:
        taken = [at for file in draft.node_files if file.label_name for at in table.matching(file.label_name)]
        words = not any(is_number(row.cells[last].strip("[(").split(",")[0]) for row in table.sample)
        return next(iter(taken or named[: len(named) == 1]), last if not table.names and words else None)
    free = set(filled) - {*table.named(""), *table.named(SPLIT_NAMES)}
    if len(named) == 1 or not named and len(free) == 1:
        return min(named or free)
    if not table.names and (key is not None or "features" in roles):
        return last
    raise InputError(f"{table.path}: which column holds the labels? Set `label_column` to {table.choices()}")


def _classes(table: Table, frame: pd.DataFrame, column: int, chosen: bool) -> Classes | None:
    if chosen and not frame[column].count():
        raise InputError(f"{table.path}: column {table.title(column)} is empty; set `label_column`")
    if not chosen and not are_classes(frame[column].dropna().tolist()):
        return None
    values = frame[column].astype(object).fillna("")
    return number_classes(values, f"{table.path}, column {table.title(column)}")


def _repeats_labels(cells: pd.Series, ids: np.ndarray | None, draft: Draft) -> bool:
    """Whether a column is the labels of another file. A table without a header gives no other sign."""
    labels = draft.node_files[-1] if draft.node_files else None
    if not (labels and labels.classes and labels.classes.names) or cells.dtype.kind not in "iuf":
        return False
    rows = locate(labels.ids, draft.ids_of_rows(len(cells), "`features`") if ids is None else ids)
    known = (rows >= 0) & (labels.classes.labels != UNLABELLED)
    names = np.array(labels.classes.names)[labels.classes.labels[known]]
    return np.array_equal(np.strings.mod("%.15g", cells.to_numpy()[rows[known]]), names)


def _joins(cells: pd.Series, nodes: np.ndarray) -> bool:
    are_ids = cells.dtype.kind in "iO" and cells.is_unique and not cells.hasnans
    return are_ids and not join_fault(cells.to_numpy(), nodes)


def _cure(table: Table, frame: pd.DataFrame, key: int | None, nodes: np.ndarray) -> str:
    for column in (column for column in frame if column != key and _joins(frame[column], nodes)):
        return f"column {table.title(column)} does join, so set `id_column` to it"
    return f"use the same ids in both files, choose them with `id_column`, or set {_BY_ROW}"
