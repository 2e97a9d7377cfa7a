"""From arrays that nobody has checked to a `Graph`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
from jaxtyping import Bool, Int
from numpy.typing import ArrayLike

from jgraphatk.errors import InputError
from jgraphatk.graph.codes import CODES_NOTE, node_codes
from jgraphatk.graph.graph import MAX_CLASSES, UNLABELLED, Graph
from jgraphatk.graph.pairs import Pairs, tally_pairs
from jgraphatk.graph.scaling import scale_columns
from jgraphatk.settings import DataConfig


def make_graph(
    edges: ArrayLike,
    features: ArrayLike | sp.sparray | sp.spmatrix | None = None,
    labels: ArrayLike | None = None,
    *,
    num_nodes: int | None = None,
    node_ids: ArrayLike | None = None,
    class_names: Sequence[str] | None = None,
    scale_features: str = "auto",
    directed: bool = False,
) -> Graph:
    """Checks and tidies arrays into a graph. Direction, repeats and self-loops are dropped, and noted.

    Args:
      edges: e × 2 row numbers of `features`.
      features: n × d, dense or sparse, and not all zero. None gives each node one of `node_codes`.
      labels: n classes counted from 0, with −1 or NaN for none. They may be one column.
      num_nodes: n, for a graph without features whose last nodes may have no edge.
      node_ids: n distinct whole numbers or strings.
      class_names: a distinct name for each class.
      scale_features: "yes" standardises the columns that are neither binary nor sparse counts, and "no" keeps
        them raw. "auto" does so only if the largest of them has a size above 10 or below 0.001.
      directed: whether an edge that is listed one way only has a direction, whose loss is to be noted.

    Returns:
      The graph. Its `notes` say what was changed.

    Example:
      >>> graph = make_graph([(1, 0), (1, 2)], [[1, 1.70e9], [0, 1.71e9], [1, 1.75e9]])
      >>> graph.edges.tolist()
      [[0, 1], [1, 2]]
      >>> graph.notes[0]
      '1 feature columns scaled to mean 0 and deviation 1: 1'
    """
    DataConfig.check_value("scale_features", scale_features)
    notes = [CODES_NOTE] * (features is None)
    if features is None:
        last = int(checked_edges(edges, 2**31).max(initial=0))
        matrix = node_codes(last + 1 if num_nodes is None else num_nodes)
    elif not (matrix := checked_features(features)).nnz:
        raise InputError("the `features` of all nodes are zero; leave them out, so that node codes stand in")
    elif scale_features != "no":
        matrix, notes = scale_columns(matrix, always=scale_features == "yes")
    n = matrix.shape[0]
    if num_nodes not in (None, n):
        raise InputError(
            f"the graph has {num_nodes} nodes and features for {n} nodes; give each node one row"
        )
    matrix = matrix.astype(np.float32, copy=False)
    matrix.eliminate_zeros()  # Values that are too small for float32.
    unique, loops, repeats, reversals = tally_pairs(checked_edges(edges, n))
    classes = _checked_labels(labels, n)
    counts = {
        "self-loops dropped": loops,
        "duplicate edges dropped": repeats,
        "edges listed in both directions counted once": reversals,
        "one-way edges made undirected": len(unique) - reversals if reversals or directed else 0,
        "nodes without features": int((np.diff(matrix.indptr) == 0).sum()),
        "nodes without a label": 0 if labels is None else int((classes == UNLABELLED).sum()),
    }
    names = None if class_names is None else tuple(map(str, class_names))
    if names is not None and (isinstance(class_names, str) or len(set(names)) <= classes.max()):
        raise InputError(f"`class_names` must list a distinct name for each class from 0 to {classes.max()}")
    return Graph(
        unique,
        matrix,
        classes,
        notes=(*(f"{count:,} {what}" for what, count in counts.items() if count), *notes),
        node_ids=None if node_ids is None else _checked_ids(node_ids, n),
        class_names=names,
    )


def checked_features(features: Any) -> sp.csr_array:
    """A copy of a matrix as CSR, once it is sure that its values are real and finite.

    It is float64 where float32 would lose digits, as it does those of a Unix time, before they are scaled.
    """
    try:
        given = features if sp.issparse(features) else np.asarray(features)
        given = given.astype(float) if given.dtype == object else given  # A DataFrame of mixed types.
    except (TypeError, ValueError) as error:
        raise InputError(f"features must be rows of numbers, all of one length ({error})") from error
    if given.ndim != 2 or 0 in given.shape:
        raise InputError(f"features must be a nodes × columns matrix, not of shape {given.shape}")
    if given.dtype.kind != "V" and given.dtype.kind not in "biuf":  # NumPy knows bfloat16 as V.
        raise InputError(f"features must be real numbers, not {given.dtype}; convert them")
    precision = np.float32 if np.can_cast(given.dtype, np.float32) else np.float64
    matrix = sp.csr_array(given.astype(precision, copy=False), copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    for bad in np.flatnonzero(~(np.abs(matrix.data) <= np.finfo(np.float32).max))[:1]:
        row = np.searchsorted(matrix.indptr, bad, side="right") - 1
        column, value = matrix.indices[bad], matrix.data[bad]
        raise InputError(f"feature {column} of node {row} is {value}; give it a finite float32 value")
    return matrix


def checked_edges(edges: ArrayLike, num_nodes: int) -> Pairs:
    """The edges as an e × 2 int32 array, once it is sure that they name existing rows."""
    pairs = np.asarray(edges) if np.size(edges) else np.empty((0, 2), np.int32)
    if pairs.ndim != 2 or pairs.shape[1] != 2 or pairs.dtype.kind not in "iu":
        raise InputError(
            f"edges must be an e × 2 array of integers, not {pairs.dtype} of shape {pairs.shape}"
        )
    if pairs.min(initial=0) < 0 or pairs.max(initial=0) >= num_nodes:
        outside = pairs[(pairs < 0) | (pairs >= num_nodes)]
        raise InputError(f"an edge names node {outside[0]}, but the nodes are the rows 0 to {num_nodes - 1}")
    return pairs.astype(np.int32, copy=False)


def node_mask(given: ArrayLike, num_nodes: int, name: str) -> Bool[np.ndarray, "n"]:
    """Whether each node is chosen, by row numbers or by a mask. `name` is the argument's, for the error."""
    nodes = np.asarray(given) if np.size(given) else np.empty(0, int)
    # One 0 or 1 for each of three or more nodes cannot be distinct row numbers.
    is_mask = nodes.dtype == bool or (num_nodes > 2 and np.isin(nodes, (0, 1)).all())
    if is_mask and nodes.shape == (num_nodes,):
        return nodes.astype(bool)
    if nodes.ndim != 1 or nodes.dtype.kind not in "iu" or ((nodes < 0) | (nodes >= num_nodes)).any():
        raise InputError(f"`{name}` must be row numbers below {num_nodes:,}, or a boolean per node")
    return np.bincount(nodes.astype(int), minlength=num_nodes) > 0


