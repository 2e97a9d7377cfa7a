"""The commands from flags to files, with real trials on a tiny graph."""

import json
import subprocess
import sys
from unittest import mock

import numpy as np
import pandas as pd
import pytest

from jgraphatk import data
from jgraphatk.cli.tables import format_results
from jgraphatk.evaluation import classification
from jgraphatk.settings import TASKS, BackdoorConfig, InjectConfig
from jgraphatk.sweeps import dispatch
from jgraphatk.sweeps.jobs import Job
from jgraphatk.sweeps.store import as_table

TINY = "--dataset=graph.npz --max_epochs=5"


@pytest.fixture(autouse=True)
def graph_file(small_graph, tmp_path):
    data.save_graph(tmp_path / "graph.npz", small_graph)


def figures(path="out/results.csv"):
    table = pd.read_csv(path)
    return table.loc[:, ~table.columns.str.startswith("seconds_")]


def printed_columns(task):
    """The table skips a column that no trial has, so one that was renamed would vanish in silence."""
    return {column.name for table in TASKS[task].tables for column in table.columns}


def test_backdoor_resumes_to_the_same_figures_and_a_repeat_needs_no_jax(run, small_graph, tmp_path):
    line = f"backdoor {TINY} --seeds=2 --p_floor=0.1,0.9 --save_graphs"
    status, output, errors = run(line)
    results = figures()
    assert status == 0 and "4/4" in errors and len(results) == 4
    assert printed_columns("backdoor") <= set(results)
    controls = "asr_no_trigger asr_clean_model asr_clean_model_no_trigger asr_at_fpr5 asr_at_fpr5_clean_model"
    for name in f"auc_clean auc_backdoored bpd asr poison_gain {controls}".split():
        for _, seeds in results.groupby("p_floor")[name]:
            assert f"{100 * np.mean(seeds):z.1f} ± {100 * np.std(seeds, ddof=1):.1f}" in output

    row = results.iloc[0]
    (path,) = tmp_path.glob(f"out/graphs/*{row.trial_id}.npz")
    assert data.load(path).num_nodes == small_graph.num_nodes + row.injected_nodes

    # These took their proxy and clean model from the trial before them, and now have to train their own.
    for trial_id in results["trial_id"][results["p_floor"] == 0.9]:
        (tmp_path / "out" / "trials" / f"{trial_id}.json").unlink()
    assert "2 of 4 trials are done" in run(line)[2]
    pd.testing.assert_frame_equal(figures(), results, check_exact=True)

    script = "import sys; from jgraphatk.cli.main import main; sys.exit(main() or 'jax' in sys.modules)"
    repeat = subprocess.run([sys.executable, "-c", script, *line.split()], capture_output=True, text=True)
    assert (repeat.returncode, repeat.stdout) == (0, output)


def test_inject_states_its_label_access_and_a_failed_trial_sets_the_status(run):
    status, output, errors = run(
        f"inject {TINY} --seeds=1 --attack=random --node_ratio=0.0001,0.05 --target_class=1"
    )
    failed, finished = (row for _, row in figures().sort_values("node_ratio").iterrows())
    assert status == 1 and "1 of 2 trials failed" in errors and "rounds to zero" in errors
    assert "rounds to zero" in failed.error and finished.injected_nodes == 10
    assert printed_columns("inject") <= set(finished.dropna().index)
    assert "attacker_labels=true" in output and "failed" in output
    for name in ("accuracy_clean", "accuracy_attacked", "accuracy_random"):
        assert f"{100 * finished[name]:.1f}" in output


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--defense=prune --similarity_threshold=1", "delete every edge"),
        ("--target_class=3", "does not exist"),
    ],
)
def test_a_mistake_that_fails_every_seed_costs_one_training_per_thread(run, monkeypatch, flags, cause):
    monkeypatch.setattr(dispatch, "CORES", 2)
    monkeypatch.setattr(classification, "fit_nodes", fit := mock.Mock(wraps=classification.fit_nodes))
    status, _, errors = run(f"inject {TINY} --attack=random --node_ratio=0.05 {flags}")
    assert (status, errors.count(cause)) == (1, 1)
    assert 1 <= fit.call_count <= 2
    assert "10 of 10 trials failed" in errors


def test_a_users_module_is_found_in_the_current_folder(run, tmp_path):
    (tmp_path / "local_attack.py").write_text("raise ImportError('reached')")
    status, _, errors = run(f"backdoor {TINY} --seeds=1 --attack=local_attack:attack")
    assert status == 1 and "reached" in errors


