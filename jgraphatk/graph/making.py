"""From arrays that nobody has checked to a `Graph`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
from jaxtyping import Int
from numpy.typing import ArrayLike

from jgraphatk.errors import InputError
from jgraphatk.graph.codes import CODES_NOTE, node_codes
from jgraphatk.graph.graph import MAX_CLASSES, UNLABELLED, Graph
from jgraphatk.graph.pairs import Pairs, tally_pairs


def make_graph(
    edges: ArrayLike,
    features: ArrayLike | sp.sparray | sp.spmatrix | None = None,
    labels: ArrayLike | None = None,
    *,
    num_nodes: int | None = None,
    node_ids: ArrayLike | None = None,
    class_names: Sequence[str] | None = None,
) -> Graph:
    """Checks and tidies a graph. Direction, repeats and self-loops are dropped, and noted.

    Args:
      edges: e × 2 row numbers of `features`.
      features: n × d, dense or sparse. None gives each node one of `node_codes`.
      labels: n classes counted from 0, with −1 for none.
      num_nodes: n, for a graph without features whose last nodes may have no edge.
      node_ids: n distinct whole numbers or strings.
      class_names: a name for each class.
    """
    if features is None:
        matrix = node_codes(num_nodes or int(np.max(edges, initial=0)) + 1)
    else:
        matrix = checked_features(features)
    unique, loops, repeats, reversals = tally_pairs(checked_edges(edges, matrix.shape[0]))
    classes = _checked_labels(labels, matrix.shape[0])
    counts = {
        "self-loops dropped": loops,
        "duplicate edges dropped": repeats,
        "edges listed in both directions counted once": reversals,
        "one-way edges made undirected": len(unique) - reversals if reversals else 0,
        "nodes without features": int((np.diff(matrix.indptr) == 0).sum()),
        "nodes without a label": 0 if labels is None else int((classes == UNLABELLED).sum()),
    }
    if class_names is not None and len(class_names) <= classes.max():
        raise InputError(f"{len(class_names)} class names do not cover the classes 0 to {classes.max()}")
    return Graph(
        unique,
        matrix,
        classes,
        notes=tuple(f"{n:,} {what}" for what, n in counts.items() if n) + (CODES_NOTE,) * (features is None),
        node_ids=None if node_ids is None else _checked_ids(node_ids, matrix.shape[0]),
        class_names=None if class_names is None else tuple(map(str, class_names)),
    )


def checked_features(features: Any) -> sp.csr_array:
    """A copy of a matrix as float32 CSR, once it is sure that its values are finite."""
    if np.ndim(features) != 2 or 0 in np.shape(features):
        raise InputError(f"features must be a nodes × columns matrix, not of shape {np.shape(features)}")
    matrix = sp.csr_array(
        features if sp.issparse(features) else np.asarray(features), dtype=np.float32, copy=True
    )
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    if len(bad := np.flatnonzero(~np.isfinite(matrix.data))):
        row = np.searchsorted(matrix.indptr, bad[0], side="right") - 1
        raise InputError(
            f"feature {matrix.indices[bad[0]]} of node {row} is {matrix.data[bad[0]]}; give it a finite value"
        )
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
        raise InputError(f"an edge names node {outside[0]}, but features cover nodes 0 to {num_nodes - 1}")
    return pairs.astype(np.int32, copy=False)


def _checked_ids(node_ids: ArrayLike, num_nodes: int) -> np.ndarray:
    ids = np.asarray(node_ids)
    ascending = ids.ndim == 1 and ids.dtype.kind in "iu" and (ids[1:] > ids[:-1]).all()
    if ids.shape != (num_nodes,) or not (ascending or len(set(map(str, ids))) == num_nodes):
        raise InputError(f"node ids must be {num_nodes:,} distinct values, one per node")
    # As objects, so that one long id does not widen all the others.
    return ids if ids.dtype.kind in "iu" else np.array([str(name) for name in ids], object)


def _checked_labels(labels: ArrayLike | None, num_nodes: int) -> Int[np.ndarray, "n"]:
    classes = np.full(num_nodes, UNLABELLED) if labels is None else np.asarray(labels)
    if classes.shape != (num_nodes,) or classes.dtype.kind not in "iub" or classes.min() < UNLABELLED:
        raise InputError(
            f"labels must be {num_nodes:,} integers, one per node, with -1 for an unlabelled one"
        )
    if classes.max() >= MAX_CLASSES:
        raise InputError(
            f"class {classes.max()} is past the limit of {MAX_CLASSES:,}; number the classes from 0"
        )
    return classes.astype(np.int32)
