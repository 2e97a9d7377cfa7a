"""Arrays and lists of any file as features or as classes."""

import collections
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from jgraphatk.data.files import about, check_limit
from jgraphatk.errors import InputError
from jgraphatk.graph.graph import MAX_CLASSES, UNLABELLED
from jgraphatk.graph.labels import Classes, number_classes
from jgraphatk.graph.making import checked_features


def as_features(values: Any, source: str) -> sp.csr_array:
    """An array of numbers as checked features."""
    values = values.reshape(-1, 1) if values.ndim == 1 else values
    check_limit(source, values.shape[-1] if values.ndim else 0, "feature columns")
    with about(source):
        return checked_features(values)


def as_classes(values: Any, source: str) -> Classes:
    """An array of class numbers, class names or one-hot rows, dense or sparse, as classes."""
    if values.ndim == 2 and values.shape[1] > 1 and values.dtype.kind in "biuf":
        marks = sp.csr_array(values != 0)
        if np.diff(marks.indptr).max(initial=0) > 1 or (values == 1).sum() != marks.nnz:
            raise InputError(f"{source}: rows of labels must be one-hot; give each node one class")
        values = marks @ np.arange(1, marks.shape[1] + 1) - 1
        return Classes(values.astype(np.int32), None)
    values = values.toarray() if sp.issparse(values) else values
    if values.ndim == 0 or values.size != len(values):
        raise InputError(f"{source}: labels of shape {values.shape} are not one per node; reshape them")
    values = values.ravel()
    if values.dtype.kind in "iu" and 0 in values and UNLABELLED <= values.min() <= values.max() < MAX_CLASSES:
        return Classes(values.astype(np.int32), None)
    return number_classes(values.astype(str) if values.dtype.kind == "S" else values, source)


def are_vectors(rows: Sequence[Any]) -> bool:
    """Whether lists are vectors, which are of one length. Indices are whole, and rarely repeat in a list."""
    if any(value % 1 for row in rows for value in row):
        return True
    repeating = sum(len(set(row)) < len(row) or min(row, default=0) < 0 for row in rows)
    usual_length = collections.Counter(map(len, rows)).most_common(1)[0][1]
    return 2 * min(repeating, usual_length) > len(rows)


def indicated(rows: Sequence[Any], source: str) -> sp.csr_array:
    """Features from each node's list of those that are 1."""
    owners = np.repeat(np.arange(len(rows)), [len(row) for row in rows])
    return entry_matrix(owners, np.concatenate(rows), np.ones(len(owners)), len(rows), source).sign()


def entry_matrix(
    rows: np.ndarray, columns: np.ndarray, values: np.ndarray, num_rows: int, source: str
) -> sp.csr_array:
    """Features from the row, the index and the value of each that is not zero."""
    if columns.min(initial=0) < 0:
        raise InputError(f"{source} has the feature index {columns.min():g}; count the features from 0")
    check_limit(source, width := int(columns.max(initial=0)) + 1, "feature columns")
    return sp.csr_array((values, (rows, columns.astype(np.int32))), (num_rows, width))
