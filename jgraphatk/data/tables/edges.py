"""Edge lists: a row per edge, with the ids of its ends in two of the columns."""

from pathlib import Path

import numpy as np
import pandas as pd

from jgraphatk.data.draft import Draft
from jgraphatk.data.files import read_text
from jgraphatk.data.ids import number_ids, similar_ids
from jgraphatk.data.tables.columns import SPLIT_NAMES, read_parts
from jgraphatk.data.tables.doubts import counted_nodes, ids_by_end, may_be_two_kinds, with_checked_ends
from jgraphatk.data.tables.table import Table, open_table
from jgraphatk.errors import InputError
from jgraphatk.settings import DataConfig
from jgraphatk.text import listing, plain_name

_SOURCE_NAMES = r"(source|src|from|head)( ?node)?( ?id)?|(node|id) ?[1a]"
_TARGET_NAMES = r"(target|tgt|dst|dest|destination|to|tail)( ?node)?( ?id)?|(node|id) ?[2b]"
_NOT_AN_END = r"|unnamed 0|id|index|edge( ?id)?|weight|time(stamp)?|date|type|" + SPLIT_NAMES
_GRAPH_NAMES = r"(graph|molecule|mol)( ?(id|idx|index))?"
_NODE_KEY, _NODE_LABEL = r"(node|vertex)( ?id)?|id", r"labels?|class"
_MOST_COLUMNS = 100
_GLANCE = 10_000  # Rows that usually show that the two columns share ids.


def read_edge_list(path: Path, config: DataConfig) -> Draft:
    """Reads an edge list. Columns besides the two ends are ignored, except one named "split"."""
    table = open_table(path, "edges", config.header)
    if table.maybe_header:
        raise InputError(
            f"{table.place(0)}: {listing(table.sample[0].cells)} could be a header or an edge; "
            "say which with `header=yes` or `header=no`"
        )
    _refuse_many_graphs(path)
    ends = _end_columns(table, config.source_column, config.target_column)
    split = [] if config.edge_split else table.named(SPLIT_NAMES)[:1]
    is_named = table.named(_SOURCE_NAMES) and table.named(_TARGET_NAMES)
    frame, draft = _read_edges(table, ends, split)
    if config.header == "auto" and not is_named and (nodes := counted_nodes(table, draft)) is not None:
        note = f"line {table.sample[0].line} read as the numbers of nodes and edges"
        table = table.replace(sample=table.sample[1:], notes=(*table.notes, note))
        frame, draft = _read_edges(table, ends, split)
        draft = draft.grown(nodes)
    if config.bipartite == "auto" and not is_named and may_be_two_kinds(table, ends, draft):
        raise InputError(
            f"{path}: columns {table.title(ends[0])} and {table.title(ends[1])} share ids, and may be two "
            "kinds of node; `bipartite=columns` keeps the kinds apart, and `bipartite=no` joins them"
        )
    if not (is_named or config.source_column or config.target_column):
        draft = with_checked_ends(table, frame, ends, draft, config.bipartite)
    return _with_column_sides(draft, table, ends, config.bipartite)


def read_edge_split(path: Path, config: DataConfig) -> Draft:
    """Reads a table of edges that gives train, val or test in its "split" column, or else in its last."""
    table = open_table(path, "edges")
    if table.width < 3:
        raise InputError(f"{path} needs three columns: an edge's two ends, and train, val or test")
    given = config.source_column, config.target_column
    source, target = (name if name and table.matching(name) else None for name in given)
    split = table.named(SPLIT_NAMES)[:1] or [table.width - 1]
    return _read_edges(table, _end_columns(table, source, target), split)[1]


