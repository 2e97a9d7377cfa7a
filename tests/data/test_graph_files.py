import io
import os
import tracemalloc
import zipfile
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp

from jgraphatk import data
from jgraphatk.errors import InputError
from jgraphatk.graph import Injection, inject, largest_component, make_graph

BANNER = "%%MatrixMarket matrix coordinate "


def nettack(path, **changes):
    matrices = {"adj": sp.csr_array([[0, 2, 0], [0, 0, 1], [0, 1, 1]]), "attr": sp.eye_array(3, format="csr")}
    parts = ("data", "indices", "indptr", "shape")
    arrays = {f"{name}_{part}": getattr(matrix, part) for name, matrix in matrices.items() for part in parts}
    np.savez(path, **arrays | {"labels": [1, 0, 1]} | changes)
    return path


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_an_npz_is_read_without_its_pickles(tmp_path):
    trap = np.array([Trap(tmp_path / "sprung")] * 3)
    graph = data.load(nettack(tmp_path / "g.npz", idx_to_node=trap, node_names=trap, class_names=trap))
    assert (graph.edges.tolist(), graph.labels.tolist()) == ([[0, 1], [1, 2]], [1, 0, 1])
    assert "edge weights ignored" in graph.notes
    with pytest.raises(InputError, match="labels holds Python objects"):
        data.load(nettack(tmp_path / "g.npz", labels=trap))
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"adj_indices": [1, 2, 1, 77]}, "damaged"),
        ({"adj_data": [1, np.nan, 1, 1]}, "nan at row 1, column 2"),
        ({"attr_data": [1, np.inf, 1]}, "g.npz: feature 1 of node 1 is inf"),
        ({"labels": [0, 1]}, "labels for 2 nodes and features for 3"),
        ({"idx_train": [0, 1], "idx_test": [1]}, "node 1 is in two parts"),
    ],
)
def test_a_bad_npz_is_refused(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        data.load(nettack(tmp_path / "g.npz", **changes))


def test_a_saved_attack_comes_back_as_an_ordinary_graph_with_its_names_and_split(tmp_path):
    graph = make_graph(
        [(0, 1), (1, 2)], np.eye(3), [0, 1, 0], node_ids=["b", "fake_0", "a"], class_names=["x", "y"]
    )
    attacked = inject(graph, Injection(np.ones((1, 3)), np.array([[0, 3]])))
    split = {"idx_train": np.array([2]), "idx_val": np.array([0]), "idx_test": np.array([1])}
    data.save_graph(tmp_path / "g.npz", attacked, split)
    back = data.load(tmp_path / "g.npz")
    assert back.node_names().tolist() == attacked.node_names().tolist() == ["b", "fake_0", "a", "fake_1"]
    assert (back.num_fake_nodes, back.class_names, back.node_parts.tolist()) == (0, ("x", "y"), [1, 2, 0, -1])
    assert data.load(tmp_path / "g.npz", node_split="random").digest == attacked.digest


def test_ids_survive_the_cut_to_the_largest_component(write):
    graph = data.load(write("edges.csv", "5,6\n7,9\n9,8\n"), largest_component=True)
    assert graph.node_names()[graph.edges].tolist() == [[7, 9], [8, 9]]
    assert largest_component(make_graph([(1, 2)], np.eye(3))).node_names().tolist() == [1, 2]


def test_matrix_market_keeps_its_ids_from_1_and_its_isolated_nodes(write):
    path = write("g.mtx.gz", BANNER + "real symmetric\n% note\n4 4 3\n2 1 0.5\n3 2 1\n3 1 0\n")
    graph = data.load(path, labels=write("labels.csv", "4,a\n1,b\n"))
    assert graph.node_names()[graph.edges].tolist() == [[1, 2], [2, 3]]
    assert graph.labels.tolist() == [1, -1, -1, 0]


def test_a_matrix_that_is_not_square_is_bipartite(write):
    graph = data.load(write("g.mtx", BANNER + "pattern general\n2 3 2\n1 1\n2 3\n"))
    assert graph.node_names()[graph.edges].tolist() == [["row:1", "column:1"], ["row:2", "column:3"]]
    assert graph.sides.tolist() == [False, False, True, True, True]


def claiming(shape):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<i8", "fortran_order": False, "shape": shape})
    return header.getvalue()


def zipped(**members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, member in members.items():
            archive.writestr(f"{name}.npy", member)
    return content.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("rows.mtx", BANNER + "pattern general\n5000000000 5000000000 1\n1 2\n"),
        ("entries.mtx", BANNER + "pattern general\n9 9 5000000000\n1 2\n"),
        ("dense.mtx", "%%MatrixMarket matrix array real general\n900000 900000\n1\n"),
        ("edges.npy", claiming((5_000_000_000, 2))),
        ("array.npz", zipped(adj_shape=claiming((500_000_000,)))),
        (
            "shape.npz",
            zipped(adj_shape=claiming((2,)) + np.int64([5e9, 5e9]).tobytes(), adj_data=claiming((0,))),
        ),
    ],
    ids=lambda value: value if len(value) < 12 else "",
)
def test_a_header_that_claims_billions_allocates_nothing(write, name, content):
    data.load(write("warm.csv", "1,2\n"))
    tracemalloc.start()
    with pytest.raises(InputError, match="limit|claims"):
        data.load(write(name, content))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 50e6


