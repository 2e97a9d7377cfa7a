"""One graph in each layout that the field uses. All give the graph that `make_graph` makes of its arrays."""

import json

import jax
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse as sp

from jgraphatk import data
from jgraphatk import graph as jg
from jgraphatk.errors import InputError
from jgraphatk.settings import DataConfig

N = 24
RING = nx.circulant_graph(N, [1, 2])
EDGES, ADJACENCY = np.array(RING.edges), nx.to_scipy_sparse_array(RING)
X = np.random.default_rng(0).normal(size=(N, 3)).round(3)
WORDS = np.eye(10)[np.arange(N) % 8] + (np.arange(10) > 7) * (np.arange(N) % 4 > 0)[:, None]
Y = np.arange(N) // 8
SPLITS = [np.split(np.roll(np.arange(N), shift), [12, 18]) for shift in (0, 5)]
MASKS = {
    name: np.array([np.isin(np.arange(N), split[part]) for split in SPLITS])
    for part, name in enumerate(["train", "val", "test"])
}
GRAPH = jg.make_graph(EDGES, X, Y)
WITH_SPLIT = jg.with_node_split(GRAPH, *SPLITS[0])


def text(rows, separator=","):
    return "".join(separator.join(map(str, np.atleast_1d(row))) + "\n" for row in rows)


def nettack(path, adjacency, features, **arrays):
    matrices = {"adj": sp.csr_array(adjacency), "attr": sp.csr_array(features)}
    parts = "data", "indices", "indptr", "shape"
    np.savez(
        path,
        **{f"{name}_{key}": getattr(matrices[name], key) for name in matrices for key in parts},
        **arrays,
    )
    return path


@pytest.fixture
def edges(write):
    return write("edges.csv", text(EDGES))


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("headers", [("", ""), ("a,b,c\n", "label\n"), ("0,1,2\n", ""), ("", "kind\n")])
def test_rows_without_ids_are_the_nodes_in_order(write, first, headers):
    graph = data.load(
        write("A.txt", text(EDGES + first, ", ")),
        features=write("x.csv", headers[0] + text(X)),
        labels=write("y.txt", headers[1] + text(Y)),
        scale_features="no",
    )
    assert graph.digest == GRAPH.digest and f"y.txt: its first row is node {first}" in graph.notes


@pytest.mark.parametrize("content", [text(Y[:-1]), "kind\n" + text(np.array(list("abc"))[Y]), text([*Y, 0])])
def test_rows_that_are_not_one_for_each_node_are_asked_about(write, edges, content):
    with pytest.raises(
        InputError, match=r"its 2[35] rows are not one for each node of .*\(24 ids from 0 to 23\)"
    ):
        data.load(edges, labels=write("y.txt", content))


def test_the_user_can_say_that_a_table_has_no_ids(write, edges):
    assert data.load(edges, labels=write("y.txt", text([*Y, 0])), id_column="none").degrees[-1] == 0
    times = write("x.csv", text(np.c_[1000 + np.arange(N), Y]))
    with pytest.raises(InputError, match="does not join.*`id_column=none`"):
        data.load(edges, features=times)
    keyed = write("y.csv", text(np.c_[np.arange(N), Y % 2][::-1]))
    graph = data.load(edges, features=times, labels=keyed, id_column="none", scale_features="no")
    assert graph.features[:, [0]].toarray().ravel().tolist() == list(range(1000, 1000 + N))
    assert np.array_equal(graph.labels, Y % 2)


def test_labels_among_rows_of_features_stay_out_of_them(write, edges):
    both, labels = write("x.csv", text(np.c_[X, Y])), write("y.txt", text(Y))
    for given in both, labels:
        assert data.load(edges, features=both, labels=given, scale_features="no").digest == GRAPH.digest
    with pytest.raises(InputError, match="which column holds the labels"):
        data.load(edges, labels=write("one_hot.csv", text(np.eye(3, dtype=int)[Y])))


