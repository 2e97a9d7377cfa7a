"""The six benchmark graphs, read from their upstream files."""

import collections
import functools
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from jgraphatk.data.formats.arrays import read_npz
from jgraphatk.data.named.downloads import data_folder, fetch, known_checksum
from jgraphatk.graph import UNLABELLED, Graph, make_graph

Fetch = Callable[[str], Path]  # From an upstream file's name to its verified path.


class _PlanetoidUnpickler(pickle.Unpickler):
    """Builds only what the Planetoid files hold, under the names that Python 2 gave it."""

    _ALLOWED = {
        "numpy.dtype": np.dtype,
        "numpy.ndarray": np.ndarray,
        "numpy.core.multiarray._reconstruct": np.empty(0).__reduce__()[0],
        "scipy.sparse.csr.csr_matrix": sp.csr_matrix,
        "collections.defaultdict": collections.defaultdict,
        "__builtin__.list": list,
    }

    def find_class(self, module: str, name: str) -> Any:
        if (found := self._ALLOWED.get(f"{module}.{name}")) is None:
            raise pickle.UnpicklingError(f"{module}.{name} has no place in a Planetoid file")
        return found


def _read_planetoid(name: str, get: Fetch) -> Graph:
    def part(suffix: str) -> Any:
        with get(f"ind.{name}.{suffix}").open("rb") as file:
            return _PlanetoidUnpickler(file, encoding="latin1").load()

    neighbours, one_hot = part("graph"), np.concatenate([part("ally"), part("ty")])
    test_nodes = np.loadtxt(get(f"ind.{name}.test.index"), dtype=np.int32)
    # Test rows come last and in no order. Citeseer lists no row at all for 15 of its nodes.
    node_of_row = np.concatenate([np.arange(len(one_hot) - len(test_nodes), dtype=np.int32), test_nodes])
    rows = sp.vstack([part("allx"), part("tx")], format="coo")
    features = sp.csr_array((rows.data, (node_of_row[rows.row], rows.col)), (len(neighbours), rows.shape[1]))
    labels = np.full(len(neighbours), UNLABELLED)
    labels[node_of_row] = np.where(one_hot.any(1), one_hot.argmax(1), UNLABELLED)
    edges = [(u, v) for u, ends in neighbours.items() for v in ends]
    return make_graph(edges, features, labels, scale_features="no")


def _read_npz(file_name: str, get: Fetch, *, binarize: bool) -> Graph:
    file = read_npz(get(file_name))
    edges, features = np.transpose(file["adj"].nonzero()), file["attr"]
    names = file.get("class_names")  # Physics has them pickled.
    graph = make_graph(
        edges,
        features > 0 if binarize else features,
        file["labels"],
        class_names=None if names is None else names.tolist(),
        scale_features="no",
    )
    return graph.noting("word counts set to 1") if binarize else graph


class Source(NamedTuple):
    """Where a data set's files are, and how to read them."""

    base_url: str
    read: Callable[[Fetch], Graph]


_PLANETOID = "https://github.com/kimiyoung/planetoid/raw/master/data/"
_COAUTHOR = "https://github.com/shchur/gnn-benchmark/raw/master/data/npz/"
_METATTACK = "https://raw.githubusercontent.com/danielzuegner/gnn-meta-attack/master/data/"

CATALOGUE = {
    "cora": Source(_PLANETOID, functools.partial(_read_planetoid, "cora")),
    "citeseer": Source(_PLANETOID, functools.partial(_read_planetoid, "citeseer")),
    "pubmed": Source(_PLANETOID, functools.partial(_read_planetoid, "pubmed")),
    "cora_ml": Source(_METATTACK, functools.partial(_read_npz, "cora_ml.npz", binarize=False)),
    "cs": Source(_COAUTHOR, functools.partial(_read_npz, "ms_academic_cs.npz", binarize=True)),
    "physics": Source(_COAUTHOR, functools.partial(_read_npz, "ms_academic_phy.npz", binarize=True)),
}


def load_named(name: str, data_dir: str | Path | None = None) -> Graph:
    """A graph of the catalogue. No file is opened before its checksum has matched."""
    source, folder = CATALOGUE[name], data_folder(data_dir)
    return source.read(lambda file: fetch(source.base_url + file, known_checksum(file), folder))
