import csv
import importlib.util
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from absl import app

from experiments.speed import cases, graphs, pages, results, timing, worker
from experiments.speed.case import Case, baseline, peer, work
from experiments.speed.peers.graph import read_graph
from experiments.speed.runner import Measurement
from jgraphatk.data.saving import save_graph
from jgraphatk.settings.backdoor import AUTOENCODERS, BACKDOORS
from jgraphatk.settings.defenses import LINK_DEFENSES
from jgraphatk.settings.inject import CLASSIFIERS, INJECTION_ATTACKS

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def all_cases():
    return cases.all_cases()


@pytest.fixture(scope="module")
def graph_file(small_graph, tmp_path_factory):
    save_graph(path := tmp_path_factory.mktemp("benchmark") / "graph.npz", small_graph)
    return str(path)


def test_every_method_has_a_case_and_every_case_a_yardstick(all_cases):
    titles = {case.title for case in all_cases}
    tables = {"{}-epoch": AUTOENCODERS | CLASSIFIERS, "{}-attack": INJECTION_ATTACKS, "{}-trial": BACKDOORS}
    for form, table in (tables | {"{}": LINK_DEFENSES}).items():
        assert titles >= {form.format(name) for name in table if name != "none"}
    assert len({case.name for case in all_cases}) == len(all_cases)
    assert all(case.yardsticks for case in all_cases)


def test_every_piece_of_work_names_a_function(all_cases):
    for case in all_cases:
        for piece in (case.ours, *(yardstick.work for yardstick in case.yardsticks)):
            module, name = piece.function.split(":")
            source = Path(importlib.util.find_spec(f"experiments.speed.{module}").origin).read_text()
            assert f"def {name}(" in source


def test_only_matches_whole_parts_of_a_name(all_cases):
    chosen = cases.select(all_cases, ["gae-epoch/cora", "help"])
    assert [case.name for case in chosen] == ["headline/gae-epoch/cora", "commands/help/cora"]
    with pytest.raises(app.UsageError, match="gae-epok"):
        cases.select(all_cases, ["help", "gae-epok"])


