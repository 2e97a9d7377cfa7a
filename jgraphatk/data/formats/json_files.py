"""JSON files of features, of labels, or of a split."""

import collections
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jgraphatk.data.draft import Draft, NodeFile
from jgraphatk.data.files import parsing, read_text
from jgraphatk.data.formats.array_graphs import array_nodes
from jgraphatk.data.ids import parse_ids
from jgraphatk.data.values import are_vectors, as_features, indicated
from jgraphatk.errors import InputError
from jgraphatk.graph.labels import number_classes
from jgraphatk.settings import DataConfig


def json_nodes(path: Path, roles: Sequence[str], config: DataConfig, draft: Draft) -> NodeFile:
    """An object from node ids to values, a list with a value per node, or an object of a split's lists."""
    with parsing(path, "valid JSON"):
        content = json.loads(read_text(path), object_pairs_hook=tuple)  # A dict would hide repeated ids.
    if len(roles) > 1:
        raise InputError(f"{path} cannot hold both `{roles[0]}` and `{roles[1]}`; give each its own file")
    if "node_split" in roles:
        with parsing(path, 'a split such as {"train": [0, 1], "val": [2], "test": [3]}'):
            arrays = {name: np.array(nodes) for name, nodes in content}
        return array_nodes(path, arrays, roles, config, draft)
    if not (isinstance(content, tuple | list) and content):
        raise InputError(f'{path} must map node ids to values, as in {{"7": [0, 12]}}')
    keys, values = zip(*(content if isinstance(content, tuple) else enumerate(content)), strict=True)
    nodes = NodeFile(str(path), parse_ids(keys, lambda _: str(path)) if isinstance(content, tuple) else None)
    name, count = collections.Counter(keys if nodes.ids is None else nodes.ids).most_common(1)[0]
    if count > 1:
        raise InputError(f"{path}: the id {name} occurs {count} times; give each node one entry")

    def check(valid: Callable[[Any], bool], what: str) -> None:
        for key in (key for key, value in zip(keys, values, strict=True) if not valid(value)):
            raise InputError(f"{path}: the entry of node {key} must be {what}; correct it")

    if "labels" in roles:
        check(lambda value: not isinstance(value, list | tuple), "one class")
        return nodes.replace(classes=number_classes(values, str(path)))
    check(
        lambda row: isinstance(row, list) and all(isinstance(x, int | float) and abs(x) < 1e38 for x in row),
        "a list of finite numbers",
    )
    has_points = any(isinstance(value, float) for row in values for value in row)
    if are_vectors(values) or has_points and len(set(map(len, values))) == 1:
        check(lambda row: len(row) == len(values[0]), f"{len(values[0])} numbers, like the first")
        features, kind = as_features(np.array(values, float), str(path)), "vectors of features"
    else:
        features, kind = indicated(values, str(path)), "indices of the features that are 1"
    return nodes.replace(features=features, notes=[f"lists read as {kind}"])