def test_graphml_attributes_become_features_and_labels(tmp_path):
    source = nx.DiGraph([("d", "b"), ("b", "c"), ("c", "a")])
    for age, (node, club) in enumerate(zip("abcd", [1, 1, 2, 2], strict=True)):
        source.nodes[node].update(age=age + 0.5, club=club, label=f"Dr {node}", x=1.0, y=2.0)
    nx.write_graphml(source, tmp_path / "g.graphml")
    graph = data.load(tmp_path / "g.graphml", label_column="club", scale_features="no")
    assert graph.node_names()[graph.edges].tolist() == [["a", "c"], ["b", "c"], ["b", "d"]]
    assert graph.features.toarray().tolist() == [[0.5], [1.5], [2.5], [3.5]]
    assert (graph.labels.tolist(), graph.class_names) == ([0, 0, 1, 1], ("1", "2"))
    assert data.load(tmp_path / "g.graphml").num_classes == 0  # Display names are no classes.


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("g.graphml", "<graphml>\n<graph>", "not valid GraphML.*line 2"),
        ("g.graphml", '<!DOCTYPE g [<!ENTITY a "a">]><graphml/>', "entities"),
        ("g.mtx", BANNER + "pattern general\n2 2 1\n1 3\n", "Line 3"),
        ("g.npz", "not a zip", "not a usable npz file"),
        ("g.npz", zipped(x=claiming((0,)), z=claiming((0,))), "has x, z; name one of its arrays edges"),
        ("g.npy", b"\x93NUMPY\x01\x00\x02\x00{(", "not a usable NumPy array"),
        ("g.txt", "% bip unweighted\n1 1\n1 2\n2 1\n", "`bipartite=columns`"),
        ("g.pt", "anything", "pickle"),
        ("g.ods", "anything", "export it as CSV"),
        ("g.xlsx", "anything", "not an Excel workbook"),
        ("g.parquet", "anything", "not a Parquet table"),
        ("g.mat", b"MATLAB 7.3".ljust(124) + b"\0\2IM", "version 7 or earlier"),
        ("g.gml", "graph [ node [", "not valid GML"),
        ("g.gexf", "<gexf/>", "not valid GEXF"),
        ("g.net", "*Vertices 3\n*Edgeslist\n1 2 3\n", "no lists of neighbours"),
        ("g.net", "*Vertices 3\n1 a\n2 b\n3 a\n*Edges\n1 2\n", "declares 3 vertices and names 2"),
    ],
    ids=lambda value: repr(value[:12]),
)
def test_a_broken_file_is_refused(write, name, content, message):
    with pytest.raises(InputError, match=message):
        data.load(write(name, content))


def test_a_setting_that_the_format_has_no_use_for_is_refused(tmp_path):
    for setting in {"header": "yes"}, {"bipartite": "columns"}, {"label_column": "kind"}:
        with pytest.raises(InputError, match="no effect"):
            data.load(nettack(tmp_path / "g.npz"), **setting)


def test_the_generated_graph_takes_its_size_from_its_name():
    graph = data.load("synthetic:400:degree=20:dense=16:classes=4")
    assert (graph.num_nodes, len(graph.edges), graph.num_features, graph.num_classes) == (400, 4000, 16, 4)
    assert graph.features.nnz == 400 * 16 and graph.feature_range[0] < 0
    for name in "synthetic:many", "synthetic:9000000000", "synthetic:10:degree=10", "synthetic:0":
        with pytest.raises(InputError):
            data.load(name)


TWITCH = {"features": "twitch_PTBR/PTBR.json", "labels": "twitch_PTBR/PTBR_target.csv"}
PUBLIC_FILES = {
    "twitch_PTBR/PTBR_edges.csv": (
        TWITCH | {"id_column": "new_id", "label_column": "mature"},
        [1912, 31299, 3169, 2],
    ),
    "texas/out1_graph_edges.txt": ({"features": "texas/out1_node_feature_label.txt"}, [183, 279, 1703, 5]),
    "linqs_cora/cora.cites": ({"features": "linqs_cora/cora.content.gz"}, [2708, 5278, 1433, 7]),
    "citeseer.npz": ({}, [3312, 4536, 3703, 6]),
    "CA-GrQc.txt": ({}, [5242, 14484]),
    "chesapeake.mtx": ({}, [39, 170]),
    "political-books-network.graphml": ({}, [105, 441]),
    "pro_gnn/cora_meta_adj_0.05.npz": (
        {"features": "pro_gnn/cora.npz", "node_split": "pro_gnn/cora_prognn_splits.json"},
        [2485, 5322, 1433, 7],
    ),
    "actor.npz": ({}, [7600, 26659, 932, 5]),
    "minesweeper.npz": ({}, [10000, 39402, 7, 2]),
    "BlogCatalog.mat": ({}, [5196, 171743, 8189, 6]),
}


@pytest.mark.parametrize("name", PUBLIC_FILES)
def test_public_files_have_their_published_counts(name, monkeypatch):
    beside = Path(os.environ.get("JGRAPHATK_DATA_DIR", ".")).parent / "user_files"
    folder = Path(os.environ.get("JGRAPHATK_USER_FILES", beside))
    if not (folder / name).exists():
        pytest.skip("set JGRAPHATK_USER_FILES to a folder of the public files that this test names")
    monkeypatch.chdir(folder)
    settings, counts = PUBLIC_FILES[name]
    summary = data.summarize(data.load(name, **settings))
    assert [summary[what] for what in ("nodes", "edges", "features", "classes")][: len(counts)] == counts