ENTRIES = np.argwhere(WORDS)
SPARSE_FORMS = {
    "lists": "node_id\tfeature\n"
    + "".join(f"{i}\t{text([row.nonzero()[0]])}" for i, row in enumerate(WORDS)),
    "brackets": "".join(f'{i},"{row.nonzero()[0].tolist()}"\n' for i, row in enumerate(WORDS)),
    "triples": "node_id,feature_id,value\n" + text(np.c_[ENTRIES, ENTRIES[:, 0] * 0 + 1][::-1]),
    "bare triples": text(np.c_[ENTRIES, ENTRIES[:, 0] * 0 + 1], " "),
    "pairs": "feature,node,label\n" + text(np.c_[ENTRIES[:, ::-1], Y[ENTRIES[:, 0]]]),
}


@pytest.mark.parametrize("form", SPARSE_FORMS)
def test_sparse_features_as_lists_or_as_entries(write, edges, form):
    assert np.array_equal(
        data.load(edges, features=write("x.txt", SPARSE_FORMS[form])).features.toarray(), WORDS
    )


def test_entries_keep_their_values_and_may_not_repeat(write, edges):
    content = "node,feature,value\n3,1,0.5\n3,0,2\n"
    assert data.load(edges, features=write("x.csv", content)).features[[3]].toarray().tolist() == [[2, 0.5]]
    with pytest.raises(InputError, match="line 4: this node has this feature already"):
        data.load(edges, features=write("x.csv", content + "3,1,7\n"))


@pytest.mark.parametrize(
    "arrays",
    [
        {"edges": EDGES, "node_features": X, "node_labels": Y} | {f"{k}_masks": v for k, v in MASKS.items()},
        {"edge_index": EDGES.T, "x": X, "y": Y[:, None]}
        | {f"{k}_mask": np.uint8(v.T) for k, v in MASKS.items()},
        {"adj": ADJACENCY.toarray(), "features": X, "labels": np.eye(3)[Y]}
        | {f"idx_{name}": [split[part] for split in SPLITS] for part, name in enumerate(MASKS)},
    ],
    ids=["heterophilous", "pyg", "dense"],
)
def test_plain_arrays_give_each_seed_its_split(tmp_path, arrays):
    np.savez(tmp_path / "g.npz", **arrays)
    graph = data.load(tmp_path / "g.npz")
    assert data.load(tmp_path / "g.npz", node_split="random").digest == GRAPH.digest
    assert data.summarize(graph)["node_split"] == {"train": 12, "val": 6, "test": 6, "splits": 2}
    for seed in range(3):
        split = jg.split_nodes(jax.random.key(0), graph, index=seed)
        assert [list(part) for part in (split.train, split.val, split.test)] == [
            *map(sorted, SPLITS[seed % 2])
        ]
    data.save_graph(tmp_path / "saved.npz", graph)
    assert data.load(tmp_path / "saved.npz").digest == graph.digest


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"links": EDGES, "x": X}, "has links, x; name one of its arrays edges"),
        ({"edges": EDGES + 1, "x": X}, "g.npz: an edge names node 24"),
        ({"edges": EDGES, "x": X, "y": Y[1:]}, "labels for 23 nodes and features for 24"),
        ({"edges": EDGES, "y": Y, "train_mask": Y < 2, "test_mask": Y > 0}, "node 8 is in two parts"),
        ({"x": X}, r"float64 of shape \(24, 3\)"),
    ],
)
def test_arrays_that_make_no_graph_are_refused_for_the_true_cause(tmp_path, arrays, message):
    np.savez(tmp_path / "g.npz", **arrays)
    with pytest.raises(InputError, match=message):
        data.load(tmp_path / "g.npz")


def test_an_attacked_component_takes_its_nodes_from_the_whole_graph(write, tmp_path):
    rows = np.delete(np.arange(N + 2), [0, 7])  # The other two nodes are a component of their own.
    whole = jg.make_graph([*rows[EDGES], (0, 7)]).adjacency
    clean = nettack(tmp_path / "clean.npz", whole, np.insert(X, [0, 6], 9, 0), labels=np.insert(Y, [0, 6], 1))
    split = write(
        "split.json", json.dumps({f"idx_{k}": v.tolist() for k, v in zip(MASKS, SPLITS[0], strict=True)})
    )
    attacked = WITH_SPLIT.replace(edges=GRAPH.edges[1:])
    sp.save_npz(tmp_path / "attacked.npz", attacked.adjacency)
    for path in tmp_path / "attacked.npz", write("attacked.csv", text(attacked.edges)):
        assert data.load(path, features=clean, labels=clean, node_split=split).digest == attacked.digest
    assert data.load(clean, largest_component=True, node_split=split).digest == WITH_SPLIT.digest
    cut = write("cut.csv", text(EDGES[(EDGES < N - 1).all(1)] * [1, 0] + [0, 20]))
    with pytest.raises(InputError, match="clean.npz has 26 nodes, and 24 in its largest component; neither"):
        data.load(cut, features=clean, source_column=1)
    part = data.load(write("part.csv", text(rows[EDGES[(EDGES < 9).all(1)]])), features=clean)
    assert np.array_equal(part.labels[rows], Y)


