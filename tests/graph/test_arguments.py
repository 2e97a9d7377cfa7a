"""Arguments are used as they are meant or refused, and what a conversion leaves out is noted."""

import types

import jraph
import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp

from jgraphatk import data
from jgraphatk import graph as jg
from jgraphatk.errors import InputError

EDGES = np.array([(0, 1), (1, 2), (2, 3), (3, 4)])
PATH = jg.make_graph(EDGES, np.eye(5), [0, 1, 0, 1, 0])
ATTACKED = jg.inject(PATH, jg.Injection(np.ones((1, 5)), np.array([[0, 5]]), labels=np.array([1])))
MASKS = {"train_mask": np.eye(5, 2, dtype=bool), "test_mask": np.eye(5, 2, -3, dtype=bool)}
FIELDS = {"edge_index": EDGES.T, "x": np.eye(5), "y": PATH.labels}


@pytest.mark.parametrize(
    "keep", [[1, 2, 4], np.uint8([4, 2, 1]), [0, 1, 1, 0, 1], [False, True, True, False, True]], ids=str
)
def test_nodes_are_chosen_by_row_numbers_or_by_a_mask(keep):
    part = jg.subgraph(PATH, keep)
    assert (part.node_names().tolist(), part.edges.tolist()) == ([1, 2, 4], [[0, 1]])
    assert jg.with_node_split(PATH, keep, None, [0]).node_parts.tolist() == [2, 0, 0, -1, 0]


