"""The formats that NetworkX parses. Node attributes may hold features and labels."""

import io
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import networkx as nx
import numpy as np

from jgraphatk.data.draft import Draft, NodeFile
from jgraphatk.data.files import parsing, read_text, suffix_of
from jgraphatk.data.ids import parse_ids
from jgraphatk.data.tables.nodes import KEY_NAMES, label_names
from jgraphatk.data.values import as_features
from jgraphatk.errors import InputError
from jgraphatk.graph.convert import networkx_edges, networkx_sides
from jgraphatk.graph.labels import are_classes, number_classes
from jgraphatk.settings import DataConfig
from jgraphatk.text import listing, plain_name

_DRAWING = {"x", "y", "z", "r", "g", "b", "size"}  # What Gephi adds. A layout would leak the held-out edges.


def read_network(path: Path, config: DataConfig) -> Draft:
    """Attributes that are numbers become features; one named like a label, or chosen, becomes the labels."""
    text = read_text(path).strip()
    if "<!ENTITY" in text:
        raise InputError(f"{path} declares XML entities, which are never expanded; export it without them")
    name, parse = _PARSERS[suffix_of(path)]
    with parsing(path, f"valid {name}"):
        graph = parse(text)
    if not graph.edges:
        raise InputError(f"{path} has no edges; check the file")
    listed = parse_ids(list(map(str, graph)), lambda _: str(path))
    edges, notes = networkx_edges(graph)
    draft = Draft(str(path), listed, edges, directed=graph.is_directed(), sides=networkx_sides(graph)).grown()
    if len(draft.ids) < len(listed):
        raise InputError(f"{path}: two node ids differ only in form, as 1 and 1.0 do; rename one")
    return draft.noting(notes).with_nodes(_nodes(path, listed, graph, config))


def _nodes(path: Path, ids: np.ndarray, graph: nx.Graph, config: DataConfig) -> NodeFile:
    names = sorted({name for _, attributes in graph.nodes(data=True) for name in attributes})
    defaults = graph.graph.get("node_default", {})
    values = {name: [value for _, value in graph.nodes(name, defaults.get(name))] for name in names}
    like_labels = [name for name in names if re.fullmatch(label_names("x" in names), plain_name(name))]
    label = None if config.labels or config.features else config.label_column
    if label and label not in names:
        raise InputError(
            f"`label_column={label}`: the nodes of {path} have no such attribute; choose from "
            + (listing(names) or "a table given as `labels`")
        )
    if not (label or config.labels):  # "label" is also where drawing programs keep a node's display name.
        label = next((name for name in like_labels if are_classes(list(map(str, values[name])))), None)
    barred = {config.label_column, "bipartite", *like_labels, *(_DRAWING if {"x", "y"} <= {*names} else ())}
    numeric = [
        name
        for name in names
        if not (config.features or name in barred or re.fullmatch(KEY_NAMES, plain_name(name)))
        and all(isinstance(value, int | float) for value in values[name])
    ]
    uses = {
        "labels from attribute": [label] if label else [],
        "features from attributes": numeric,
        "node attributes ignored:": [name for name in names if name not in (label, "bipartite", *numeric)],
    }
    matrix = np.array([values[name] for name in numeric], float).T
    features = as_features(matrix, str(path)) if numeric else None
    classes = number_classes(values[label], f"{path}, attribute {label!r}") if label else None
    notes = [f"{use} {listing(list(map(repr, some)))}" for use, some in uses.items() if some]
    return NodeFile(str(path), ids, features, classes, None, notes, list(map(repr, numeric)), "yes")


def _parse_graphml(text: str) -> nx.Graph:
    """NetworkX skips most nested graphs, so their nodes and edges are moved into the outer one."""
    if len(re.findall(r"<(?:\w+:)?graph[\s>/]", text)) < 2:
        return nx.parse_graphml(text)
    root = ElementTree.fromstring(text)
    outer, *others = root.findall("{*}graph") or [root]
    if others:
        raise ValueError(f"it holds {1 + len(others)} graphs, and one is read per file")
    for holder in outer.findall(".//{*}graph/.."):
        holder.attrib.pop("yfiles.foldertype", None)  # With this mark NetworkX looks for the inner graph.
        for inner in holder.findall("{*}graph"):
            holder.remove(inner)
            outer.extend(item for item in inner if not item.tag.endswith("data"))
    root.attrib.clear()  # NetworkX adds a missing namespace only to a bare <graphml>.
    return nx.parse_graphml(ElementTree.tostring(root, "unicode"))


def _parse_gml(text: str) -> nx.Graph:
    """Nodes are named by their labels where those tell them apart. Public files repeat edges undeclared."""
    text = re.sub(r"\bmultigraph\s+\d", "", text)
    graph = nx.parse_gml(re.sub(r"\bgraph\s*\[", r"\g<0> multigraph 1 ", text, count=1), label=None)
    if len({str(label) for label in nx.get_node_attributes(graph, "label").values()}) < len(graph):
        return graph
    return nx.relabel_nodes(graph, {node: str(graph.nodes[node].pop("label")) for node in graph})


def _parse_pajek(text: str) -> nx.Graph:
    """NetworkX needs a line for each vertex, merges equal labels, and takes lists of neighbours for edges."""
    text = re.sub(r"(?m)^\s*(%.*\n|$)\n?|^[ \t]+", "", text)
    if re.search(r"(?im)^\*\w+list", text) or not (head := re.search(r"(?i)\*vertices\s+(\d+).*\n", text)):
        raise ValueError("it needs *Vertices, then *Edges, *Arcs or *Matrix, and no lists of neighbours")
    count, rest = int(head[1]), text[head.end() :]
    if rest.startswith("*") and count < len(text):
        rest = "".join(f"{node} {node}\n" for node in range(1, count + 1)) + rest
    graph = nx.parse_pajek(f"*vertices {count}\n{rest}")
    if len(graph) != count:
        raise ValueError(f"it declares {count:,} vertices and names {len(graph):,} distinct ones")
    return graph


def _parse_adjacency_list(text: str) -> nx.Graph:
    """NetworkX would keep the punctuation of "0: 1, 2" in the ids."""
    return nx.parse_adjlist(re.findall(r"(?m)^[^#\n]*\w[^#\n]*", re.sub(r"[,;]|:(?!\S)", " ", text)))


_PARSERS: dict[str, tuple[str, Callable[[str], Any]]] = {
    ".graphml": ("GraphML", _parse_graphml),
    ".xml": ("GraphML", _parse_graphml),
    ".gml": ("GML", _parse_gml),
    ".gexf": ("GEXF", lambda text: nx.read_gexf(io.BytesIO(text.encode()))),
    ".net": ("Pajek", _parse_pajek),
    ".adjlist": ("adjacency list", _parse_adjacency_list),
}