def test_a_users_settings_are_axes_and_label_the_rows_and_the_report(run, tmp_path):
    (tmp_path / "local_links.py").write_text(
        "import numpy as np\n"
        "from jgraphatk.defenses import Defense\n"
        "from jgraphatk.graph import Injection\n"
        "def attack(key, problem, links=1):\n"
        "    edges = np.array([[node, problem.num_nodes] for node in range(links)])\n"
        "    return Injection(np.zeros((1, problem.num_features)), edges)\n"
        "def guard(mode='a'):\n"
        "    assert mode == 'none'\n"
        "    return Defense()\n"
    )
    flags = (
        "--attack=local_links:attack --links=2,3 --defense=none,prune+local_links:guard --defense.mode none"
    )
    status, output, errors = run(f"inject {TINY} --seeds=1 --node_ratio=0.05 {flags}")
    assert status == 0, errors
    assert list(figures()["attack.links"]) == list(figures()["injected_edges"])
    assert sorted(figures()["attack.links"]) == [2, 2, 3, 3]
    assert "attack.links" in output and "defense.mode=none" in output
    assert run("report")[0] == 0
    assert (tmp_path / "out" / "report" / "inject-by-attack.links.pdf").exists()


def test_a_command_bounds_its_own_cache_and_no_other(run, tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / name)
    monkeypatch.setattr("jgraphatk.disk_cache.MOST_BYTES", 25)
    ours, theirs = tmp_path / "jgraphatk" / "jax", tmp_path / "theirs"
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(theirs))
    for folder in (ours, theirs):
        folder.mkdir(parents=True)
        for name in "abc":
            (folder / f"{name}-cache").write_bytes(bytes(10))
    assert run("info --dataset=graph.npz")[0] == 0
    assert [len(list(folder.iterdir())) for folder in (ours, theirs)] == [2, 3]


def test_info(run, small_graph):
    status, output, _ = run("info --dataset=graph.npz,synthetic --json")
    own, _ = map(json.loads, output.splitlines())
    assert status == 0
    assert [own[name] for name in ("nodes", "edges", "features", "classes")] == [
        200,
        len(small_graph.edges),
        96,
        3,
    ]
    assert ["nodes", "1,500"] in map(str.split, run("info")[1].splitlines())


def test_detect_lists_every_node_by_its_name_as_text(run, small_graph, tmp_path):
    names = np.array([f"=node\x1b{number}" for number in range(small_graph.num_nodes)])
    data.save_graph("named.npz", small_graph.replace(node_ids=names))
    status, output, _ = run("detect --dataset=named.npz --out=found")
    suspects = pd.read_csv(tmp_path / "found" / "suspects.csv")
    assert status == 0 and list(suspects)[:4] == ["node", "score", "reason", "flagged"]
    assert sorted(suspects["node"]) == sorted(f"'{name}" for name in names)
    top = suspects["node"][suspects["score"].idxmax()]
    assert output.splitlines()[1].split()[0] == top[1:].replace("\x1b", "(U+001B)")


def test_a_table_has_a_row_for_each_config_and_shows_what_a_defence_costs():
    rows = [
        Job(BackdoorConfig(defense=defense), seed).row({"auc_clean": auc, "defense_cost": cost})
        for defense, cost, aucs in [("none", 0.0, (0.9, 0.8)), ("prune", 0.25, (0.65, 0.55))]
        for seed, auc in enumerate(aucs)
    ]
    *_, undefended, defended = map(str.split, format_results(as_table(rows)).splitlines())
    assert undefended == ["none", "2", "85.0", "±", "7.1", "0.0", "±", "0.0"]
    assert defended == ["prune", "2", "60.0", "±", "7.1", "25.0", "±", "0.0"]


def test_label_access_becomes_a_column_where_it_varies():
    configs = [InjectConfig(attacker_labels=labels) for labels in ("true", "predicted")]
    text = format_results(as_table(Job(config, 0).row({"accuracy_attacked": 0.5}) for config in configs))
    assert "attacker_labels=" not in text
    assert [line.split()[0] for line in text.splitlines()[-3:]] == ["attacker_labels", "true", "predicted"]


def test_the_homophily_shift_is_printed_in_the_reports_unit():
    text = format_results(as_table([Job(InjectConfig(), 0).row({"homophily_shift": 0.0121})]))
    assert text.split()[-1] == "0.0121"


def test_the_target_class_is_printed_by_its_name():
    records = {None: {"accuracy_attacked": 0.5}, 1: {"target_success": 0.25, "target_class_name": "law"}}
    rows = [Job(InjectConfig(target_class=target), 0).row(record) for target, record in records.items()]
    assert ["1", "1", "law", "25.0"] in map(str.split, format_results(as_table(rows)).splitlines())


def test_detect_leaves_its_own_input_alone(run, tmp_path):
    (tmp_path / "d").mkdir()
    (tmp_path / "edges.csv").write_text("source,target\na,b\nb,c\n")
    (tmp_path / "d" / "suspects.csv").write_text(text := "id,age\na,1\nb,2\nc,3\n")
    status, _, errors = run("detect --dataset=edges.csv --features=d/../d/suspects.csv --out=d")
    assert status == 1 and "choose another --out" in errors
    assert [path.read_text() for path in (tmp_path / "d").iterdir()] == [text]
