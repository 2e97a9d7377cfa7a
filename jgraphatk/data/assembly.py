"""Puts a graph together from its user's files. A file's ending decides who reads it."""

import collections
from pathlib import Path

import numpy as np

from jgraphatk.data.draft import Draft, NodeFile
from jgraphatk.data.files import checked_path, suffix_of
from jgraphatk.data.formats.array_graphs import array_graph, array_nodes
from jgraphatk.data.formats.arrays import ARRAY_READERS
from jgraphatk.data.formats.json_files import json_nodes
from jgraphatk.data.tables.edges import read_edge_list, read_edge_split
from jgraphatk.data.tables.nodes import table_nodes
from jgraphatk.data.tables.table import open_table
from jgraphatk.errors import InputError
from jgraphatk.graph import Graph
from jgraphatk.graph.labels import Classes
from jgraphatk.settings import DataConfig
from jgraphatk.settings.data import RANDOM_SPLIT

_NETWORKS = (".graphml", ".xml", ".gml", ".gexf", ".net", ".adjlist")
_NO_TABLES = (*ARRAY_READERS, *_NETWORKS, ".json")
_EDGE_LIST_SETTINGS = ("source_column", "target_column", "header")


def assemble(config: DataConfig, built_in: Graph | None = None) -> Graph:
    """Reads `config.dataset`, or takes one of our graphs, and joins the config's other files to it."""
    draft = _read_graph(config) if built_in is None else _draft_of(built_in, config.dataset)
    if config.edge_split not in (None, RANDOM_SPLIT):
        if suffix_of(path := checked_path(config.edge_split, "edge_split")) in _NO_TABLES:
            raise InputError(f"{path} is no table; give `edge_split` as rows of two ids and a part")
        draft = draft.with_edge_parts(read_edge_split(path, config))
    return _with_node_files(draft, config).finish(config)


def _read_graph(config: DataConfig) -> Draft:
    suffix = suffix_of(path := checked_path(config.dataset, "dataset"))
    if suffix == ".json":
        raise InputError(f"{path}: JSON is read for features, labels and splits; give edges as a table")
    idle = [name for name in _EDGE_LIST_SETTINGS if getattr(config, name) != getattr(DataConfig, name)]
    idle += ["bipartite=columns"] * (config.bipartite == "columns")
    if idle and suffix in _NO_TABLES:
        raise InputError(f"`{idle[0]}` has no effect, as {path} is not a table of edges; leave it out")
    if config.label_column and not (config.labels or config.features) and suffix not in _NETWORKS:
        raise InputError("`label_column` has no effect without a node table; give one with `labels`")
    if suffix in ARRAY_READERS:
        return array_graph(path, ARRAY_READERS[suffix](path), config, first_id=int(suffix == ".mtx"))
    if config.dataset in (config.features, config.labels) and suffix != ".xlsx":
        raise InputError(f"{path} cannot be both the graph and a table of nodes; give each its own file")
    if suffix in _NETWORKS:
        from jgraphatk.data.formats.networks import read_network  # NetworkX is slow to import.

        return read_network(path, config)
    return read_edge_list(path, config)


def _with_node_files(draft: Draft, config: DataConfig) -> Draft:
    """Joins each file once. The labels come first, so that their column can be kept out of the features."""
    roles: dict[Path, list[str]] = collections.defaultdict(list)
    for role in "labels", "features", "node_split":
        if (name := getattr(config, role)) and (role, name) != ("node_split", RANDOM_SPLIT):
            roles[checked_path(name, role)].append(role)
    tables = {path: open_table(path, "nodes") for path in roles if suffix_of(path) not in _NO_TABLES}
    if config.id_column and not tables:
        raise InputError("`id_column` has no effect, as no node file is a table; leave it out")
    keyed = [path for path in tables if tables[path].matching(config.id_column or "")] or tables
    for path, played in roles.items():
        if path in tables:
            id_column = config.id_column if path in keyed else None
            nodes = table_nodes(tables[path], played, config, draft, id_column)
        elif (suffix := suffix_of(path)) in _NETWORKS:
            raise InputError(f"{path} is read only as `dataset`; give `{played[0]}` as a table or as arrays")
        elif suffix == ".json":
            nodes = json_nodes(path, played, config, draft)
        else:
            nodes = array_nodes(path, ARRAY_READERS[suffix](path), played, config, draft)
        draft = draft.with_nodes(nodes)
    return draft


def _draft_of(graph: Graph, name: str) -> Draft:
    ids = np.arange(graph.num_nodes)
    own = NodeFile(name, ids, graph.features, Classes(graph.labels, graph.class_names), scaling="no")
    notes = tuple(note for note in graph.notes if "nodes without" not in note)  # Those are counted anew.
    return Draft(name, ids, graph.edges, node_files=(own,), notes=notes)
