import json

import numpy as np
import pytest
import scipy.sparse as sp

from jgraphatk import data
from jgraphatk.errors import InputError
from jgraphatk.settings import DataConfig

FEATURES = [[0.5, 1, 0], [-2, 0, 0], [0, 0, 1], [3.25, 1, 1]]  # Of the nodes 1 to 4.
TABLE = "id,a,b,c,label\n4,3.25,1,1,thé\n1,0.5,1,0,café\n3,0,0,1,thé\n2,-2,0,0,café\n"
ROWS = TABLE.partition("\n")[2]


@pytest.fixture
def edges(write):
    return write("edges.csv", "1,2\n2,3\n3,4\n")


FORMS = {
    "plain": TABLE,
    "no header": ROWS,
    "capitals": "ID,A,B,C,Label\n" + ROWS,
    "accents": "nœud,â,é,ç,label\n" + ROWS,
    "semicolons and decimal commas": TABLE.replace(",", ";").replace(".", ","),
    "windows": "\ufeff" + TABLE.replace("\n", "\r\n"),
    "blank rows": TABLE.replace("\n", "\n,,,,\n\n"),
    "quotes": '"' + TABLE.strip().replace(",", '","').replace("\n", '"\n"') + '"',
    "title": "Nodes,,,,\n" + TABLE,
    "commented header": "# " + TABLE,
    "spaces": TABLE.replace(",", " "),
    "row names of R": "a,b,c,label\n" + ROWS,
    "words for 0 and 1": "id,a,b,c,y\n4,3.25,TRUE,yes,thé\n1,0.5,TRUE,no,café\n"
    "3,0,FALSE,yes,thé\n2,-2,FALSE,no,café",
    "vectors": "id\tx\tclass\n4\t3.25,1,1\tthé\n1\t0.5,1,0\tcafé\n3\t[0, 0, 1]\tthé\n2\t-2,0,0\tcafé\n",
    "more columns": ",label,a,b,node,c,old_id,name\n0,thé,3.25,1,4,1,9,Di\n1,café,.5,1,1,0,8,Al\n"
    "2,thé,0,0,3,1,7,Cy\n3,café,-2,0,2,0,6,Bo\n",
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("roles", [["features"], ["features", "labels"]], ids=" and ".join)
def test_every_way_of_saving_a_table_gives_the_same_nodes(write, edges, form, roles):
    graph = data.load(edges, **dict.fromkeys(roles, write("nodes.csv", FORMS[form])), scale_features="no")
    assert graph.features.toarray().tolist() == FEATURES
    assert (graph.labels.tolist(), graph.class_names) == ([0, 0, 1, 1], ("café", "thé"))


@pytest.mark.parametrize("header", ["key,a,grade\n", ""])
def test_labels_from_another_file_stay_out_of_the_features(write, edges, header):
    features = write("features.csv", header + "1,5,1\n2,6,2\n3,7,1\n4,8,2\n")
    labels = write("labels.csv", "key,grade\n1,1\n2,2\n3,1\n4,2\n")
    graph = data.load(edges, features=features, labels=labels, scale_features="no")
    assert graph.features.toarray().tolist() == [[5], [6], [7], [8]]
    assert (graph.labels.tolist(), graph.class_names) == ([0, 1, 0, 1], ("1", "2"))


def test_a_wrong_key_fails_and_names_the_right_one(write, edges):
    path = write("labels.csv", "id,kind,new_id\n91,a,2\n92,b,1\n93,b,4\n94,b,3\n")
    with pytest.raises(InputError, match="which column holds the labels.*`label_column`"):
        data.load(edges, labels=path)
    with pytest.raises(InputError, match="only 0 of its 4 ids.*'new_id' does join.*`id_column`"):
        data.load(edges, labels=path, label_column="kind")
    assert data.load(edges, labels=path, label_column="Kind", id_column="new_id").labels.tolist() == [
        1,
        0,
        1,
        1,
    ]


def test_ids_that_are_off_by_one_or_in_another_case_do_not_join(write):
    edges = write("edges.csv", "".join(f"{node},{node + 1}\n" for node in range(1, 50)))
    with pytest.raises(InputError, match="start at 0 and the graph's at 1"):
        data.load(edges, labels=write("labels.csv", "".join(f"{node},a\n" for node in range(50))))
    edges = write("edges.csv", "".join(f"n{node},n{node + 1}\n" for node in range(50)))
    with pytest.raises(InputError, match="'N0' where the graph has 'n0'"):
        data.load(
            edges, labels=write("labels.csv", "N0,a\n" + "".join(f"n{node},a\n" for node in range(1, 51)))
        )


def test_a_table_may_add_isolated_nodes_or_leave_some_out(write, edges):
    graph = data.load(edges, features=write("nodes.csv", TABLE + "0,9,9,9,\n"))
    assert graph.degrees.tolist() == [0, 1, 2, 2, 1] and graph.labels.tolist() == [-1, 0, 0, 1, 1]
    graph = data.load(edges, features=write("nodes.csv", "id,a\n2,7\n4,8\n"), scale_features="no")
    assert graph.features.toarray().tolist() == [[0], [7], [0], [8]]
    assert "2 nodes without features" in graph.notes


@pytest.mark.parametrize(
    ("cells", "labels", "names"),
    [
        ("10 9 10.0 NA", [1, 0, 1, -1], ("9", "10")),
        ("-1 1 1 -1", [0, 1, 1, 0], ("-1", "1")),
        ("-1 1 0 ?", [-1, 1, 0, -1], ("0", "1")),
        ("None Mild None Mild", [1, 0, 1, 0], ("Mild", "None")),
    ],
)
def test_classes_keep_their_names(write, edges, cells, labels, names):
    rows = "".join(f"{node},{cell}\n" for node, cell in enumerate(cells.split(), 1))
    graph = data.load(edges, labels=write("labels.csv", rows))
    assert (graph.labels.tolist(), graph.class_names) == (labels, names)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.5", "NaN", "line 3, column 'a'"),
        ("0.5", "", "line 3, column 'a': the feature is empty"),
        ("0.5", "1e60", "line 3, column 'a'.*finite"),
        ("0.5", "half", "line 3, column 'a': 'half' is not a number"),
        ("0.5", '"1,500"', "line 3, column 'a'.*between thousands"),
        ("0.5,1", '0.5,"0,5"', "line 2, column 'a'.*decimal commas"),
        ("0.5,", "", "line 3 has 4 cells"),
        ("\n3,", "\n1,", "line 4, column 'id': the id 1 has a row already"),
        ("0,café\n3", "0,Café\n3", "'Café' and 'café' are spelt almost alike"),
    ],
)
def test_a_bad_cell_is_located(write, edges, old, new, message):
    path = write("nodes.csv", TABLE.replace(old, new, 1))
    with pytest.raises(InputError, match=f"nodes.csv.*{message}"):
        data.load(edges, features=path, labels=path)