def test_clocks_leave_out_compilation_and_fixed_costs(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(timing.time, "perf_counter", lambda: now[0])

    def run(steps=1):
        now[0] += (0 if now[0] else 30) + 2 + 0.25 * steps

    assert timing.per_step(run, effort=1) == (0.25, 32.25)
    now[0] = 0.0
    assert timing.per_call(run, effort=1) == (2.25, 32.25)


def test_ratios_point_the_right_way_and_a_missed_goal_is_marked(tmp_path):
    ours, slower, faster = (work(name, "cora") for name in ("ours", "slower", "faster"))
    measured = {
        ours: Measurement(0.5, 3.0, 1.0),
        slower: Measurement(2.0, None, 4.0),
        faster: Measurement(0.1, None, 1.0),
    }
    yardsticks = [
        peer("a", slower, 3),
        peer("b", slower, 5),
        baseline("c", faster, 8),
        baseline("d", faster, 4),
    ]
    rows = results.rows_of(Case("group", "job", ours, yardsticks), measured.get)
    results.write(tmp_path / "saved.csv", {"group/job/cora": rows})
    assert results.markdown(list(results.read(tmp_path / "saved.csv").values())).splitlines()[2:6] == [
        "| group/job/cora | 500 ms | 3 s | 1.00 GB | a | 2 s | 4.00 GB | 4× faster | ≥ 3 |",
        "|  |  |  |  | b | 2 s | 4.00 GB | 4× faster | ≥ 5 **missed** |",
        "|  |  |  |  | c | 100 ms | 1.00 GB | 5× its time | ≤ 8 |",
        "|  |  |  |  | d | 100 ms | 1.00 GB | 5× its time | ≤ 4 **missed** |",
    ]


@pytest.mark.parametrize("load", [0.9, 1000])
def test_a_case_measured_on_a_busy_machine_is_named(monkeypatch, load):
    monkeypatch.setattr(results.os, "getloadavg", lambda: (load, 0, 0))
    case = Case("group", "job", work("ours", "cora"), [peer("a", work("theirs", "cora"))])
    table = results.markdown([results.rows_of(case, lambda piece: Measurement(1.0, None, 1.0))])
    assert table.endswith("--redo --only=group/job/cora") == (load > 1)


def test_workers_get_all_cores_and_no_compilation_cache(monkeypatch):
    limits = {"OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "JAX_COMPILATION_CACHE_DIR", "JAX_NUM_CPU_DEVICES"}
    for name in (*limits, "JGRAPHATK_DATA_DIR"):
        monkeypatch.setenv(name, "1")
    assert not limits & worker.fair_environment().keys()
    assert worker.fair_environment()["JGRAPHATK_DATA_DIR"] == "1"


def test_a_worker_that_fails_gives_its_last_words():
    with pytest.raises(worker.WorkerError, match="FileNotFoundError"):
        worker.call("peers.graph:read_graph", file="absent.npz")


def test_the_generated_graphs_are_of_their_kind():
    assert graphs.with_hubs(2000).degrees.max() > 500
    dense = graphs.with_embeddings(300).features
    assert (dense.nnz, dense.min() < 0) == (300 * 256, True)


@pytest.mark.filterwarnings("ignore:Sparse CSR tensor support")
def test_the_tuned_peer_computes_what_pytorch_geometric_does(graph_file):
    torch, _ = pytest.importorskip("torch"), pytest.importorskip("torch_geometric")
    from experiments.speed.peers.networks import Stock, Tuned

    graph, outcomes = read_graph(graph_file), []
    stock, tuned = (network("gcn", 96, 16, 4, dropout=0.0) for network in (Stock, Tuned))
    for layer, kernel in zip((stock.first, stock.second), tuned.kernels, strict=True):
        layer.lin.weight.data = kernel.data.T
    for network, kernel in ((stock, stock.first.lin.weight), (tuned, tuned.kernels[0])):
        outputs = network(*network.prepare(graph))
        outcomes.append((outputs, *torch.autograd.grad(outputs.square().sum(), kernel)))
    (expected, expected_grad), (actual, actual_grad) = outcomes
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)
    torch.testing.assert_close(actual_grad, expected_grad.T, rtol=1e-4, atol=1e-4)


@pytest.mark.filterwarnings("ignore:Sparse CSR tensor support")
def test_the_peers_pipeline_learns_and_its_trigger_works(graph_file):
    pytest.importorskip("torch")
    from experiments.speed.peers.pipeline import trial

    record = trial(read_graph(graph_file), "tuned", seed=0)
    assert record["auc_clean"] > 0.6
    assert record["asr_backdoored"] > record["asr_no_trigger_backdoored"]


def test_a_quick_run_prints_its_table_and_resumes(tmp_path):
    def benchmark(only):
        command = [
            sys.executable,
            "-m",
            "experiments.benchmark",
            "--quick",
            f"--out={tmp_path}",
            f"--only={only}",
        ]
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
        with (tmp_path / "benchmark_cpu_quick.csv").open() as file:
            return done, list(csv.DictReader(file))

    first, (row,) = benchmark("read-csv")
    assert "| readers/read-csv/100k |" in first.stdout
    np.testing.assert_allclose(
        float(row["ratio"]), float(row["seconds"]) / float(row["its_seconds"]), rtol=2e-3
    )
    assert 0.02 < float(row["peak_gb"]) < 100
    again, rows = benchmark("readers/read-csv")
    assert (again.stdout, again.stderr, rows) == (first.stdout, "", [row])


def test_the_docs_show_every_committed_case_once_and_as_it_was_measured(all_cases):
    texts = [page.read_text("utf-8") for page in pages.PAGES]
    assert [pages.filled(text) for text in texts] == texts
    measured = [
        name for path in ROOT.glob("experiments/results/benchmark_*.csv") for name in results.read(path)
    ]
    assert sorted(re.findall(r"^\| ([\w-]+/[\w-]+/\w+) \|", "".join(texts), re.MULTILINE)) == sorted(measured)
    assert set(measured) <= {case.name for case in all_cases}


def test_on_a_gpu_only_stock_pytorch_geometric_sets_a_goal():
    goals = {(each.label, each.goal) for case in cases.all_cases(device="gpu") for each in case.yardsticks}
    assert {pair for pair in goals if pair[1] or pair[0] == cases.STOCK} == {(cases.STOCK, 3)}
