"""`audit` as a command and as a function, with real trials on a tiny graph."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from jgraphatk import data
from jgraphatk.audit import _references, audit, audit_grid
from jgraphatk.errors import InputError
from jgraphatk.settings import TASKS, InjectConfig
from jgraphatk.settings.run import AuditConfig

QUICK = {"max_epochs": 5, "seeds": 1, "attack": "random", "node_ratio": 0.5}


@pytest.fixture
def named(small_graph):
    return small_graph.replace(node_ids=np.array([f"user {200 - node}" for node in range(200)]))


def test_the_command_runs_its_references_once_and_a_repeat_needs_no_jax(run, named, tmp_path):
    data.save_graph("graph.npz", named)
    line = (
        "audit --dataset=graph.npz --max_epochs=5 --seeds=2 --attack=random --node_ratio=0.5 --defense=noise"
    )
    status, output, errors = run(line)
    assert status == 0, errors
    results = pd.read_csv("out/results.csv")
    assert results.value_counts(["model", "attack", "defense"]).to_dict() == {
        ("gcn", "random", "noise"): 2,
        ("gcn", "random", "none"): 2,
        ("mlp", "none", "none"): 2,
    }
    assert results.groupby("seed")["split_hash"].nunique().tolist() == [1, 1]
    mlp = 100 * results["accuracy_clean"][results["model"] == "mlp"]
    for text in output, (tmp_path / "out" / "report.html").read_text(encoding="utf-8"):
        assert "RAUC" in text and "gcn + noise" in text and f"{mlp.mean():.1f} ± {mlp.std():.1f}" in text

    script = "import sys; from jgraphatk.cli.main import main; sys.exit(main() or 'jax' in sys.modules)"
    repeat = subprocess.run([sys.executable, "-c", script, *line.split()], capture_output=True, text=True)
    assert (repeat.returncode, repeat.stdout) == (0, output)


def test_a_graph_in_memory_is_keyed_by_its_content_and_its_nodes_keep_their_ids(named, tmp_path):
    found = audit(named, out=tmp_path, **QUICK)
    (trial,) = found.results[found.results["attack"] == "random"].itertuples()
    assert found.curves["accuracy_attacked"].tolist() == [min(trial.accuracy_attacked, trial.accuracy_clean)]
    rows = np.load(tmp_path / "trials" / f"{trial.trial_id}.npz")["flipped_nodes"]
    assert len(rows) and sorted(found.flipped["node"]) == sorted(f"user {200 - row}" for row in rows)
    renamed = audit(named.replace(node_ids=named.node_ids[::-1]), out=tmp_path, **QUICK)
    assert sorted(renamed.flipped["node"]) == sorted(f"user {row + 1}" for row in rows)


def test_a_pipeline_that_cannot_run_is_refused_before_its_references_are(named, tmp_path):
    with pytest.raises(InputError, match="1 of 1 trials failed"):
        audit(named, out=tmp_path, defense="prune", similarity_threshold=1, **QUICK | {"seeds": 3})
    assert not list(tmp_path.glob("trials/*"))


@pytest.mark.parametrize("task", AuditConfig.settings()["task"].choices)
def test_each_task_is_audited_by_its_own_entry(task, run):
    ladder, configs = TASKS[task].ladder, audit_grid(TASKS[task].config, defense="prune")
    assert [(each.attack, getattr(each, ladder.setting)) for each in configs] == [
        ("worst", rung) for rung in ladder.rungs
    ]
    assert all(each.is_adapted for each in configs)
    shown = run(f"audit --task={task} --help")[1]
    assert f"--{ladder.setting}={ladder.rungs[0]}," in shown and "--attack=worst" in shown


def test_the_references_keep_the_graph_and_the_threat_and_drop_the_pipeline():
    kept = {"dataset": "a.csv", "node_split": "b.csv", "max_epochs": 7}
    threat = {"attack": "worst", "attacker_labels": "predicted", "node_ratio": 0.3}
    config = InjectConfig(model="gat", hidden=8, defense="prune", similarity_threshold=0.3, **kept, **threat)
    assert _references(config) == [
        InjectConfig(**kept, **threat),
        InjectConfig(model="mlp", attack="none", **kept),
    ]


@pytest.mark.parametrize(
    ("graph", "settings", "cause"),
    [
        ("cora", {}, "must be a Graph, not a str"),
        (True, {"dataset": "cora"}, "no effect on a graph in memory"),
        (None, {"task": "flop"}, "is unknown"),
        (None, {"sedes": 2}, "not a setting"),
    ],
)
def test_mistakes_in_python(graph, settings, cause, small_graph, tmp_path):
    with pytest.raises(InputError, match=cause):
        audit(small_graph if graph is True else graph, out=tmp_path, **settings)
