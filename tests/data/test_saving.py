import numpy as np
import pytest
import scipy.sparse as sp

from jgraphatk import data
from jgraphatk.graph import Injection, inject, make_graph, subgraph


@pytest.fixture
def saved(tmp_path):
    """A path of three named nodes, an isolated one, and a fake node on the first."""
    graph = make_graph([[0, 1], [2, 1]], [[1, 0], [0, 1], [1, 1], [0, 0]], [0, 1, -1, 1])
    graph = graph.replace(node_ids=np.array(["a", "007", "é", "d"]), class_names=("cat", "dog"))
    graph = inject(graph, Injection(np.array([[0.0, 1.0]]), np.array([[4, 0]])))
    data.save_graph(tmp_path / "graph.npz", graph, {"idx_target": np.array([1, 3])})
    return tmp_path / "graph.npz"


EDGES = [[0, 1], [0, 4], [1, 0], [1, 2], [2, 1], [4, 0]]
FEATURES = [[1, 0], [0, 1], [1, 1], [0, 0], [0, 1]]
LABELS = [0, 1, -1, 1, -1]


def test_the_layout_needs_no_pickle(saved):
    file = dict(np.load(saved, allow_pickle=False))
    adjacency, features = (
        sp.csr_array(
            (file[f"{key}_data"], file[f"{key}_indices"], file[f"{key}_indptr"]), file[f"{key}_shape"]
        )
        for key in ("adj", "attr")
    )
    assert np.argwhere(adjacency.toarray() == 1).tolist() == EDGES
    assert features.toarray().tolist() == FEATURES
    assert (file["labels"].tolist(), file["num_original_nodes"]) == (LABELS, 4)
    assert file["idx_target"].tolist() == [1, 3]


def test_we_read_it_back_with_its_names(saved):
    graph = data.load(saved)
    assert graph.edges.tolist() == [[0, 1], [0, 4], [1, 2]]
    assert graph.node_names().tolist() == ["a", "007", "é", "d", "fake_0"]
    assert (graph.labels.tolist(), graph.class_names) == (LABELS, ("cat", "dog"))


def test_pytorch_geometric_reads_it(saved):
    graph = pytest.importorskip("torch_geometric.io").read_npz(saved)
    assert (graph.edge_index.T.tolist(), graph.x.tolist(), graph.y.tolist()) == (EDGES, FEATURES, LABELS)


def test_codes_are_never_taken_for_features(saved, tmp_path):
    bare = make_graph([[0, 1], [1, 2], [2, 3]])
    attacked = inject(subgraph(bare, np.arange(4) > 0), Injection(np.ones((1, 2048)), np.array([[3, 0]])))
    data.save_graph(tmp_path / "bare.npz", attacked)
    assert not any(graph.has_features for graph in (bare, attacked, data.load(tmp_path / "bare.npz")))
    assert data.load(saved).has_features
    assert data.synthetic(60, features=2048, words_per_node=8).has_features


def test_a_graph_knows_which_data_set_it_is(saved):
    assert data.load(saved, largest_component=True).name == str(saved)
    assert data.load("synthetic:60").name == data.synthetic(60).name == "synthetic:60"
    assert data.synthetic(60, classes=3, seed=2).name == "synthetic:60:classes=3:seed=2"
    assert data.synthetic().name == "synthetic"
    assert make_graph([[0, 1]]).name is None
