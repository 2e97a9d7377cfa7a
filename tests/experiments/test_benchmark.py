import contextlib
import csv
import importlib.util
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from absl import app

import jgraphatk
from experiments.speed import cases, commands, graphs, ours, pages, results, timing, worker
from experiments.speed.case import GPU_BUSY, SECONDS, Case, Yardstick, peer, unit, work
from experiments.speed.runner import Measurement, Runner
from jgraphatk import data
from jgraphatk.settings.backdoor import BACKDOORS
from jgraphatk.settings.classifiers import CLASSIFIERS
from jgraphatk.settings.defenses import LINK_DEFENSES
from jgraphatk.settings.inject import INJECTION_ATTACKS
from jgraphatk.settings.links import AUTOENCODERS

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def all_cases():
    return cases.all_cases(own_graphs=["mine"])


def benchmark(*arguments):
    command = [sys.executable, "-m", "experiments.benchmark", *arguments]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def test_every_method_has_a_case_on_a_users_graph(all_cases):
    titles = {case.title for case in cases.select(all_cases, ["mine"])}
    tables = {
        "{}-epoch": AUTOENCODERS | CLASSIFIERS,
        "{}-attack": INJECTION_ATTACKS,
        "{}-brief-trial": BACKDOORS | LINK_DEFENSES,
    }
    for form, table in tables.items():
        assert titles >= {form.format(name) for name in table if name != "none"}


@pytest.mark.parametrize("device", worker.DEVICES)
def test_every_case_has_its_own_name_and_its_work_exists(device):
    listed = cases.all_cases(device=device)
    assert len({case.name for case in listed}) == len(listed)
    pieces = {case.ours for case in listed} | {each.work for case in listed for each in case.yardsticks}
    for module, name in {tuple(piece.function.split(":")) for piece in pieces - {None}}:
        source = Path(importlib.util.find_spec(f"experiments.speed.{module}").origin).read_text()
        assert f"def {name}(" in source


def test_our_side_names_only_documented_methods(all_cases):
    documented = (ROOT / "docs" / "api.md").read_text("utf-8")
    for case in all_cases:
        if case.ours.function in ("ours:link_epoch", "ours:node_epoch", "ours:whole_attack"):
            names = [value for _, value in case.ours.settings if isinstance(value, str)]
            assert all(re.search(f"`{name}[`(]", documented) for name in names), case.name


@pytest.mark.parametrize("seeds", [1, 3])
def test_a_timed_training_runs_every_epoch_with_early_stopping_on(small_graph, tmp_path, monkeypatch, seeds):
    data.save_graph(file := tmp_path / "graph.npz", small_graph)
    fit_nodes, patiences, trained = ours.fit_nodes, [], []

    def spy(*arguments):
        patiences.append(arguments[-1].patience)
        return fit_nodes(*arguments)

    def once(run, *_):
        trained.append(run(200))  # This graph stops long before that at the default patience.
        return timing.Timing(6.0)

    monkeypatch.setattr(ours, "fit_nodes", spy)
    monkeypatch.setattr(ours, "per_step", once)
    monkeypatch.setattr(ours, "_per_compiled_step", once)
    assert ours.node_epoch(str(file), 0.0, "gcn", seeds).seconds == 6 / seeds
    assert np.ravel(trained[0].epochs).tolist() == [200] * seeds
    assert min(patiences) > 0


def test_only_matches_whole_parts_of_a_name(all_cases):
    chosen = cases.select(all_cases, ["gcn-epoch/cora", "help"])
    assert [case.name for case in chosen] == [
        "headline/gcn-epoch/cora",
        "epochs/gcn-epoch/cora",
        "commands/help/cora",
    ]
    with pytest.raises(app.UsageError, match="gae-epok"):
        cases.select(all_cases, ["help", "gae-epok"])


