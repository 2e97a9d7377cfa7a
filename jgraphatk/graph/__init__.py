"""Graphs, injections, budgets and splits."""

from jgraphatk.graph.arrays import GraphArrays, GraphLike, for_scoring, to_arrays
from jgraphatk.graph.attaching import attach_edges, attach_mask, hide_nodes
from jgraphatk.graph.budget import Budget, dense_budget, flip_budget, injection_budget, share_of, trial_budget
from jgraphatk.graph.checker import check_injection, usage
from jgraphatk.graph.codes import node_codes
from jgraphatk.graph.convert import (
    from_networkx,
    from_pyg,
    from_scipy,
    to_networkx,
    to_pyg,
    to_pyg_arrays,
    to_scipy,
)
from jgraphatk.graph.graph import UNLABELLED, Graph
from jgraphatk.graph.injection import Injection, inject
from jgraphatk.graph.making import make_graph
from jgraphatk.graph.own_splits import with_edge_split, with_node_split, with_sides
from jgraphatk.graph.parts import largest_component, subgraph
from jgraphatk.graph.splits import (
    LinkSplit,
    NodeSplit,
    poison_links,
    poison_nodes,
    split_by_class,
    split_links,
    split_nodes,
)
from jgraphatk.graph.tuples import from_jraph, to_jraph

__all__ = [
    "UNLABELLED",
    "Budget",
    "Graph",
    "GraphArrays",
    "GraphLike",
    "Injection",
    "LinkSplit",
    "NodeSplit",
    "attach_edges",
    "attach_mask",
    "check_injection",
    "dense_budget",
    "flip_budget",
    "for_scoring",
    "from_jraph",
    "from_networkx",
    "from_pyg",
    "from_scipy",
    "hide_nodes",
    "inject",
    "injection_budget",
    "largest_component",
    "make_graph",
    "node_codes",
    "poison_links",
    "poison_nodes",
    "share_of",
    "split_by_class",
    "split_links",
    "split_nodes",
    "subgraph",
    "to_arrays",
    "to_jraph",
    "to_networkx",
    "to_pyg",
    "to_pyg_arrays",
    "to_scipy",
    "trial_budget",
    "usage",
    "with_edge_split",
    "with_node_split",
    "with_sides",
]
