"""Puts a graph together from its user's files."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from jgraphatk.data.draft import Draft, NodeFile
from jgraphatk.data.edge_lists import read_edge_array, read_edge_list, read_edge_split
from jgraphatk.data.files import checked_path, suffix_of
from jgraphatk.data.graphml import read_graphml
from jgraphatk.data.matrix_files import read_mtx_graph, read_npz_graph
from jgraphatk.data.node_files import read_node_files
from jgraphatk.errors import InputError
from jgraphatk.graph import Graph
from jgraphatk.graph.labels import Classes
from jgraphatk.settings import DataConfig
from jgraphatk.settings.data import RANDOM_SPLIT

# A file with any other ending is an edge list.
_READERS: dict[str, Callable[[Path, DataConfig], Draft]] = {
    ".npz": read_npz_graph,
    ".npy": read_edge_array,
    ".mtx": read_mtx_graph,
    ".graphml": read_graphml,
    ".xml": read_graphml,
}
_EDGE_LIST_SETTINGS = ("source_column", "target_column", "header")


def assemble(config: DataConfig, built_in: Graph | None = None) -> Graph:
    """Reads `config.dataset`, or takes one of our graphs, and joins the config's other files to it."""
    draft = _read_graph(config) if built_in is None else _draft_of(built_in, config.dataset)
    if config.edge_split not in (None, RANDOM_SPLIT):
        draft = draft.with_edge_parts(read_edge_split(checked_path(config.edge_split, "edge_split"), config))
    for file in read_node_files(config, draft.ids):
        draft = draft.with_nodes(file)
    return draft.finish(config)


def _read_graph(config: DataConfig) -> Draft:
    path = checked_path(config.dataset, "dataset")
    if suffix_of(path) == ".json":
        raise InputError(f"{path}: JSON is read for `features` and `labels` only; give edges as a table")
    read = _READERS.get(suffix_of(path), read_edge_list)
    if read is not read_edge_list:
        idle = [name for name in _EDGE_LIST_SETTINGS if getattr(config, name) != getattr(DataConfig, name)]
        idle += ["bipartite=columns"] * (config.bipartite == "columns")
        if idle:
            raise InputError(f"`{idle[0]}` has no effect, as {path} is not a text edge list; leave it out")
    for flag in "features", "labels":
        if getattr(config, flag) == config.dataset:
            raise InputError(
                f"`{flag}` names the graph's own file, whose {flag} are read if it has any; leave it out"
            )
    if config.label_column and not (config.labels or config.features) and read is not read_graphml:
        raise InputError("`label_column` has no effect without a node table; give one with `labels`")
    return read(path, config)


def _draft_of(graph: Graph, name: str) -> Draft:
    ids = np.arange(graph.num_nodes)
    own = NodeFile(name, ids, graph.features, Classes(graph.labels, graph.class_names), scaling="no")
    notes = tuple(note for note in graph.notes if "nodes without" not in note)  # Those are counted anew.
    return Draft(name, ids, graph.edges, node_files=(own,), notes=notes)