def test_clocks_leave_out_compilation_and_fixed_costs(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(timing.time, "perf_counter", lambda: now[0])

    def run(steps=1):
        now[0] += (0 if now[0] else 30) + 2 + 0.25 * steps

    assert timing.per_step(run, effort=1)[:2] == (0.25, 32.25)
    now[0] = 0.0
    assert timing.per_call(run, effort=1)[:2] == (2.25, 32.25)


def test_a_step_leaves_out_the_compilation_of_each_longer_loop(monkeypatch):
    now, compiled = [0.0], {3}
    monkeypatch.setattr(timing.time, "perf_counter", lambda: now[0])

    def run(steps):
        now[0] += (0 if steps in compiled else 30) + 0.5 + 0.001 * steps
        compiled.add(steps)

    assert timing.per_step(run, effort=1).seconds == pytest.approx(0.001)
    assert max(compiled) > 1000


def test_host_work_leaves_out_waiting():
    assert timing.thread_clock(lambda: time.sleep(0.2)) < 0.1


def test_the_busy_share_is_that_of_the_busiest_gpu():
    assert commands.busy_share("0, 0\n1, 20\n0, 10\n1, 100\n0,") == pytest.approx(0.6)


def test_figures_point_the_right_way_and_a_missed_goal_is_marked(tmp_path):
    mine, slower, faster = (work(name, "cora") for name in ("ours", "slower", "faster"))
    measured = {
        mine: Measurement(0.5, 3.0, gpu_busy=0.4, peak_gb=1.0),
        slower: Measurement(2.0, peak_gb=4.0),
        faster: Measurement(0.1, peak_gb=1.0),
    }
    yardsticks = [peer("a", slower, 3), peer("b", slower, 5), unit("c", faster, 8), unit("d", faster, 4)]
    yardsticks += [Yardstick(SECONDS, 1), Yardstick(GPU_BUSY, 0.5)]
    rows = results.rows_of(Case("group", "job", mine, yardsticks), measured.get)
    results.write(tmp_path / "saved.csv", {"group/job/cora": rows})
    assert results.markdown(list(results.read(tmp_path / "saved.csv").values())).splitlines()[4:10] == [
        "| group/job/cora | 500 ms | 3 s | 1.00 GB | a | 2 s | 4.00 GB | 4× as fast | ≥ 3 |",
        "|  |  |  |  | b | 2 s | 4.00 GB | 4× as fast | ≥ 5 **missed** |",
        "|  |  |  |  | c | 100 ms | 1.00 GB | 5× its time | ≤ 8 |",
        "|  |  |  |  | d | 100 ms | 1.00 GB | 5× its time | ≤ 4 **missed** |",
        "|  |  |  |  |  |  |  | 0.5 s | ≤ 1 s |",
        "|  |  |  |  |  |  |  | GPU 40% busy | ≥ 50% **missed** |",
    ]


@pytest.mark.parametrize("load", [0.9, 1000])
def test_a_case_measured_on_a_busy_machine_is_named(monkeypatch, load):
    monkeypatch.setattr(results.os, "getloadavg", lambda: (load, 0, 0))
    case = Case("group", "job", work("ours", "cora"), [peer("a", work("theirs", "cora"))])
    table = results.markdown([results.rows_of(case, lambda piece: Measurement(1.0))])
    assert table.endswith("--redo --only=group/job/cora") == (load > 1)


def test_publishing_keeps_each_version_in_a_table_of_its_own(tmp_path, monkeypatch, all_cases):
    monkeypatch.setattr(pages, "RESULTS", tmp_path)
    monkeypatch.setattr(pages, "PAGES", [page := tmp_path / "page.md"])
    page.write_text("Before\n<!-- cpu: detectors -->\nstale\n<!-- end -->\nAfter\n")
    for version, chosen in (("1.0", ["suspicion/cora", "suspicion/mine"]), ("2.0", ["suspicion/cora"])):
        monkeypatch.setattr(jgraphatk, "__version__", version)
        listed = cases.select(all_cases, chosen)
        pages.publish(
            "cpu", {case.name: results.rows_of(case, lambda _: Measurement(1.0)) for case in listed}
        )
    found = re.findall(
        r"Before|stale|After|jgraphatk [\d.]+|(?<=\| detectors/suspicion/)\w+", page.read_text("utf-8")
    )
    assert found == ["Before", "jgraphatk 2.0", "cora", "jgraphatk 1.0", "mine", "After"]


def test_a_baseline_lends_its_package_and_not_its_benchmark(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    for package, source in (("jgraphatk", "__version__ = '0.0.7'"), ("experiments", "raise ImportError")):
        (tmp_path / "old" / package).mkdir(parents=True)
        (tmp_path / "old" / package / "__init__.py").write_text(source)
    assert Runner(tmp_path, True, "cpu", {}, tmp_path / "old").baseline_version == "0.0.7"


def test_beside_a_gpu_the_next_worker_starts_early_and_none_is_left(tmp_path, monkeypatch):
    monkeypatch.setitem(worker.DEVICES, "gpu", worker.DEVICES["cpu"])
    monkeypatch.setattr("experiments.speed.runner._EFFORT", 0.0)
    start, started = worker.start, []
    monkeypatch.setattr(worker, "start", lambda *how: started.append(start(*how)) or started[-1])
    with contextlib.closing(Runner(tmp_path, False, "gpu", {}, None)) as runner:
        assert all(runner.measure(work("commands:show_help", graph)).seconds > 0 for graph in ("1m", "10m"))
        assert [process.poll() for process in started] == [0, 0, None]
    assert started[-1].poll() is not None


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("--baseline=docs", "holds the package"),
        ("--graphs=absent.npz", "does not exist"),
        ("--graphs=README.md,README.md", "name of its own"),
    ],
)
def test_a_wrong_path_is_refused_before_anything_is_measured(flag, words):
    done = benchmark(flag, "--list")
    assert done.returncode and words in done.stderr