def _checked_ids(node_ids: ArrayLike, num_nodes: int) -> np.ndarray:
    ids = np.asarray(node_ids)
    ascending = ids.ndim == 1 and ids.dtype.kind in "iu" and (ids[1:] > ids[:-1]).all()
    if ids.shape != (num_nodes,) or not (ascending or len(set(map(str, ids))) == num_nodes):
        raise InputError(f"node ids must be {num_nodes:,} distinct values, one per node")
    # As objects, so that one long id does not widen all the others.
    return ids if ids.dtype.kind in "iu" else np.array([str(name) for name in ids], object)


def _checked_labels(labels: ArrayLike | None, num_nodes: int) -> Int[np.ndarray, "n"]:
    classes = np.full(num_nodes, UNLABELLED) if labels is None else np.asarray(labels)
    classes = classes.ravel() if classes.shape == (num_nodes, 1) else classes
    if classes.dtype.kind == "f":
        classes = np.where(np.isnan(classes), UNLABELLED, classes)
    is_whole = classes.dtype.kind in "iub" or classes.dtype.kind == "f" and (classes == classes.round()).all()
    if classes.shape != (num_nodes,) or not is_whole or classes.min() < UNLABELLED:
        raise InputError(
            f"labels must be {num_nodes:,} integers, one per node, with -1 or NaN for an unlabelled one; "
            f"these are {classes.dtype} of shape {classes.shape}"
        )
    if classes.max() >= MAX_CLASSES:
        raise InputError(
            f"class {classes.max()} is past the limit of {MAX_CLASSES:,}; number the classes from 0"
        )
    return classes.astype(np.int32)
