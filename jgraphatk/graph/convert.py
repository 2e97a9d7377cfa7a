"""To and from other libraries' graphs.

Coming in, edges lose their direction and weights, a graph without features gets `node_codes`, and a
bipartite one gets its sides. `graph.notes` says what happened.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
import jraph
import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from jgraphatk.errors import InputError
from jgraphatk.graph.graph import TEST, TRAIN, UNLABELLED, VAL, Graph
from jgraphatk.graph.labels import number_classes
from jgraphatk.graph.making import make_graph
from jgraphatk.graph.own_splits import with_node_split
from jgraphatk.graph.sides import with_sides

if TYPE_CHECKING:
    import networkx as nx

WEIGHTS_NOTE = "edge weights ignored"

_MASKS = {"train_mask": TRAIN, "val_mask": VAL, "test_mask": TEST}


def from_scipy(
    adjacency: sp.sparray | sp.spmatrix,
    features: ArrayLike | sp.sparray | sp.spmatrix | None = None,
    labels: ArrayLike | None = None,
) -> Graph:
    """A graph with an edge wherever the n × n `adjacency` is non-zero, in either direction."""
    entries = sp.coo_array(adjacency)
    num_nodes = entries.shape[0] if features is None else np.shape(features)[0]
    if entries.shape != (num_nodes, num_nodes):
        raise InputError(f"an adjacency of shape {entries.shape} does not fit {num_nodes} nodes")
    edges, weighted = matrix_edges(entries, "the adjacency")
    return with_sides(_made(edges, num_nodes, features, labels, weighted))


def matrix_edges(matrix: sp.coo_array, source: str) -> tuple[np.ndarray, bool]:
    """The places of a matrix's non-zero entries, and whether any of them is not 1."""
    if len(bad := np.flatnonzero(~np.isfinite(matrix.data))):
        place = f"row {matrix.row[bad[0]]}, column {matrix.col[bad[0]]} (counted from 0)"
        raise InputError(f"{source} has {matrix.data[bad[0]]} at {place}; use 1 for an edge and 0 for none")
    return np.stack(matrix.nonzero(), 1), bool(((matrix.data != 0) & (matrix.data != 1)).any())


def to_scipy(graph: Graph) -> tuple[sp.csr_array, sp.csr_array, np.ndarray]:
    """Copies of the symmetric adjacency, the features and the labels."""
    return graph.adjacency.copy(), graph.features.copy(), graph.labels.copy()


def from_jraph(graph: jraph.GraphsTuple, labels: ArrayLike | None = None) -> Graph:
    """A graph from a `GraphsTuple` whose `nodes` are its n × d features, or None.

    The padding of `jraph.pad_with_graphs` is removed, also from `labels`. It is known by its form: a last
    graph whose features are zero and whose edges are self-loops. A batch becomes one disconnected graph.
    """
    if graph.nodes is not None and not hasattr(graph.nodes, "shape"):
        raise InputError("`nodes` must be one nodes × columns array; join its parts, or choose one")
    features = None if graph.nodes is None else np.asarray(graph.nodes)
    edges = np.stack([np.asarray(graph.senders), np.asarray(graph.receivers)], 1)
    sizes = np.trim_zeros(np.asarray(graph.n_node), "b")
    num_nodes, before_last = int(sizes.sum()), int(sizes[:-1].sum())
    in_last = (edges >= before_last).any(1)
    blank = features is None or not features[before_last:].any()
    if before_last and blank and (edges[in_last] == before_last).all():
        num_nodes, edges = before_last, edges[~in_last]
        features = None if features is None else features[:num_nodes]
        labels = None if labels is None else np.asarray(labels)[:num_nodes]
    return with_sides(_made(edges, num_nodes, features, labels, graph.edges is not None))


def to_jraph(graph: Graph) -> jraph.GraphsTuple:
    """A `GraphsTuple` with each edge in both directions. Its features are dense, as jraph's must be."""
    receivers, senders = graph.adjacency.nonzero()
    return jraph.GraphsTuple(
        nodes=jnp.asarray(graph.features.toarray()),
        edges=None,
        senders=jnp.asarray(senders),
        receivers=jnp.asarray(receivers),
        globals=None,
        n_node=jnp.array([graph.num_nodes]),
        n_edge=jnp.array([len(senders)]),
    )


def from_networkx(
    graph: nx.Graph, features: str | Sequence[str] | None = None, labels: str | None = None
) -> Graph:
    """A graph from any NetworkX graph. Its nodes, in their order, become `node_ids`.

    Args:
      features: the node attributes, numbers or vectors, that are joined into features; by default "x",
        if nodes have it.
      labels: the node attribute that holds the class; by default "y", if nodes have it.
    """
    nodes = list(graph)
    present = {name for _, attributes in graph.nodes(data=True) for name in attributes}
    names = [features] if isinstance(features, str) else list(features or present & {"x"})
    labels = labels or ("y" if "y" in present else None)
    if absent := [name for name in (*names, labels) if name and name not in present]:
        raise InputError(f"no node has the attribute {absent[0]!r}; choose from {sorted(map(str, present))}")
    if labels in names:
        raise InputError(f"the attribute {labels!r} holds the labels; leave it out of the features")
    matrix = np.column_stack([_attribute(graph, name) for name in names]) if names else None
    classes = number_classes((value for _, value in graph.nodes(data=labels)), labels) if labels else None
    edges, weighted = networkx_edges(graph)
    whole = all(isinstance(node, int | np.integer) for node in nodes)
    ids = np.array(nodes) if whole else np.array([str(node) for node in nodes], object)
    made = _made(
        edges, len(nodes), matrix, classes and classes.labels, weighted, ids, classes and classes.names
    )
    return with_sides(made, networkx_sides(graph))