def test_workers_get_all_cores_and_no_compilation_cache(monkeypatch):
    limits = {"OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "JAX_COMPILATION_CACHE_DIR", "JAX_NUM_CPU_DEVICES"}
    for name in (*limits, "JGRAPHATK_DATA_DIR"):
        monkeypatch.setenv(name, "1")
    assert not limits & worker.fair_environment().keys()
    assert worker.fair_environment()["JGRAPHATK_DATA_DIR"] == "1"


def test_a_worker_that_fails_gives_its_last_words():
    with pytest.raises(worker.WorkerError, match="FileNotFoundError"):
        worker.call(worker.start("peers.graph", worker.fair_environment()), "read_graph", file="absent.npz")


def test_the_generated_graphs_are_of_their_kind():
    assert graphs.with_hubs(2000).degrees.max() > 500
    dense = graphs.with_embeddings(300).features
    assert (dense.nnz, dense.min() < 0) == (300 * 256, True)


def test_a_quick_run_prints_its_table_and_resumes(tmp_path):
    def run(only):
        done = benchmark("--quick", f"--out={tmp_path}", f"--only={only}")
        assert not done.returncode, done.stderr
        with (tmp_path / f"cpu_{jgraphatk.__version__}_quick.csv").open() as file:
            return done, list(csv.DictReader(file))

    first, (row,) = run("read-csv,backdoor-host-work")
    assert "| readers/read-csv/100k |" in first.stdout
    assert "backdoor-host-work/physics: skipped, as it needs --baseline" in first.stderr
    np.testing.assert_allclose(
        float(row["figure"]), float(row["seconds"]) / float(row["its_seconds"]), rtol=2e-3
    )
    assert 0.02 < float(row["peak_gb"]) < 100
    again, rows = run("readers/read-csv")
    assert (again.stdout, again.stderr, rows) == (first.stdout, "", [row])


def test_the_docs_show_every_committed_case_once_and_as_it_was_measured():
    texts = [page.read_text("utf-8") for page in pages.PAGES]
    assert [pages.filled(text) for text in texts] == texts
    measured = {device: list(pages.committed(device)) for device in worker.DEVICES}
    shown = re.findall(r"^\| ([\w-]+/[\w-]+/[\w-]+) \|", "".join(texts), re.MULTILINE)
    assert sorted(shown) == sorted(measured["cpu"] + measured["gpu"])
    assert all(set(names) <= set(pages.case_names(device, names)) for device, names in measured.items())