def test_a_saved_graph_gives_its_features_by_name(write, tmp_path):
    order = np.random.default_rng(0).permutation(N)
    data.save_graph(tmp_path / "g.npz", jg.make_graph(EDGES, X[order], Y[order], node_ids=order))
    assert data.load(write("edges.csv", text(EDGES)), features=tmp_path / "g.npz").digest == GRAPH.digest


def test_grbs_four_files(tmp_path):
    sp.save_npz(tmp_path / "adj.npz", ADJACENCY)
    np.savez(tmp_path / "features.npz", data=X)
    np.savez(tmp_path / "labels.npz", data=Y)
    parts = {f"index_{name}": part for name, part in zip(MASKS, SPLITS[0], strict=True)}
    np.savez(tmp_path / "index.npz", **parts, index_test_easy=[23])
    files = {name: tmp_path / f"{name}.npz" for name in ("features", "labels")}
    assert (
        data.load(tmp_path / "adj.npz", **files, node_split=tmp_path / "index.npz").digest
        == WITH_SPLIT.digest
    )


def test_a_json_split_lists_ids(write):
    edges, labels = write("edges.csv", "from,to\nal,bo\nbo,cy\n"), write("y.csv", "al,a\nbo,b\ncy,a\n")
    split = write("split.json", '{"train": ["cy", "bo"], "test": ["al"]}')
    assert data.load(edges, labels=labels, node_split=split).node_parts.tolist() == [2, 0, 0]
    for content, message in [
        ('{"train": ["cy"], "test": ["di"]}', "edges.csv has no node di"),
        ('{"train": ["cy"], "test": ["cy"]}', "node cy is in two parts"),
        ('{"train": ["cy"], "held": ["al"]}', "name one of its arrays test"),
        ("[1, 2]", "is not a split such as"),
    ]:
        with pytest.raises(InputError, match=message):
            data.load(edges, labels=labels, node_split=write("split.json", content))


def test_an_ogb_folder_with_its_split(write, tmp_path):
    for folder in "raw", "split/time":
        (tmp_path / folder).mkdir(parents=True)
    tables = {"edge": EDGES, "node-feat": X, "node-label": Y, "num-node-list": [N], "num-edge-list": [48]}
    tables = {f"raw/{name}": rows for name, rows in (tables | {"node_year": Y}).items()}
    tables |= zip(["split/time/train", "split/time/valid", "split/time/test"], SPLITS[0], strict=True)
    files = {write(f"{name}.csv.gz", text(rows)) for name, rows in tables.items()}
    assert data.load(tmp_path).digest == data.load(tmp_path / "raw").digest == WITH_SPLIT.digest
    assert files < set(DataConfig(dataset=str(tmp_path)).source_files())  # They decide a trial's key.


def test_ogbs_many_graphs_are_numbered_throughout(write, tmp_path):
    (tmp_path / "raw").mkdir()
    for name, rows in {
        "num-node-list": [3, 4],
        "num-edge-list": [2, 1],
        "edge": [(0, 1), (1, 2), (0, 3)],
    }.items():
        write(f"raw/{name}.csv.gz", text(rows))
    assert data.load(tmp_path).edges.tolist() == [[0, 1], [1, 2], [3, 6]]