def networkx_edges(graph: nx.Graph) -> tuple[np.ndarray, bool]:
    """The edges as pairs of positions in the order of the nodes, and whether any weight is not 1."""
    row = {node: index for index, node in enumerate(graph)}
    edges = np.array([(row[u], row[v]) for u, v in graph.edges()], np.int32).reshape(-1, 2)
    return edges, any(weight != 1 for *_, weight in graph.edges(data="weight", default=1))


def networkx_sides(graph: nx.Graph) -> np.ndarray | None:
    """The sides that NetworkX's "bipartite" attribute declares, if every node has one of two values."""
    values = [value for _, value in graph.nodes(data="bipartite")]
    is_declared = len(set(values)) == 2 and None not in values
    return np.array([value != values[0] for value in values]) if is_declared else None


def to_networkx(graph: Graph, features: bool = True) -> nx.Graph:
    """An undirected NetworkX graph on `graph.node_names()`.

    Nodes have the attributes "x" (a dense row, if `features`), "y" (the class's name, where there is
    a label) and, on a bipartite graph, "bipartite".
    """
    import networkx as nx  # Slow to import, and most runs never need it.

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


def from_pyg(data: Any, split: int = 0) -> Graph:
    """A graph from PyTorch Geometric's `Data`, or a dict of its fields, without importing PyTorch.

    Args:
      data: has `edge_index`, and may have `x`, `y`, `num_nodes` and the three masks of a node split.
      split: which column to take of masks that hold several splits.
    """

    def field(name: str) -> Any:
        return _from_tensor(data.get(name) if isinstance(data, Mapping) else getattr(data, name, None))

    edge_index, features, labels = field("edge_index"), field("x"), field("y")
    if np.ndim(edge_index) != 2 or len(edge_index) != 2:
        raise InputError("`edge_index` must be a 2 × edges array; convert a HeteroData with to_homogeneous()")
    edges = np.transpose(edge_index)
    if labels is not None and np.shape(labels)[1:] == (1,):
        labels = np.ravel(labels)
    weighted = field("edge_weight") is not None or field("edge_attr") is not None
    num_nodes = field("num_nodes")
    graph = with_sides(_made(edges, num_nodes, features, labels, weighted))
    masks = (field(name) for name in _MASKS)
    train, val, test = (mask[:, split] if np.ndim(mask) == 2 else mask for mask in masks)
    return graph if train is None or test is None else with_node_split(graph, train, val, test)


def to_pyg_arrays(graph: Graph) -> dict[str, np.ndarray]:
    """The fields of PyTorch Geometric's `Data` as NumPy arrays, with each edge in both directions."""
    arrays = {
        "x": graph.features.toarray(),
        "edge_index": np.array(graph.adjacency.nonzero(), np.int64),
        "y": graph.labels.astype(np.int64),
    }
    if graph.node_parts is not None:
        arrays |= {
            name: np.pad(graph.node_parts == part, (0, graph.num_fake_nodes)) for name, part in _MASKS.items()
        }
    return arrays


def to_pyg(graph: Graph) -> Any:
    """PyTorch Geometric's `Data`. Only this function needs PyTorch; `to_pyg_arrays` does not."""
    import torch
    from torch_geometric.data import Data

    return Data(**{name: torch.from_numpy(array) for name, array in to_pyg_arrays(graph).items()})


def _made(
    edges: np.ndarray,
    num_nodes: int | None,
    features: Any,
    labels: Any,
    weighted: bool,
    node_ids: np.ndarray | None = None,
    class_names: Any = None,
) -> Graph:
    graph = make_graph(
        edges, features, labels, num_nodes=num_nodes, node_ids=node_ids, class_names=class_names
    )
    return graph.noting(WEIGHTS_NOTE) if weighted else graph


def _attribute(graph: nx.Graph, name: str) -> np.ndarray:
    if lacking := [node for node, value in graph.nodes(data=name) if value is None]:
        raise InputError(f"node {lacking[0]!r} has no attribute {name!r}; give every node one")
    try:
        return np.array([value for _, value in graph.nodes(data=name)], np.float32)
    except (TypeError, ValueError) as error:
        raise InputError(f"the attribute {name!r} must be numbers, or vectors of one length") from error


def _from_tensor(value: Any) -> Any:
    if not hasattr(value, "detach"):
        return value
    tensor = value.detach().cpu()
    if "sparse" not in str(tensor.layout):
        return tensor.numpy()
    tensor = tensor.to_sparse_coo().coalesce()
    return sp.coo_array((tensor.values().numpy(), tuple(tensor.indices().numpy())), tuple(tensor.shape))
