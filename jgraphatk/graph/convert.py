"""To and from the graphs of SciPy, NetworkX and PyTorch Geometric.

Coming in, edges lose their direction and weights, a graph without features gets `node_codes`, and a
bipartite one gets its sides. `graph.notes` says what happened.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import jraph
import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from jgraphatk.errors import InputError
from jgraphatk.graph.graph import TEST, TRAIN, UNLABELLED, VAL, Graph
from jgraphatk.graph.labels import number_classes
from jgraphatk.graph.making import make_graph
from jgraphatk.graph.own_splits import with_node_split
from jgraphatk.graph.sides import mark_sides
from jgraphatk.graph.tuples import WEIGHTS_NOTE, as_graph
from jgraphatk.text import listing

if TYPE_CHECKING:
    import networkx as nx

_MASKS = {"train_mask": TRAIN, "val_mask": VAL, "test_mask": TEST}


def from_scipy(
    adjacency: sp.sparray | sp.spmatrix,
    features: ArrayLike | sp.sparray | sp.spmatrix | None = None,
    labels: ArrayLike | None = None,
    *,
    scale_features: str = "auto",
    bipartite: bool = False,
) -> Graph:
    """Makes a graph from its adjacency matrix, or from a users × items matrix.

    Args:
      adjacency: n × n. There is an edge wherever it is non-zero, in either direction. A matrix that is not
        square joins its rows to its columns, which are the nodes row:0, ... and then column:0, ...
      features: n × d, dense or sparse. None gives each node one of `node_codes`.
      labels: n classes counted from 0, with −1 for none.
      scale_features: as in `make_graph`.
      bipartite: whether a square matrix, too, joins its rows to its columns.

    Returns:
      The graph. Its `notes` say where weights or direction were dropped.

    Example:
      >>> from_scipy(sp.csr_array([[1, 0, 1], [0, 1, 1]])).sides.tolist()
      [False, False, True, True, True]
    """
    edges, ids, sides, notes = matrix_edges(adjacency, "`adjacency`", bipartite=bipartite)
    graph = make_graph(
        edges, features, labels, num_nodes=len(ids), scale_features=scale_features, directed=sides is None
    )
    return mark_sides(graph.replace(node_ids=None if sides is None else ids).noting(*notes), sides)


def matrix_edges(
    given: Any, source: str, first_id: int = 0, bipartite: bool = False
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None, list[str]]:
    """A matrix's edges, its nodes' ids, their sides if its rows and columns are two kinds, and notes."""
    given = given if sp.issparse(given) else np.asarray(given)
    if given.ndim != 2 or given.dtype.kind not in "biuf":
        raise InputError(
            f"{source} must be a matrix of real numbers, not {given.dtype} of shape {given.shape}"
        )
    matrix = sp.coo_array(given.astype(np.result_type(given.dtype, np.float32), copy=False))
    if len(bad := np.flatnonzero(~np.isfinite(matrix.data))):
        place = f"row {matrix.row[bad[0]]}, column {matrix.col[bad[0]]} (counted from 0)"
        raise InputError(f"{source} has {matrix.data[bad[0]]} at {place}; use 1 for an edge and 0 for none")
    notes = [WEIGHTS_NOTE] * bool(((matrix.data != 0) & (matrix.data != 1)).any())
    edges, (rows, columns) = np.stack(matrix.nonzero(), 1), matrix.shape
    if rows == columns and not bipartite:
        return edges, first_id + np.arange(rows), None, notes
    counts = {"row": rows, "column": columns}
    ids = np.array([f"{kind}:{first_id + index}" for kind in counts for index in range(counts[kind])], object)
    notes.append("the matrix's rows and its columns are two kinds of node, named row:N and column:N")
    return edges + [0, rows], ids, np.arange(rows + columns) >= rows, notes


def to_scipy(graph: Graph | jraph.GraphsTuple) -> tuple[sp.csr_array, sp.csr_array, np.ndarray]:
    """Gives a graph as SciPy's matrices.

    Args:
      graph: the graph, with or without fake nodes.

    Returns:
      Copies of the symmetric adjacency, the features and the labels: the arguments of `from_scipy`.
    """
    graph = as_graph(graph)
    return graph.adjacency.copy(), graph.features.copy(), graph.labels.copy()


def from_networkx(
    graph: nx.Graph,
    features: str | Sequence[str] | None = None,
    labels: str | None = None,
    *,
    scale_features: str = "auto",
) -> Graph:
    """Makes a graph from any NetworkX graph.

    Args:
      graph: its nodes, in their order, become `node_ids`. Their "bipartite" attribute gives the sides.
      features: the node attributes, numbers or vectors, that are joined into features; by default "x",
        if nodes have it.
      labels: the node attribute that holds the class; by default "y", if nodes have it.
      scale_features: as in `make_graph`.

    Returns:
      The graph. Its `notes` name the attributes that were left out, and any direction.

    Example:
      >>> import networkx as nx
      >>> from_networkx(nx.karate_club_graph(), labels="club").class_names
      ('Mr. Hi', 'Officer')
    """
    names = [features] if isinstance(features, str) else [] if features is None else list(features)
    if not all(isinstance(name, Hashable) for name in (*names, labels)):
        raise InputError("`features` and `labels` name node attributes; give arrays to make_graph instead")
    nodes = list(graph)
    present = {name for _, attributes in graph.nodes(data=True) for name in attributes}
    names = list(present & {"x"}) if features is None else names
    labels = labels or ("y" if "y" in present and "y" not in names else None)
    if absent := [name for name in (*names, labels) if name is not None and name not in present]:
        raise InputError(f"no node has the attribute {absent[0]!r}; choose from {sorted(map(str, present))}")
    if labels in names:
        raise InputError(f"the attribute {labels!r} holds the labels; leave it out of the features")
    classes = number_classes((value for _, value in graph.nodes(data=labels)), labels) if labels else None
    (edges, notes), sides = networkx_edges(graph), networkx_sides(graph)
    whole = all(isinstance(node, int | np.integer) for node in nodes)
    made = make_graph(
        edges,
        np.column_stack([_attribute(graph, name) for name in names]) if names else None,
        classes and classes.labels,
        num_nodes=len(nodes),
        node_ids=np.array(nodes) if whole else np.array([str(node) for node in nodes], object),
        class_names=classes and classes.names,
        scale_features=scale_features,
        directed=graph.is_directed(),
    )
    unused = present - {*names, labels, None if sides is None else "bipartite"}
    return mark_sides(made.noting(*notes, *_ignored("node attributes", unused)), sides)


def networkx_edges(graph: nx.Graph) -> tuple[np.ndarray, list[str]]:
    """The edges as pairs of positions in the order of the nodes, and notes on their attributes."""
    row = {node: index for index, node in enumerate(graph)}
    edges = np.array([(row[u], row[v]) for u, v in graph.edges()], np.int32).reshape(-1, 2)
    weighted = any(np.any(weight != 1) for *_, weight in graph.edges(data="weight", default=1))
    others = {name for *_, attributes in graph.edges(data=True) for name in attributes} - {"weight", "id"}
    return edges, [WEIGHTS_NOTE] * weighted + _ignored("edge attributes", others)


def networkx_sides(graph: nx.Graph) -> np.ndarray | None:
    """The sides that NetworkX's "bipartite" attribute declares, if every node has one of two values."""
    values = [value for _, value in graph.nodes(data="bipartite")]
    is_declared = len(set(values)) == 2 and None not in values
    return np.array([value != values[0] for value in values]) if is_declared else None


