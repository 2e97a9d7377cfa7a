"""Puts a graph together from its user's files."""

import numpy as np

from jgraphatk.data.draft import Draft, NodeFile
from jgraphatk.data.edge_lists import read_edge_split
from jgraphatk.data.files import checked_path
from jgraphatk.data.graph_files import read_graph_file
from jgraphatk.data.node_files import read_node_files
from jgraphatk.graph import Graph
from jgraphatk.graph.labels import Classes
from jgraphatk.settings import DataConfig
from jgraphatk.settings.data import RANDOM_SPLIT


def assemble(config: DataConfig, built_in: Graph | None = None) -> Graph:
    """Reads `config.dataset`, or takes one of our graphs, and joins the config's other files to it."""
    draft = read_graph_file(config) if built_in is None else _draft_of(built_in, config.dataset)
    if config.edge_split not in (None, RANDOM_SPLIT):
        draft = draft.with_edge_parts(read_edge_split(checked_path(config.edge_split, "edge_split"), config))
    for file in read_node_files(config, draft.ids):
        draft = draft.with_nodes(file)
    return draft.finish(config)


def _draft_of(graph: Graph, name: str) -> Draft:
    ids = np.arange(graph.num_nodes)
    own = NodeFile(name, ids, graph.features, Classes(graph.labels, graph.class_names))
    notes = tuple(note for note in graph.notes if "nodes without" not in note)  # Those are counted anew.
    return Draft(name, ids, graph.edges, node_files=(own,), notes=notes)
