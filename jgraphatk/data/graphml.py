"""GraphML, whose node attributes may hold features and labels."""

import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from jgraphatk.data.draft import Draft, NodeFile
from jgraphatk.data.files import read_text
from jgraphatk.data.ids import parse_ids
from jgraphatk.data.layout import plain
from jgraphatk.data.node_files import as_features
from jgraphatk.data.node_tables import KEY_NAMES, label_names
from jgraphatk.data.numbering import number_ids
from jgraphatk.errors import InputError
from jgraphatk.graph.convert import networkx_edges, networkx_sides
from jgraphatk.graph.labels import are_classes, number_classes
from jgraphatk.settings import DataConfig
from jgraphatk.text import listing

Attributes = dict[str, list[Any]]  # Each attribute's value on every node, or None.

_DRAWING = {"x", "y", "z", "r", "g", "b", "size"}  # What Gephi adds. A layout would leak the held-out edges.


def read_graphml(path: Path, config: DataConfig) -> Draft:
    """Attributes that are numbers become features; one named like a label, or chosen, becomes the labels."""
    import networkx as nx  # Slow to import, and only this format needs it.

    text = read_text(path)
    if "<!ENTITY" in text:
        raise InputError(f"{path} declares XML entities, which are never expanded; export it without them")
    nested = len(re.findall(r"<(?:\w+:)?graph[\s>/]", text)) > 1
    try:
        graph = nx.parse_graphml(_flattened(path, text.lstrip()) if nested else text.lstrip())
    except InputError:
        raise
    except (ElementTree.ParseError, nx.NetworkXError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not valid GraphML ({error}); export it again") from error
    if not graph.number_of_edges():
        raise InputError(f"{path} has no edges; check the file")
    names = sorted({name for _, attributes in graph.nodes(data=True) for name in attributes})
    defaults = graph.graph.get("node_default", {})
    attributes = {name: [value for _, value in graph.nodes(name, defaults.get(name))] for name in names}

    listed = parse_ids(list(graph), lambda _: str(path))
    ids, positions = number_ids(listed)
    if len(ids) < len(listed):
        raise InputError(f"{path}: two node ids differ only in form, as 1 and 1.0 do; rename one")
    (edges, notes), sides = networkx_edges(graph), networkx_sides(graph)
    nodes = _nodes(path, listed, attributes, config)
    return Draft(
        str(path),
        ids,
        positions[edges, 0],
        directed=graph.is_directed(),
        sides=None if sides is None else sides[np.argsort(positions[:, 0])],
        node_files=(nodes,),
        notes=(*nodes.notes, *notes, *[f"{path.name}: nested graphs read as one"] * nested),
    )


def _flattened(path: Path, text: str) -> str:
    """The document with the nodes and edges of nested graphs in the outer one, as NetworkX skips most."""
    root = ElementTree.fromstring(text)
    outer, *others = root.findall("{*}graph") or [root]
    if others:
        raise InputError(
            f"{path} holds {1 + len(others)} graphs; export the one to read as a file of its own"
        )
    for holder in outer.findall(".//{*}graph/.."):
        holder.attrib.pop("yfiles.foldertype", None)  # With this mark NetworkX looks for the inner graph.
        for inner in holder.findall("{*}graph"):
            holder.remove(inner)
            outer.extend(item for item in inner if not item.tag.endswith("data"))
    if root.tag == "graphml":  # NetworkX adds a missing namespace only to a bare <graphml>.
        root.attrib.clear()
    return ElementTree.tostring(root, "unicode")


def _nodes(path: Path, ids: np.ndarray, attributes: Attributes, config: DataConfig) -> NodeFile:
    like_labels = [name for name in attributes if re.fullmatch(label_names("x" in attributes), plain(name))]
    label = None if config.labels else _label(path, attributes, like_labels, config)
    drawing = _DRAWING if {"x", "y"} <= attributes.keys() else ()
    barred = {config.label_column, "bipartite", *like_labels, *drawing}
    numeric = [
        name
        for name, values in attributes.items()
        if not (config.features or name in barred or re.fullmatch(KEY_NAMES, plain(name)))
        and all(isinstance(value, int | float) for value in values)
    ]
    uses = {
        "labels from attribute": [label] if label else [],
        "features from attributes": numeric,
        "node attributes ignored:": [
            name for name in attributes if name not in (label, "bipartite", *numeric)
        ],
    }
    values = np.array([attributes[name] for name in numeric], float).T
    features = as_features(values, str(path)) if numeric else None
    classes = number_classes(attributes[label], f"{path}, attribute {label!r}") if label else None
    notes = (f"{path.name}: {use} {listing(list(map(repr, names)))}" for use, names in uses.items() if names)
    return NodeFile(str(path), ids, features, classes, None, tuple(notes), list(map(repr, numeric)), "yes")


def _label(path: Path, attributes: Attributes, like_labels: list[str], config: DataConfig) -> str | None:
    if config.label_column and not config.features:
        if config.label_column not in attributes:
            raise InputError(
                f"`label_column={config.label_column}`: the nodes of {path} have no such attribute; "
                f"choose from {listing(list(attributes)) or 'a table given as `labels`'}"
            )
        return config.label_column
    # "label" is also where drawing programs keep each node's display name.
    return next((name for name in like_labels if are_classes(attributes[name])), None)