def to_networkx(graph: Graph | jraph.GraphsTuple, features: bool = True) -> nx.Graph:
    """Gives a graph to NetworkX.

    Args:
      graph: the graph, with or without fake nodes.
      features: whether each node gets its features, as a dense row.

    Returns:
      An undirected graph on `graph.node_names()`. Nodes have the attributes "x" (the features), "y" (the
      class's name, where there is a label) and, on a bipartite graph, "bipartite".
    """
    import networkx as nx  # Slow to import, and most runs never need it.

    graph = as_graph(graph)
    names, result = graph.node_names().tolist(), nx.Graph()
    result.add_nodes_from(names)
    result.add_edges_from((names[u], names[v]) for u, v in graph.edges.tolist())
    if features:
        nx.set_node_attributes(result, dict(zip(names, graph.features.toarray(), strict=True)), "x")
    for name, label in zip(names, graph.labels.tolist(), strict=True):
        if label != UNLABELLED:
            result.nodes[name]["y"] = graph.class_names[label] if graph.class_names else label
    if graph.sides is not None:  # Fake nodes have no side.
        nx.set_node_attributes(result, dict(zip(names, map(int, graph.sides), strict=False)), "bipartite")
    return result


def from_pyg(data: Any, split: int | Mapping[str, Any] | None = 0, *, scale_features: str = "auto") -> Graph:
    """Makes a graph from PyTorch Geometric's `Data` or from OGB's graph, without importing PyTorch.

    Args:
      data: a `Data`, a dict of its fields, or the pair of a graph and its labels that OGB gives. It has
        `edge_index` or `adj_t`, and may have `x` or `node_feat`, `y`, `num_nodes`, `train_mask`, `val_mask`
        and `test_mask`. NaN in `y` means no label.
      split: which column to take of masks that hold several splits; None keeps them all, one for each seed.
        Or what OGB's `get_idx_split()` returns.
      scale_features: as in `make_graph`.

    Returns:
      The graph, with the masks as its node split. Its `notes` name the fields that were left out, and any
      direction.
    """
    if hasattr(data, "len") or hasattr(data, "get_idx_split"):  # Its graphs are joined but not renumbered.
        raise InputError("`data` is a data set; give one of its graphs, such as dataset[0]")
    data = {**data[0], "y": data[1]} if isinstance(data, tuple) else data
    given = data if isinstance(data, Mapping) else data.to_dict() if hasattr(data, "to_dict") else vars(data)
    fields = {name: value for name, value in given.items() if value is not None}
    if isinstance(split, Mapping):
        if not {"train", "test"} <= split.keys() or isinstance(split["train"], Mapping):
            raise InputError("`split` must map train, valid and test to nodes; with_edge_split takes edges")
        fields |= zip(
            _MASKS, (split["train"], split.get("valid", split.get("val")), split["test"]), strict=True
        )
        split = None

    def take(*names: str) -> Any:
        return next((_from_tensor(fields.pop(name)) for name in names if name in fields), None)

    edge_index, features, labels = take("edge_index", "adj_t"), take("x", "node_feat"), take("y")
    num_nodes, notes = take("num_nodes"), [WEIGHTS_NOTE] * (take("edge_weight") is not None)
    if sp.issparse(edge_index) and edge_index.shape[0] == edge_index.shape[1]:
        edges, ids, _, notes = matrix_edges(edge_index, "`adj_t`")
        edge_index, num_nodes = edges.T, len(ids)
    if sp.issparse(edge_index) or np.ndim(edge_index) != 2 or len(edge_index) != 2:
        raise InputError(
            "`data` needs an `edge_index` of 2 × edges, or a square sparse `adj_t`; convert a HeteroData "
            "with to_homogeneous()"
        )
    edges = np.transpose(edge_index)
    graph = make_graph(
        edges, features, labels, num_nodes=num_nodes, scale_features=scale_features, directed=True
    )
    masks = list(map(take, _MASKS)) if {"train_mask", "test_mask"} <= fields.keys() else []
    if split is not None:
        count = min((np.shape(mask)[1] for mask in masks if np.ndim(mask) == 2), default=1)
        if split not in range(count):
            raise InputError(
                f"`split` must be below {count}, the number of splits in the masks, not {split!r}"
            )
        notes += [f"split {split} of the masks' {count} taken"] * (count > 1)
        masks = [np.asarray(mask)[:, int(split)] if np.ndim(mask) == 2 else mask for mask in masks]
    graph = mark_sides(graph.noting(*notes, *_ignored("fields", fields)))
    return with_node_split(graph, *masks) if masks else graph


