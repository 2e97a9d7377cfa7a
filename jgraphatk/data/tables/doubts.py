"""Signs that an edge list's rows are not the edges that they seem to be."""

import re

import numpy as np
import pandas as pd
from jaxtyping import Bool

from jgraphatk.data.draft import Draft
from jgraphatk.data.ids import is_whole, locate
from jgraphatk.data.tables.table import Table
from jgraphatk.errors import InputError
from jgraphatk.text import listing, plain_name

_TELLING_ROWS = 20  # In a shorter list, any of these signs arises by chance.
_FEW_VALUES, _MANY_TIMES = 20, 5
_ONE_KIND = "a number in both columns is one node (`bipartite=columns` keeps users and items apart)"


def counted_nodes(table: Table, draft: Draft) -> np.ndarray | None:
    """The ids of all nodes, if the first row gives the numbers of nodes and edges. Asks if it only may."""
    cells = [cell for cell in table.sample[0].cells if cell]
    rows = len(draft.edges) - 1
    if rows < 3 or len(cells) > 3 or not all(re.fullmatch(r"\d{1,12}(\.0*)?", cell) for cell in cells):
        return None
    first, second, *third = (int(float(cell)) for cell in cells)
    # "n m" or "m n", perhaps with a format's code; or Matrix Market's "rows columns m".
    readings = [(first, second), (second, first)] if third in ([], [0], [1]) else []
    readings += [(max(first, second), edges) for edges in third if first == second or edges == rows]
    readings = [(nodes, edges) for nodes, edges in readings if rows <= 2 * edges <= 4 * rows]
    if not readings:
        return None
    ids = draft.ids[np.bincount(draft.edges[1:].ravel(), minlength=len(draft.ids)) > 0]
    numbered = ids.dtype != object and ids[0] >= 0
    top = int(ids[-1]) if numbered else len(ids)
    doubted, is_telling = False, 2 * rows >= _TELLING_ROWS
    for nodes, edges in readings:
        # Either the line or the rows may count both directions.
        counts_rows = edges == rows or (is_telling and (edges == 2 * rows or 2 * edges == rows))
        from_1 = numbered and ids[0] >= 1 and nodes == top
        counts_ids = from_1 or nodes in (len(ids), top + numbered)
        is_no_id = edges > top + 1 if numbered else locate(np.array([edges]), ids)[0] < 0
        if counts_rows and counts_ids and is_no_id:
            return ids if nodes == len(ids) else np.arange(nodes) + from_1
        doubted |= (counts_rows and (counts_ids or nodes > top)) or (counts_ids and is_no_id)
    if doubted and is_telling:
        raise InputError(
            f"{table.place(0)}: {listing(cells)} could be the numbers of nodes and edges, or an edge; skip "
            "it with `header=yes`, or keep it with `header=no`"
        )
    return None


def ids_by_end(draft: Draft) -> Bool[np.ndarray, "2 n"]:
    """Whether each id occurs among the first ends, and among the second."""
    found = np.zeros((2, len(draft.ids)), bool)
    for end in 0, 1:
        found[end][draft.edges[:, end]] = True
    return found


def may_be_two_kinds(table: Table, ends: list[int], draft: Draft) -> bool:
    """Whether the ends share ids though the file, or its header and numbers, tell of two kinds of node."""
    first, second = (plain_name(table.names[end]) for end in ends) if table.names else ("", "")
    is_declared = {first[:4], second[:4]} == {"user", "item"} or "bip" in table.comment.split()[:1]
    is_related = min(len(first), len(second)) < 3 or first[:3] == second[:3] or "node" in first + second
    if not is_declared and (is_related or draft.ids.dtype == object):
        return False
    # Two numberings pair a number with itself now and then, and end at different numbers.
    low, high = sorted(draft.edges.max(0))
    differ = np.equal(*draft.edges.T).any() or len(draft.edges) >= _TELLING_ROWS and low < 0.8 * high
    return bool((is_declared or differ) and ids_by_end(draft).all(0).any())


def with_checked_ends(
    table: Table, frame: pd.DataFrame, ends: list[int], draft: Draft, bipartite: str
) -> Draft:
    """Asks for the ends where only position chose their columns, and the values speak against it."""
    found = ids_by_end(draft)
    if len(frame) >= _TELLING_ROWS:
        question = (
            f"set `source_column` and `target_column` to the two ends, even if they are {ends[0] + 1} and "
            f"{ends[1] + 1} (give {table.choices()})"
        )
        # Two named columns are the ends, unless they give each node one row, as a list of labels does.
        is_named = table.names and found[0].sum() < len(frame)
        settled = table.width == 2 and (bipartite == "columns" or is_named)
        doubt = _few_values(table, ends, found) or _other_end(table, frame, ends, draft.ids, found)
        if doubt and not settled:
            raise InputError(f"{table.path}: {doubt}; {question}")
        draft = draft.replace(question=question)
    # A list that has its edges in both directions has one kind of node.
    is_mirrored = (draft.edges[draft.edges[:, 0] == draft.edges[-1, 1], 1] == draft.edges[-1, 0]).any()
    if bipartite == "auto" and draft.ids.dtype != object and found.all(0).any() and not is_mirrored:
        return draft.noting([_ONE_KIND])
    return draft


def _few_values(table: Table, ends: list[int], found: Bool[np.ndarray, "2 n"]) -> str | None:
    counts = found.sum(1)
    if counts.min() > _FEW_VALUES or counts.max() < _MANY_TIMES * counts.min():
        return None
    column = table.title(ends[counts.argmin()])
    return f"column {column} has only {counts.min()} distinct values, like types or classes and unlike nodes"


def _other_end(
    table: Table, frame: pd.DataFrame, ends: list[int], ids: np.ndarray, found: Bool[np.ndarray, "2 n"]
) -> str | None:
    """Another column that may hold nodes. Two columns of nodes have many values in common."""
    between_ends, row_per_node = found.all(0).sum() / found.any(0).sum(), found[0].sum() == len(frame)
    if between_ends >= 0.5 and not row_per_node:
        return None
    for column in frame.columns.drop(ends):
        values = np.asarray(frame[column].dropna().unique())
        if is_whole(values):
            values = values.astype(np.int64)
        elif values.dtype != object:
            continue
        places = locate(values, ids)
        shared = found[:, places[places >= 0]].sum(1)
        likeness = shared / (found.sum(1) + len(values) - shared)  # Jaccard's index with each end.
        if likeness.max() > (0.5 if row_per_node else max(0.5, 2 * between_ends)):
            title, end = table.title(column), table.title(ends[likeness.argmax()])
            return f"column {title} has the values of column {end}, as in triples or lists of neighbours"
    return None
