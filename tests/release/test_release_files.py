"""A result folder, saved graphs and weights that version 0.1.0 wrote still open whole."""

import csv
import json
import shutil
import statistics
from pathlib import Path

import numpy as np
import pytest

from jgraphatk import data
from jgraphatk.cli.tables import format_results
from jgraphatk.models.weights import load_weights
from jgraphatk.report import write_report
from jgraphatk.settings import InjectConfig
from jgraphatk.sweeps import read_observations, read_results, sweep
from jgraphatk.training import Classifier, LinkPredictor
from tests.release import write_fixtures

FILES = Path(__file__).parent / "0.1.0"
ROWS = [json.loads(path.read_bytes()) for path in sorted(FILES.glob("results/*/*.json"))]
EXPECTED = dict(np.load(FILES / "expected.npz"))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    shutil.copytree(FILES, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path / "results"


def cells(path):
    with path.open(encoding="utf-8", newline="") as file:
        return {(row["trial_id"], *cell) for row in csv.DictReader(file) for cell in row.items() if cell[1]}


def spread(metric, **settings):
    seeds = [100 * row[metric] for row in ROWS if settings.items() <= row.items() and not row["error"]]
    return f"{statistics.mean(seeds):.1f} ± {statistics.stdev(seeds):.1f}"


def test_every_row_column_and_observation_is_read(folder):
    results = read_results(folder).set_index("trial_id", drop=False)
    assert len(results) == len(ROWS) == 7
    for row in ROWS:
        np.testing.assert_equal(results.loc[row["trial_id"], list(row)].to_dict(), row)
    for path in folder.glob("trials/*.npz"):
        np.testing.assert_equal(read_observations(folder, path.stem), dict(np.load(path)))


def test_the_report_and_the_printed_tables_show_them(folder):
    page = write_report(folder).read_text(encoding="utf-8")
    printed = "".join(format_results(rows) for _, rows in read_results(folder).groupby("task"))
    for figure in spread("auc_clean", task="backdoor"), spread("accuracy_attacked", defense="jaccard"):
        assert figure in page and figure in printed
    assert "6 finished trials" in page and "rounds to zero" in page
    assert "the worst case without it" in page and "No attack was adapted to it" in page
    assert "missing or damaged" not in page
    names = "backdoor-success backdoor-effects backdoor-quality inject-accuracy inject-defenses"
    names += " backdoor-visibility inject-visibility backdoor-detectors inject-detectors tables"
    names += " inject-worst-case inject-pipeline-pairs"
    assert {path.stem for path in folder.glob("report/*.tex")} == set(names.split())
    assert {"backdoor-scores", "inject-tsne"} <= {path.stem for path in folder.glob("report/*.pdf")}


def test_a_sweep_adds_to_the_folder_and_loses_nothing(folder):
    config = InjectConfig(attack="none", **write_fixtures.TINY)
    assert list(sweep([config], out=folder, seeds=1)["error"]) == [""]
    assert len(read_results(folder)) == len(ROWS) + 1
    assert cells(FILES / "results" / "results.csv") < cells(folder / "results.csv")
    for path in FILES.glob("results/*/*"):
        assert (folder / path.parent.name / path.name).read_bytes() == path.read_bytes()
    results = read_results(folder)
    assert spread("accuracy_attacked", defense="jaccard") in format_results(
        results[results["task"] == "inject"]
    )


def test_a_saved_graph_has_its_arrays_and_names():
    graph = data.load(FILES / "graph.npz")
    found = {"edges": graph.edges, "features": graph.features.toarray(), "labels": graph.labels}
    np.testing.assert_equal(found, {name: EXPECTED[name] for name in found})
    assert (graph.node_names()[39], tuple(graph.class_names)) == ("né 39", write_fixtures.CLASSES)


def test_an_attacked_graph_has_its_fake_nodes():
    (path,) = FILES.glob("results/graphs/*.npz")
    (row,) = (row for row in ROWS if path.stem.endswith(row["trial_id"]))
    graph = data.load(path)
    is_real = (graph.edges < 40).all(1)
    assert graph.num_nodes == 42
    assert ((~is_real).sum(), graph.features[40:].nnz) == (row["injected_edges"], row["injected_features"])
    np.testing.assert_array_equal(graph.edges[is_real], EXPECTED["edges"])
    np.testing.assert_array_equal(graph.features[:40].toarray(), EXPECTED["features"])
    np.testing.assert_array_equal(graph.labels, [*EXPECTED["labels"], -1, -1])


@pytest.mark.parametrize("name", sorted(path.stem for path in FILES.glob("weights/*")))
def test_weights_give_the_outputs_that_they_gave(name):
    graph, weights = data.load(FILES / "graph.npz"), load_weights(FILES / "weights" / f"{name}.msgpack")
    if model := write_fixtures.link_predictors().get(name):
        outputs = LinkPredictor(model, weights).score(graph, write_fixtures.PAIRS)
    else:
        outputs = Classifier(write_fixtures.classifiers()[name], weights).logits(graph)
    assert np.ptp(EXPECTED[name]) > 1e-3
    np.testing.assert_allclose(outputs, EXPECTED[name], rtol=1e-4, atol=1e-5)
