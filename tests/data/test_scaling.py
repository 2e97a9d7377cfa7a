import hypothesis
import hypothesis.strategies as st
import jax
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from jgraphatk import data, models, training
from jgraphatk import graph as jg
from jgraphatk.errors import InputError
from jgraphatk.settings import Schedule

N = 200
RING = np.stack([np.arange(N), (np.arange(N) + 1) % N], 1)
NOISE = np.random.default_rng(0).normal(size=(N, 3))
SECONDS = 1_700_000_000 + np.arange(N) % 50  # Float32 holds them all as one number.


def standard(values):
    return (values - values.mean(0)) / values.std(0)


@pytest.fixture
def edges(write):
    return write("edges.csv", pd.DataFrame(RING, columns=["source", "target"]).to_csv(index=False))


@pytest.fixture
def load(write, edges):
    """Loads the ring with a table of the given columns."""

    def load(columns, **settings):
        nodes = write("nodes.csv", pd.DataFrame(columns).to_csv(index_label="id"))
        return data.load(edges, features=nodes, **settings)

    return load


def test_a_unix_time_among_the_features_does_not_cost_the_accuracy(load):
    classes = np.arange(N) * 3 // N
    created = np.random.default_rng(0).integers(1_700_000_000, 1_710_000_000, N)
    graph = load(
        dict(zip("abc", (2 * np.eye(3)[classes] + NOISE).T, strict=True))
        | {"created": created, "label": classes}
    )
    split = jg.split_nodes(jax.random.key(0), graph)
    model = training.fit_nodes(jax.random.key(1), models.gcn(3), graph, split, Schedule(100, 0, 0.01))
    assert (np.argmax(model.logits(graph), 1) == classes)[split.test].mean() > 0.9


def test_each_kind_of_column_in_one_table(load):
    rows = np.arange(N)
    flag, count, closed = rows % 2, (rows % 10 == 0) * (1 + rows % 3), (rows % 4 == 0) * 1.7e9
    columns = {"flag": flag, "count": count, "created": SECONDS, "year": 2024, "closed": closed, "unused": 0}
    graph = load(columns)
    expected = np.stack([flag, count, standard(SECONDS), np.ones(N), closed > 0, np.zeros(N)], 1)
    np.testing.assert_allclose(graph.features.toarray(), expected, atol=1e-6)
    assert "1 feature columns scaled to mean 0 and deviation 1: 'created'" in graph.notes
    raw = load(columns, scale_features="no")
    assert np.array_equal(raw.features.toarray(), pd.DataFrame(columns).to_numpy(np.float32))
    assert not any("scaled" in note for note in raw.notes)


@hypothesis.given(st.integers(-12, 12), st.integers(-1000, 1000), st.booleans())
@hypothesis.settings(max_examples=25)
def test_a_columns_unit_and_origin_change_nothing(exponent, origin, heavy):
    values = np.exp(4 * NOISE) if heavy else NOISE
    first, second = (
        jg.make_graph(RING, given, scale_features="yes").features.toarray()
        for given in (values, (values + origin) * [10.0**exponent, 1, 1])
    )
    np.testing.assert_allclose(first, second, atol=1e-4)


def test_a_heavy_tail_keeps_its_order_and_does_not_squash_the_rest(load):
    followers = np.append(np.arange(1, N), 10**8)
    scaled = load({"followers": followers}).features.toarray()[:, 0]
    assert (np.diff(scaled) > 0).all() and scaled[:-1].std() > 0.5


def test_nodes_that_the_table_lacks_take_no_part_in_the_fit(load):
    scaled = load({"created": SECONDS[:150]}).features.toarray()[:, 0]
    np.testing.assert_allclose(scaled, np.pad(standard(SECONDS[:150]), (0, 50)), atol=1e-6)


def test_prepared_matrices_stay_as_they_are(edges, tmp_path):
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.append(8, np.full(60, 0.3)), (N, 61)).astype(float)  # The first word is common.
    counts[0, 1] = 900
    for matrix in counts, counts / counts.sum(1, keepdims=True), NOISE * [3, 0.3, 0.03]:
        sp.save_npz(tmp_path / "x.npz", sp.csr_array(matrix))
        for graph in data.load(edges, features=tmp_path / "x.npz"), jg.make_graph(RING, matrix):
            assert np.array_equal(graph.features.toarray(), matrix.astype(np.float32))
    mixed = jg.make_graph(RING, np.column_stack([counts, SECONDS])).features.toarray()
    np.testing.assert_allclose(mixed, np.column_stack([counts, standard(SECONDS)]), atol=1e-6)


def test_every_way_in_scales_a_matrix_that_is_out_of_scale(edges, tmp_path, write):
    matrix = np.column_stack([NOISE[:, 0], SECONDS])
    np.save(tmp_path / "x.npy", matrix)
    sp.save_npz(tmp_path / "x.npz", sp.csr_array(matrix))
    write("x.json", str(matrix.tolist()))
    source = nx.cycle_graph(N)
    nx.set_node_attributes(source, {node: {"a": float(a), "b": int(b)} for node, (a, b) in enumerate(matrix)})
    nx.write_graphml(source, tmp_path / "g.graphml")
    graphs = [
        *(data.load(edges, features=tmp_path / name) for name in ("x.npy", "x.npz", "x.json")),
        data.load(tmp_path / "g.graphml"),
        jg.make_graph(RING, matrix),
        jg.from_scipy(nx.to_scipy_sparse_array(source), matrix),
        jg.from_networkx(source, ["a", "b"]),
        jg.from_pyg({"edge_index": RING.T, "x": matrix}),
        jg.from_jraph(jg.to_jraph(jg.make_graph(RING))._replace(nodes=matrix)),
    ]
    for graph in graphs:
        np.testing.assert_allclose(graph.features.toarray(), standard(matrix), atol=1e-6)


def test_saved_and_named_graphs_are_never_scaled(tmp_path, write):
    raw = jg.make_graph(RING, 1000 * NOISE, scale_features="no")
    data.save_graph(tmp_path / "g.npz", raw)
    assert data.load(tmp_path / "g.npz").digest == raw.digest
    name = "synthetic:60:dense=1"
    relabelled = data.load(name, labels=write("labels.csv", "0,a\n1,b\n"))
    assert (relabelled.features != data.load(name).features).nnz == 0


def test_features_that_are_all_zero_are_refused_where_they_come_in(load):
    with pytest.raises(InputError, match="nodes.csv: the features of all nodes are zero"):
        load({"a": np.zeros(N)})
    with pytest.raises(InputError, match="of all nodes are zero"):
        jg.make_graph(RING, np.zeros((N, 4)))
    with pytest.raises(InputError, match="no node of the largest component has a feature"):
        jg.largest_component(jg.make_graph([(0, 1)], [[0], [0], [1]]))