REFUSALS = {
    "`keep` must be row numbers below 5": lambda: jg.subgraph(PATH, [0, 5]),
    "`keep` must be row numbers": lambda: jg.subgraph(PATH, [True, False]),
    "`keep` chooses no node": lambda: jg.subgraph(PATH, []),
    "`test` holds a fake node": lambda: jg.with_node_split(ATTACKED, [0], None, [5]),
    "within one side": lambda: jg.with_edge_split(jg.with_sides(PATH, PATH.labels == 1), None, [(0, 2)]),
    "7 nodes and features for 5": lambda: jg.make_graph(EDGES, np.eye(5), num_nodes=7),
    "9 nodes and features for 5": lambda: jg.from_pyg(FIELDS | {"num_nodes": 9}),
    "real numbers, not complex": lambda: jg.make_graph(EDGES, 1j + np.eye(5)),
    "rows of numbers": lambda: jg.make_graph([(0, 1)], [[1, 2], [3]]),
    "without gaps": lambda: jg.make_graph([(0, 2_000_000_000)]),
    "nodes, not -3": lambda: jg.node_codes(-3),
    "a distinct name": lambda: jg.make_graph(EDGES, None, PATH.labels, class_names=["a", "a"]),
    "scale_features": lambda: jg.make_graph(EDGES, np.eye(5), scale_features="false"),
    "one of the graph's 2 classes": lambda: PATH.replace(class_names=("a", "b")).class_name(-1),
    "`split` must be below 2": lambda: jg.from_pyg(FIELDS | MASKS, split=-1),
    "`split` must be below 1": lambda: jg.from_pyg(FIELDS, split=1),
    "is a data set": lambda: jg.from_pyg(types.SimpleNamespace(**FIELDS, len=lambda: 2)),
    "name node attributes": lambda: jg.from_networkx(nx.path_graph(5), np.eye(5)),
    "labels must be 5 integers": lambda: jg.from_jraph(
        jraph.pad_with_graphs(jg.to_jraph(PATH), 8, 9), [0] * 7
    ),
    "must be a Graph or a jraph.GraphsTuple": lambda: data.summarize(nx.path_graph(3)),
    "classes must be a whole number": lambda: data.synthetic(50, classes=0),
    "dense must be a whole number": lambda: data.synthetic(50, dense=True),
    "mean_degree must be above 0": lambda: data.synthetic(50, -2),
    "did you mean features": lambda: data.load(feature="x.csv"),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_a_wrong_argument_is_refused_by_name(message):
    with pytest.raises(InputError, match=message):
        REFUSALS[message]()


def test_direction_is_noted_even_where_no_edge_goes_both_ways():
    one_way = jg.to_jraph(PATH)._replace(senders=EDGES[:, 0], receivers=EDGES[:, 1], n_edge=np.array([4]))
    graphs = [
        jg.from_scipy(sp.triu(PATH.adjacency)),
        jg.from_networkx(nx.DiGraph(EDGES.tolist())),
        jg.from_pyg(FIELDS),
        jg.from_jraph(one_way),
    ]
    assert all("4 one-way edges made undirected" in graph.notes for graph in graphs)
    assert not any("one-way" in note for note in jg.from_networkx(nx.path_graph(5)).notes)


def test_what_a_conversion_leaves_out_is_noted():
    graph = jg.from_pyg(
        FIELDS | {"train_mask": MASKS["train_mask"], "pos": np.eye(5), "edge_weight": [2] * 4}
    )
    assert {"fields ignored: 'pos', 'train_mask'", "edge weights ignored"} <= set(graph.notes)
    second = jg.from_pyg(FIELDS | MASKS, split=1)
    assert (
        second.node_parts.tolist() == [-1, 0, -1, -1, 2] and "split 1 of the masks' 2 taken" in second.notes
    )
    source = nx.Graph([(0, 1, {"sign": -1})])
    nx.set_node_attributes(source, 3, "age")
    assert {"edge attributes ignored: 'sign'", "node attributes ignored: 'age'"} <= set(
        jg.from_networkx(source).notes
    )
    batch = jraph.batch_np([jg.to_jraph(PATH)._replace(edges=np.full(8, 2.0))] * 2)
    assert {"2 padding nodes removed", "a batch of 2 graphs read as one", "edge weights ignored"} <= set(
        jg.from_jraph(jraph.pad_with_graphs(batch, 12, 20, 3)).notes
    )


def test_a_graphs_tuple_stands_for_its_graph_with_its_features_as_they_are(tmp_path):
    graph = jg.make_graph(EDGES[:3], 500 * np.eye(5), scale_features="no")
    given = jg.to_jraph(graph)
    data.save_graph(tmp_path / "g.npz", given)
    assert data.load(tmp_path / "g.npz").digest == data.summarize(given)["data_hash"] == graph.digest
    assert jg.largest_component(given).digest == jg.subgraph(given, range(4)).digest
    assert jg.with_edge_split(given, None, [(0, 1)]).held_out_edges[1].tolist() == [[0, 1]]
    assert jg.with_sides(given, PATH.labels == 1).sides.tolist() == [False, True, False, True, False]
    assert jg.to_scipy(given)[1].max() == jg.to_pyg_arrays(given)["x"].max() == 500
    assert list(jg.to_networkx(given).edges) == [(0, 1), (1, 2), (2, 3)]


def test_a_split_of_an_attacked_graph_has_masks_of_its_size():
    arrays = jg.to_pyg_arrays(jg.with_node_split(ATTACKED, [0], [1], [2]))
    assert arrays["test_mask"].tolist() == [False, False, True, False, False, False]


def test_a_saved_graph_keeps_its_splits_and_loses_no_array(tmp_path):
    graph = jg.with_edge_split(jg.with_node_split(PATH, [0, 1], None, [3]), [(0, 1)], [(3, 4)])
    data.save_graph(tmp_path / "g.npz", graph)
    back = data.load(tmp_path / "g.npz")
    assert back.digest == graph.digest and not any("not read" in note for note in back.notes)
    assert data.load(tmp_path / "g.npz", node_split="random", edge_split="random").digest == PATH.digest
    for arrays in {"labels": np.zeros(5)}, {"extra": np.array([{}])}:
        with pytest.raises(InputError, match="rename, convert or remove it"):
            data.save_graph(tmp_path / "g.npz", graph, arrays)