def _read_edges(table: Table, ends: list[int], split: list[int]) -> tuple[pd.DataFrame, Draft]:
    frame, ids, edges = table.read_with_ids(ends, split)
    if table.width > 3 and (len(frame) == 2 or abs(len(frame) - table.width) <= 1 and len(ids) < len(frame)):
        raise InputError(
            f"{table.path} has {len(frame):,} rows of {table.width:,} cells, like a matrix; list one edge "
            "per row, or save the adjacency as Matrix Market or npz"
        )
    notes = [f"columns {table.title(ends[0])} and {table.title(ends[1])} read as undirected edges"]
    others = [table.title(column) for column in frame if column not in ends + split and frame[column].count()]
    notes += [f"weights or other columns ignored: {listing(others)}"] * bool(others)
    parts = read_parts(table, frame, split[0], "edge_split") if split else None
    for column in {*table.named(_GRAPH_NAMES)} - {*ends}:
        if frame[column].repeat(2).groupby(edges.ravel()).nunique().max() > 1:
            raise InputError(
                f"{table.path}: column {table.title(column)} marks several graphs that use the same ids; "
                "keep one graph, or remove the column if these are the same nodes"
            )
    draft = Draft(str(table.path), ids, edges, growing=True, edge_parts=parts)
    return frame, draft.noting([*table.notes, *notes, *similar_ids(ids)], table.path)


def _refuse_many_graphs(path: Path) -> None:
    """OGB keeps many graphs in one edge list, each numbered from 0, and their sizes in a file beside it."""
    sizes = path.with_name(path.name.replace("edge", "num-node-list", 1))
    if path.name.startswith("edge.") and sizes.is_file() and (count := len(read_text(sizes).split())) > 1:
        raise InputError(
            f"{path} holds {count:,} graphs, as {sizes.name} beside it says, and each numbers its "
            "nodes from 0; give the folder as `dataset` to read them as one"
        )


def _end_columns(table: Table, source: str | None, target: str | None) -> list[int]:
    if table.width < 2:
        raise InputError(
            f"{table.path} needs two or more columns; separate them with commas, semicolons, tabs or spaces"
        )
    if table.width > _MOST_COLUMNS and not (source and target):
        raise InputError(
            f"{table.path} has {table.width:,} columns, too many for an edge list; give a node table as "
            "`features`, an adjacency as Matrix Market or npz, or set `source_column` and `target_column`"
        )
    ends = [
        [table.column(source, "source_column")] if source else table.named(_SOURCE_NAMES)[:1],
        [table.column(target, "target_column")] if target else table.named(_TARGET_NAMES)[:1],
    ]
    if ends[0] and ends[0] == ends[1]:
        raise InputError(f"{table.path}: both ends are column {table.title(ends[0][0])}; name two columns")
    if not any(ends) and table.named(_NODE_KEY) and table.named(_NODE_LABEL):
        raise InputError(
            f"{table.path} has ids and labels, like a node table; give it as `features` or `labels` and the "
            "edges as `dataset`, or name its ends with `source_column` and `target_column`"
        )
    unlikely = table.named(_NOT_AN_END) if table.width > 2 else []
    free = [column for column in range(table.width) if [column] not in ends]
    free = sorted(sorted(free, key=unlikely.__contains__)[: ends.count([])])
    return [end[0] if end else free.pop(0) for end in ends]


def _with_column_sides(draft: Draft, table: Table, ends: list[int], bipartite: str) -> Draft:
    """Makes each column a side where the two share no id, or where the user says so."""
    if bipartite == "no" or bipartite == "auto" and np.intersect1d(*draft.edges[:_GLANCE].T).size:
        return draft
    on_side = ids_by_end(draft)
    # A list of stars or of separate pairs shares no id either, but has fewer edges than nodes.
    if not on_side.all(0).any() and (bipartite == "columns" or len(draft.edges) >= len(draft.ids)):
        return draft.replace(sides=on_side[1])
    if bipartite == "auto":
        return draft
    kinds = [plain_name(table.names[end]).replace(" ", "_") for end in ends] if table.names else [""]
    kinds = kinds if all(kinds) and kinds[0] != kinds[1] else ["source", "target"]
    n = len(draft.ids)
    used, edges = number_ids(*(draft.edges + [0, n]).T)
    ids = np.array([f"{kinds[index // n]}:{draft.ids[index % n]}" for index in used], object)
    note = f"the two columns share ids, so nodes are named {kinds[0]}:ID and {kinds[1]}:ID"
    return draft.replace(ids=ids, edges=edges, sides=used >= n).grown().noting([note])
