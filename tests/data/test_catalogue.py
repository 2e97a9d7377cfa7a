import hashlib
import pickle

import numpy as np
import pytest

from jgraphatk import data
from jgraphatk.data.named import catalogue
from jgraphatk.errors import InputError
from jgraphatk.graph import largest_component

# Nodes, edges, features, classes, whether binary, and the largest component's nodes and edges.
COUNTS = {
    "cora": (2708, 5278, 1433, 7, True, (2485, 5069)),
    "citeseer": (3327, 4552, 3703, 6, True, (2120, 3679)),
    "pubmed": (19717, 44324, 500, 3, False, (19717, 44324)),
    "cora_ml": (2995, 8158, 2879, 7, False, (2810, 7981)),
    "cs": (18333, 81894, 6805, 15, True, (18333, 81894)),
    "physics": (34493, 247962, 8415, 5, True, (34493, 247962)),
}


@pytest.mark.parametrize("name", catalogue.CATALOGUE)
def test_each_graph_has_its_known_counts_and_its_rows_in_order(real_data, name):
    graph = data.load(name, data_dir=real_data)
    largest = largest_component(graph)
    sizes = graph.num_nodes, len(graph.edges), graph.num_features, graph.num_classes
    assert (*sizes, graph.has_binary_features, (largest.num_nodes, len(largest.edges))) == COUNTS[name]

    # Planetoid stores its last 1000 nodes out of order. Misplaced, they would be unlike their neighbours.
    u, v = graph.edges[graph.edges[:, 1] >= graph.num_nodes - 1000].T
    assert (graph.labels[u] == graph.labels[v]).mean() > 0.7
    overlap, by_chance = ((graph.features[u] * graph.features[ends]).sum() for ends in (v, v[::-1]))
    assert overlap > 2 * by_chance


def test_citeseer_keeps_its_isolated_and_empty_nodes_and_says_what_it_dropped(real_data):
    graph = data.load("citeseer", data_dir=real_data)
    featureless = graph.features.sum(1) == 0
    assert ((graph.degrees == 0).sum(), featureless.sum()) == (48, 15)
    np.testing.assert_array_equal(graph.labels == -1, featureless)
    assert any("self-loops dropped" in note for note in graph.notes)


def test_the_largest_component_is_cut_on_request_and_noted(real_data):
    graph = data.load("cora", data_dir=real_data, largest_component=True)
    assert graph.num_nodes == 2485
    assert any("2,485 of 2,708" in note for note in graph.notes)


class Touch:
    """Unpickling it creates a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.fixture
def tampered(tmp_path):
    """Puts a pickle that creates `opened` under each of Cora's file names, and returns its bytes."""
    content = pickle.dumps(Touch(tmp_path / "opened"))
    for suffix in ("graph", "allx", "ally", "tx", "ty", "test.index"):
        (tmp_path / f"ind.cora.{suffix}").write_bytes(content)
    return content


def test_no_pickle_is_opened_before_its_checksum_matches(tmp_path, tampered):
    with pytest.raises(InputError, match=r"ind\.cora\..* checksum"):
        data.load("cora", data_dir=tmp_path)
    assert not (tmp_path / "opened").exists()


def test_even_a_pickle_with_the_right_checksum_can_build_only_arrays(tmp_path, tampered, monkeypatch):
    monkeypatch.setattr(catalogue, "known_checksum", lambda name: hashlib.sha256(tampered).hexdigest())
    with pytest.raises(pickle.UnpicklingError, match="open"):
        data.load("cora", data_dir=tmp_path)
    assert not (tmp_path / "opened").exists()