def test_json_holds_indices_vectors_or_labels(write, edges):
    indices = write("indices.json", json.dumps({"4": [2, 0, 2], "1": [], "2": [1], "3": [0]}))
    graph = data.load(edges, features=indices, labels=write("labels.json", '{"2": "b", "1": "a", "3": null}'))
    assert graph.features.toarray().tolist() == [[0, 0, 0], [0, 1, 0], [1, 0, 0], [1, 0, 1]]
    assert graph.labels.tolist() == [0, 1, -1, -1]
    for vectors in FEATURES, np.eye(4, dtype=int).tolist():
        path = write("vectors.json", json.dumps(dict(enumerate(vectors, 1))))
        assert data.load(edges, features=path).features.toarray().tolist() == vectors


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"1": [0],\n oops}', "line 2"),
        ('{"1": [0], "1": [2]}', "the id 1 occurs 2 times"),
        ('{"1": [0], "2": [NaN]}', "node 2 must be a list of finite numbers"),
        ('{"1": [0.5], "2": [1, 2]}', "node 2 must be 1 numbers"),
        ('{"1": [9000000000]}', "past the limit"),
        ("[" * 100_000, "not valid JSON"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_json_is_refused(write, edges, text, message):
    with pytest.raises(InputError, match=message):
        data.load(edges, features=write("features.json", text))


@pytest.mark.parametrize("layout", ["npy", "npz", "csr", "csc", "coo"])
@pytest.mark.parametrize("first", [0, 1])
def test_rows_of_an_array_are_the_nodes_from_0_or_1(write, tmp_path, layout, first):
    edges = write("edges.csv", f"{first},{first + 3}\n")
    path = tmp_path / ("x.npy" if layout == "npy" else "x.npz")
    if layout.startswith("np"):
        (np.save if layout == "npy" else np.savez)(path, FEATURES)
    else:
        sp.save_npz(path, sp.coo_array(FEATURES).asformat(layout))
    np.save(tmp_path / "y.npy", np.eye(3)[[2, 0, 1, 0]])
    graph = data.load(edges, features=path, labels=tmp_path / "y.npy")
    assert graph.features.toarray().tolist() == FEATURES
    assert (graph.edges.tolist(), graph.labels.tolist()) == ([[0, 3]], [2, 0, 1, 0])


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.ones((3, 2)), "3 rows and no ids"),
        (np.array([[1.0], [2], [np.nan], [4]]), "x.npy: feature 0 of node 2 is nan"),
        (np.array([{}, {}, {}, {}]), "never unpickled"),
        (np.array(list("abcd")), "must be real numbers"),
    ],
)
def test_a_bad_array_is_refused(edges, tmp_path, array, message):
    np.save(tmp_path / "x.npy", array)
    with pytest.raises(InputError, match=message):
        data.load(edges, features=tmp_path / "x.npy")