def to_pyg_arrays(graph: Graph | jraph.GraphsTuple) -> dict[str, np.ndarray]:
    """Gives the fields of PyTorch Geometric's `Data` as NumPy arrays, without importing PyTorch.

    Args:
      graph: the graph, with or without fake nodes.

    Returns:
      A dense `x`, `edge_index` with each edge in both directions, `y`, and the three masks of a node split if
      the graph has one. Several splits have a column each.
    """
    graph = as_graph(graph)
    arrays = {
        "x": graph.features.toarray(),
        "edge_index": np.array(graph.adjacency.nonzero(), np.int64),
        "y": graph.labels.astype(np.int64),
    }
    if (parts := graph.node_parts) is not None:
        padding = [(0, graph.num_fake_nodes), (0, 0)][: parts.ndim]
        arrays |= {name: np.pad(parts == part, padding) for name, part in _MASKS.items()}
    return arrays


def to_pyg(graph: Graph | jraph.GraphsTuple) -> Any:
    """Gives a graph to PyTorch Geometric, which must be installed.

    Args:
      graph: the graph, with or without fake nodes.

    Returns:
      A `Data` with the fields of `to_pyg_arrays`.
    """
    import torch
    from torch_geometric.data import Data

    return Data(**{name: torch.from_numpy(array) for name, array in to_pyg_arrays(graph).items()})


def _ignored(what: str, names: Iterable[Any]) -> list[str]:
    listed = sorted(map(repr, names))
    return [f"{what} ignored: {listing(listed)}"] * bool(listed)


def _attribute(graph: nx.Graph, name: str) -> np.ndarray:
    if lacking := [node for node, value in graph.nodes(data=name) if value is None]:
        raise InputError(f"node {lacking[0]!r} has no attribute {name!r}; give every node one")
    try:
        return np.array([value for _, value in graph.nodes(data=name)], float)
    except (TypeError, ValueError) as error:
        raise InputError(f"the attribute {name!r} must be numbers, or vectors of one length") from error


def _from_tensor(value: Any) -> Any:
    if hasattr(value, "to_torch_sparse_coo_tensor"):  # A SparseTensor of torch_sparse.
        value = value.to_torch_sparse_coo_tensor()
    if not hasattr(value, "detach"):
        return value
    tensor = value.detach().cpu()
    tensor = tensor.float() if tensor.is_floating_point() and tensor.element_size() < 4 else tensor
    if "sparse" not in str(tensor.layout):
        return tensor.numpy()
    tensor = tensor.to_sparse_coo().coalesce()
    return sp.coo_array((tensor.values().numpy(), tuple(tensor.indices().numpy())), tuple(tensor.shape))
