"""`detect` and the table behind it."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

from jgraphatk import data, defenses, models
from jgraphatk import graph as jg
from jgraphatk.defenses.detectors import influence
from jgraphatk.models.weights import save_weights
from jgraphatk.training import fit_nodes

KEY = jax.random.key(0)


@pytest.fixture(scope="module")
def scene():
    """A graph, its model, and the graph with five nodes of one class's words that turn their neighbours."""
    graph = data.synthetic(nodes=600, mean_degree=10.0, features=96, classes=3, words_per_node=12)
    graph = graph.replace(node_ids=np.array([f"user{row}" for row in range(600)]))
    model = fit_nodes(KEY, models.gcn(3), graph, jg.split_nodes(KEY, graph))
    logits = model.logits(graph)
    gaps = np.where((graph.degrees <= 3) & (logits[:, 1] > logits[:, 0]), logits[:, 1] - logits[:, 0], np.inf)
    edges = np.stack([np.argsort(gaps)[:20], 600 + np.arange(20) % 5], 1)
    evidence = graph.features[graph.labels == 0].mean(0) - graph.features[graph.labels != 0].mean(0)
    rows = np.tile(np.isin(np.arange(96), np.argsort(-evidence)[:12]), (5, 1))
    return graph, model, jg.inject(graph, jg.Injection(np.float32(rows), edges))


@pytest.fixture
def detect(scene, run):
    data.save_graph("before.npz", scene[0])
    data.save_graph("now.npz", scene[2])

    def table(*flags):
        assert run("detect --dataset=now.npz", *flags)[0] == 0
        return pd.read_csv("out/suspects.csv")

    return table


def test_influence_is_near_that_of_leaving_each_node_out_alone(scene):
    _, model, graph = scene
    arrays, whole, nodes = jg.to_arrays(graph), softmax(model.logits(graph), 1), np.r_[:40, 600:605]
    rows, columns, _ = arrays.adjacency.entries()

    def exact(node):
        without = softmax(model.logits(defenses.reweighted(arrays, (rows != node) & (columns != node))), 1)
        drops = np.take_along_axis(without - whole, without.argmax(1)[:, None], 1).clip(0)
        return (graph.adjacency[[node]] @ drops).item() / (graph.degrees[node] + 2)

    errors = abs(np.asarray(influence(graph, model))[nodes] - list(map(exact, nodes)))
    assert np.median(errors) < 1e-3 and errors.max() < 0.1 < exact(600)


def test_labels_find_fake_nodes_that_look_real(detect):
    blind, helped = detect("--model=none"), detect()
    assert "influence" in helped and "influence" not in blind
    assert blind.flagged.sum() == helped.flagged.sum() == 6
    found = [table.node[table.flagged].str.startswith("fake").sum() for table in (blind, helped)]
    assert found[0] <= 1 and found[1] >= 3
    assert set(data.load("out/cleaned.npz").node_names()) == set(helped.node[~helped.flagged])


def test_a_trusted_graph_sets_the_threshold_and_clears_its_own_nodes(detect, scene):
    table = detect("--trusted=before.npz", "--false_alarm_rate=0.05").set_index("node")
    assert table.new[:5].all() and table.new.sum() == 5 and not table.flagged[5:].any()
    assert (table.flagged[:5] == (table.score[:5] > table.trusted_score.quantile(0.95))).all()
    assert table.flagged.sum() >= 3
    gained = scene[2].degrees - np.pad(scene[0].degrees, (0, 5))
    assert table.new_edges.tolist() == gained[table.row].tolist()


def test_tables_are_compared_by_id_and_cleaned_in_their_own_units(run):
    rng, ring = np.random.default_rng(0), [(f"u{row}", f"u{(row + 1) % 60}") for row in range(60)]
    nodes = pd.DataFrame(rng.normal(50, 9, (61, 2)).round(), columns=["age", "posts"])
    nodes.set_axis([*(first for first, _ in ring), "a_new"]).to_csv("nodes.csv", index_label="id")
    for name, edges in ("before", ring), ("now", [*ring, *(("a_new", f"u{row}") for row in range(60))]):
        pd.DataFrame(edges, columns=["source", "target"]).to_csv(f"{name}.csv", index=False)
    for flags in ["--features=nodes.csv"], []:
        assert "Flagged 1 of the 1 new" in run("detect --dataset=now.csv --trusted=before.csv", *flags)[1]
        cleaned = data.load("out/cleaned.npz", scale_features="no")
        assert (cleaned.num_nodes, len(cleaned.edges), cleaned.has_features) == (60, 60, bool(flags))
        assert not flags or sorted(cleaned.features.toarray()[:, 0]) == sorted(nodes.age[:60])


def test_a_trained_model_needs_no_labels(detect, scene, run):
    _, model, graph = scene
    data.save_graph("now.npz", graph.replace(labels=np.full(605, -1)))
    save_weights("gcn.npz", model.variables)
    assert "give --classes" in run("detect --dataset=now.npz --weights=gcn.npz")[2]
    table = detect("--weights=gcn.npz", "--classes=3")
    np.testing.assert_allclose(table.score, defenses.suspicion(graph, model)[table.row], atol=1e-4)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--dataset=out/cleaned.npz", "is an input"),
        ("--trusted=out/cleaned.npz", "is an input"),
        ("--trusted=strangers.npz", "shares no node id"),
    ],
)
def test_what_cannot_be_compared_or_would_be_overwritten_is_refused(detect, scene, run, flag, message):
    detect("--model=none")
    data.save_graph("strangers.npz", scene[0].replace(node_ids=None))
    status, _, errors = run("detect --dataset=now.npz --model=none", flag)
    assert status == 1 and message in errors