def test_matlab_files(tmp_path):
    matrices = {"Network": ADJACENCY * 1.0, "Attributes": sp.csc_array(X), "Label": Y[:, None] + 1.0}
    scipy.io.savemat(tmp_path / "g.mat", matrices)
    graph = data.load(tmp_path / "g.mat")
    assert (graph.digest, graph.class_names) == (GRAPH.digest, ("1", "2", "3"))
    scipy.io.savemat(tmp_path / "g.mat", {"Problem": {"title": "ring", "A": ADJACENCY * 1.0}})
    assert np.array_equal(data.load(tmp_path / "g.mat").edges, GRAPH.edges)


@pytest.mark.parametrize(
    ("suffix", "save"),
    [("gml", nx.write_gml), ("gexf", nx.write_gexf), ("net", nx.write_pajek), ("adjlist", nx.write_adjlist)],
)
@pytest.mark.filterwarnings("ignore:Node attribute")
def test_the_formats_of_networkx(tmp_path, suffix, save):
    source = nx.Graph(RING.edges)  # Its nodes are not in order.
    for node in source:
        source.nodes[node].update(zip("abc", X[node].tolist(), strict=True), kind=int(Y[node]))
    save(source, tmp_path / f"g.{suffix}")
    graph = data.load(tmp_path / f"g.{suffix}")
    assert np.array_equal(graph.edges, GRAPH.edges) and graph.node_ids is None
    if suffix.startswith("g"):
        assert (
            data.load(tmp_path / f"g.{suffix}", label_column="kind", scale_features="no").digest
            == GRAPH.digest
        )


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("g.net", "% two modes\n*Vertices 3 1\n*Edges\n1 2\n\n1 3\n"),
        ("g.net", '*Network x\n*Vertices 3\n 1 "a b"\n 2 "c"\n 3 "d"\n*Arcs\n1 2 1\n*Edges\n3 1 1\n'),
        (
            "g.gml",
            "graph [ node [id 1] node [id 2] node [id 3]"
            + " edge [source 1 target 2]" * 2
            + " edge [source 3 target 1] ]",
        ),
        ("g.adjlist", "1: 2, 3\n2: 1\n3:\n"),
        ("g.adjlist", "# note\n1 2 3\n\n2\n3 1\n"),
    ],
)
def test_the_formats_as_public_files_bend_them(write, name, content):
    assert data.load(write(name, content)).edges.tolist() == [[0, 1], [0, 2]]


def test_rows_without_ids_follow_the_order_of_a_file_of_named_nodes(write, tmp_path):
    nx.write_graphml(nx.relabel_nodes(nx.path_graph(N), "n{}".format), tmp_path / "g.graphml")
    graph = data.load(tmp_path / "g.graphml", labels=write("y.txt", text(Y)))
    assert graph.labels.tolist() == [Y[int(name[1:])] for name in graph.node_ids]


@pytest.mark.parametrize("suffix", ["parquet", "xlsx"])
@pytest.mark.parametrize("name", [int, "{:03}".format, "n{:02}".format], ids=["numbers", "padded", "names"])
def test_parquet_and_excel_are_tables_like_any_other(tmp_path, suffix, name):
    def save(frame, stem, **options):
        path = tmp_path / f"{stem}.{suffix}"
        frame.to_parquet(path, **options) if suffix == "parquet" else frame.to_excel(
            path, startrow=2, **options
        )
        return path

    edges = save(
        pd.DataFrame(EDGES, columns=["src", "dst"]).map(name).assign(weight=0.5), "edges", index=False
    )
    nodes = pd.DataFrame({"a": X[:, 0], "rest": X[:, 1:].tolist(), "label": pd.Categorical(Y)})
    nodes = save(nodes.set_axis(pd.Index(map(name, range(N)), name="id"))[::-1], "nodes")
    graph = data.load(edges, features=nodes, scale_features="no")
    assert graph.digest == GRAPH.digest and graph.node_names()[7] == name(7)


def test_of_several_sheets_those_named_edges_and_nodes_are_read(tmp_path):
    def load(**sheets):
        with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
            for name, rows in sheets.items():
                pd.DataFrame(rows).to_excel(book, sheet_name=name, header=False, index=False)
        return data.load(path, labels=path)

    assert np.array_equal(load(Cover=[[7, 8]], Nodes=Y, Edges=EDGES).labels, Y)
    with pytest.raises(InputError, match="has 2 sheets with data; name the one to read 'edges'"):
        load(Cover=[[7, 8]], Nodes=Y)
