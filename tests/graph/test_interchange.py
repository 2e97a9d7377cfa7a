import subprocess
import sys

import jraph
import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp

from jgraphatk import graph as jg
from jgraphatk.errors import InputError


def test_round_trips_keep_the_graph(small_graph):
    padded = jraph.pad_with_graphs(jg.to_jraph(small_graph), n_node=256, n_edge=2048, n_graph=4)
    returned = [
        jg.from_scipy(*jg.to_scipy(small_graph)),
        jg.from_jraph(jg.to_jraph(small_graph), small_graph.labels),
        jg.from_jraph(padded, np.pad(small_graph.labels, (0, 56))),
        jg.from_networkx(jg.to_networkx(small_graph)),
        jg.from_pyg(jg.to_pyg_arrays(small_graph)),
    ]
    assert [graph.digest for graph in returned] == [small_graph.digest] * 5


def test_a_batch_is_not_taken_for_padding(small_graph):
    assert jg.from_jraph(jraph.batch_np([jg.to_jraph(small_graph)] * 2)).num_nodes == 400


def test_networkx_names_go_in_and_come_out():
    club = nx.karate_club_graph()
    graph = jg.from_networkx(nx.relabel_nodes(club, "member {}".format), labels="club")
    assert graph.class_names == ("Mr. Hi", "Officer") and "edge weights ignored" in graph.notes
    back = jg.to_networkx(graph, features=False)
    assert nx.utils.edges_equal(back.edges, [(f"member {u}", f"member {v}") for u, v in club.edges])
    assert [name for _, name in back.nodes(data="y")] == [name for _, name in club.nodes(data="club")]


def test_networkx_attributes_are_joined_and_checked():
    source = nx.MultiDiGraph([((0, 0), "b"), ("b", (0, 0))])
    nx.set_node_attributes(
        source, {(0, 0): {"age": 3, "v": [1, -2], "kind": "a"}, "b": {"age": 4, "v": [0, 5]}}
    )
    graph = jg.from_networkx(source, ["age", "v"], "kind")
    assert (graph.features.toarray().tolist(), graph.labels.tolist()) == ([[3, 1, -2], [4, 0, 5]], [0, -1])
    for features, labels, message in [
        ("size", None, "no node has"),
        ("kind", None, "'b' has no"),
        ("age", "age", "holds"),
    ]:
        with pytest.raises(InputError, match=message):
            jg.from_networkx(source, features, labels)


def test_pyg_data_with_its_masks(small_graph):
    pytest.importorskip("torch_geometric")
    graph = jg.with_node_split(small_graph, np.arange(20), np.arange(20, 40), np.arange(100, 200))
    converted = jg.to_pyg(graph)
    assert converted.validate() and converted.is_undirected() and int(converted.test_mask.sum()) == 100
    assert jg.from_pyg(converted).digest == graph.digest
    converted.x = converted.x.to_sparse().requires_grad_()
    assert jg.from_pyg(converted).digest == graph.digest


@pytest.mark.parametrize("precision", ["float16", "bfloat16"])
@pytest.mark.filterwarnings("ignore:.*[Ss]parse")
def test_pyg_data_as_its_transforms_and_ogb_hand_it_out(small_graph, precision):
    transforms, torch = pytest.importorskip("torch_geometric.transforms"), pytest.importorskip("torch")
    graph = small_graph.replace(labels=np.where(np.arange(200) < 190, small_graph.labels, -1))
    graph = jg.with_node_split(graph, np.arange(20), np.arange(20, 40), np.arange(100, 200))
    given = transforms.ToSparseTensor()(jg.to_pyg(graph))
    given.x, given.train_mask = given.x.to(getattr(torch, precision)), given.train_mask.to(torch.uint8)
    given.y = torch.where(given.y < 0, torch.nan, given.y)[:, None]
    assert "edge_index" not in given and jg.from_pyg(given).digest == graph.digest


def test_ogbs_pair_and_its_split(small_graph):
    arrays = jg.to_pyg_arrays(small_graph)
    pair = (
        {"edge_index": arrays["edge_index"], "node_feat": arrays["x"], "edge_feat": None},
        arrays["y"][:, None],
    )
    graph = jg.from_pyg(pair, split={"train": [0, 1], "valid": [2], "test": [3]})
    assert graph.digest == jg.with_node_split(small_graph, [0, 1], [2], [3]).digest
    several = jg.with_node_split(small_graph, [[0], [1]], None, [3])
    assert jg.from_pyg(jg.to_pyg_arrays(several), split=None).digest == several.digest
    with pytest.raises(InputError, match=r"float64 of shape \(200,\)"):
        jg.from_pyg(arrays | {"y": arrays["y"] / 2})


def test_a_users_by_items_matrix_joins_its_rows_to_its_columns():
    graph = jg.from_scipy(sp.csr_array([[0, 5, 0], [1, 0, 0]]))
    assert graph.node_names()[graph.edges].tolist() == [["row:0", "column:1"], ["row:1", "column:0"]]
    assert graph.sides.tolist() == [False, False, True, True, True] and "edge weights ignored" in graph.notes
    assert jg.from_scipy(sp.eye_array(2), bipartite=True).edges.tolist() == [[0, 2], [1, 3]]


def test_pyg_fields_convert_without_pytorch():
    code = (
        "import sys; sys.modules['torch'] = None; from jgraphatk import graph as jg;"
        "graph = jg.from_pyg({'edge_index': [[0, 1], [1, 2]], 'y': [[0], [1], [0], [1]], 'num_nodes': 4});"
        "print(jg.to_pyg_arrays(graph)['edge_index'].tolist(), graph.num_nodes)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.strip() == "[[0, 1, 1, 2], [1, 0, 2, 1]] 4"


def test_default_features_tell_nodes_apart_and_know_nothing_of_the_edges():
    ring, path = (
        jg.from_scipy(nx.to_scipy_sparse_array(make(501))) for make in (nx.cycle_graph, nx.path_graph)
    )
    assert (ring.features != path.features).nnz == 0 and ring.has_binary_features
    assert len(np.unique(ring.features.toarray(), axis=0)) == 501


@pytest.mark.parametrize(
    ("source", "bipartite"),
    [
        (nx.complete_bipartite_graph(7, 9), True),
        (nx.disjoint_union(nx.grid_2d_graph(6, 6), nx.path_graph(3)), True),
        (nx.balanced_tree(2, 6), False),
        (nx.disjoint_union(nx.complete_bipartite_graph(20, 20), nx.cycle_graph(5)), False),
    ],
)
def test_sides_are_inferred_from_many_even_cycles(source, bipartite):
    graph = jg.from_scipy(sp.triu(nx.to_scipy_sparse_array(source)))
    assert (graph.sides is not None) == bipartite
    assert not bipartite or (graph.sides[graph.edges].sum(1) == 1).all()


def test_declared_sides_are_taken_and_checked():
    graph = jg.from_networkx(nx.complete_bipartite_graph(1, 2))
    assert graph.sides.tolist() == [False, True, True]
    with pytest.raises(InputError, match="join the two sides"):
        jg.with_sides(graph, np.array([False, False, True]))