def test_splits_come_from_their_own_files_or_from_a_column(write, edges):
    nodes = write("nodes.csv", "id,a,label,split\n1,5,x,Train\n2,6,y,valid\n3,7,x,test\n4,8,y,\n")
    graph = data.load(edges, features=nodes, edge_split=write("held.csv", "2,1,val\n1,4,test\n"))
    assert (graph.num_features, graph.node_parts.tolist()) == (1, [0, 1, 2, -1])
    assert [part.tolist() for part in graph.held_out_edges] == [[[0, 1]], [[0, 3]]]
    assert data.summarize(graph)["edge_split"] == {"train": 2, "val": 1, "test": 1}
    assert data.load(edges, features=nodes, node_split="random").node_parts is None
    other = write("split.csv", "4,train\n1,test\n")
    assert data.load(edges, features=nodes, node_split=other).node_parts.tolist() == [2, -1, -1, 0]

    marked = write("marked.csv", "from,to,split\n1,2,train\n2,3,test\n")
    assert data.load(marked).held_out_edges[1].tolist() == [[1, 2]]
    assert data.load(marked, edge_split="random").held_out_edges is None
    with pytest.raises(InputError, match="edge 1 - 2 is both a training edge and held out"):
        data.load(write("leak.csv", "from,to,split\n1,2,train\n2,1,test\n"))
    with pytest.raises(InputError, match="line 2, column 2: 'tset' is no part"):
        data.load(edges, features=nodes, node_split=write("typo.csv", "4,train\n1,tset\n"))


def test_our_own_graphs_take_users_files_too(write):
    plain = data.load("synthetic:60")
    graph = data.load("synthetic:60", node_split=write("split.csv", "id,split\n3,train\n5,test\n"))
    assert np.flatnonzero(graph.node_parts >= 0).tolist() == [3, 5]
    assert graph.replace(node_parts=None).digest == plain.digest != graph.digest


def test_a_config_lists_the_files_that_decide_its_graph():
    config = DataConfig(dataset="e.csv", features="x.npy", node_split="s.csv", edge_split="random")
    assert [path.name for path in config.source_files()] == ["e.csv", "x.npy", "s.csv"]
    assert DataConfig(dataset="synthetic:99").source_files() == []
    assert all(path.exists() for path in DataConfig(dataset="Cora").source_files())
