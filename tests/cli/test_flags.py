import io
import os
import subprocess
import sys
from pathlib import Path

import pytest

from jgraphatk.cli import flags
from jgraphatk.cli.main import COMMANDS
from jgraphatk.settings import TASKS, InjectConfig


def axes(*arguments):
    return flags.axes(InjectConfig, flags.parse("inject", [InjectConfig], arguments))


def test_commas_make_lists_of_each_type():
    given = axes(
        "--node_ratio", "1,0.5", "--largest_component=true,false", "--target_class=none,2", "--attack=none"
    )
    assert given == {
        "node_ratio": [1.0, 0.5],
        "largest_component": [True, False],
        "target_class": [None, 2],
        "attack": ["none"],
    }
    assert axes("--largest_component", "--nonormalize_features") == {
        "largest_component": [True],
        "normalize_features": [False],
    }


def test_an_existing_path_is_never_split(tmp_path):
    path = tmp_path / "a,b.npz"
    assert len(axes(f"--dataset={path}")["dataset"]) == 2
    path.touch()
    assert axes(f"--dataset={path}") == {"dataset": [str(path)]}
    assert len(axes("--patience=" + ",".join(map(str, range(2000))))["patience"]) == 2000


def test_the_command_line_overrides_a_flag_file(tmp_path):
    (tmp_path / "flags").write_text("# a comment\n--model=gat,sage\n--patience=1\n")
    assert axes(f"--flagfile={tmp_path / 'flags'}", "--patience=2") == {
        "model": ["gat", "sage"],
        "patience": [2],
    }


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("bakdoor", "start with one of backdoor"),
        ("backdoor --seed=3", "Did you mean: seeds"),
        ("backdoor --node_ratio=0.1", "Unknown command line flag 'node_ratio'"),
        ("backdoor --model=gae, vgae", "without spaces"),
        ("backdoor --model=gae,", "empty value"),
        ("backdoor --seeds=1,2", "whole number"),
        ("backdoor --seeds=0", "at least 1"),
        ("backdoor --poison_rate=nan", "must be finite"),
        ("backdoor --attack=none --poison_rate=0.01", "no effect"),
        ("backdoor --workers=2 --scheduler=tcp://127.0.0.1:1", "--workers has no effect"),
        ("backdoor --num_processes=2", "go together"),
        ("backdoor --flagfile=absent", "flagfile"),
        ("backdoor --nosave_graphs=1", "does not take an argument"),
        ("backdoor --out", "Missing value"),
        ("backdoor --dataset=absent.npz", "absent.npz"),
        ("inject --dataset=synthetic,coraa", "coraa"),
        ("inject --model=absent:Net", "cannot find the module absent"),
        ("inject --out=~my_results", "home folder"),
        ("info --dataset=~my_data/edges.csv", "home folder"),
        ("inject --defense=prune+scren", "--defense=scren is unknown (did you mean screen?)"),
        ("inject --model=gcn+gat", "--model=gcn+gat is unknown"),
        ("inject --attack=textwrap:fill --widht=3", "(did you mean width?)"),
        ("inject --attack=textwrap:fill --width=wide", "--attack.width takes a number, not 'wide'"),
        ("inject --model=GCN", "did you mean gcn?"),
        ("inject --model=./nets.py:Net", "write my_file:Name"),
        ("audit --task=injet", "--task=injet is unknown (did you mean inject?)"),
        ("audit --poison_rate=0.1", "Unknown command line flag 'poison_rate'"),
        ("audit --fake_nodes=5", "an audit climbs --node_ratio"),
        ("audit --attack=none", "an audit climbs --node_ratio"),
        ("audit --dataset=absent.npz", "absent.npz"),
        ("info --seeds=2", "Unknown command line flag 'seeds'"),
        ("report --out=absent", "holds no trials"),
    ],
)
def test_a_mistake_is_one_line_and_writes_nothing(line, cause, run, tmp_path):
    status, output, errors = run(line)
    assert (status, output, len(errors.splitlines())) == (1, "", 1)
    assert cause in errors
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", COMMANDS)
def test_full_help_has_every_flag_once(name, run):
    status, output, _ = run(f"{name} --helpfull")
    listed = [line.split()[0].split("=")[0] for line in output.splitlines() if line.startswith("  --")]
    settings = [setting for config_type in COMMANDS[name].config_types for setting in config_type.settings()]
    assert status == 0 and sorted(listed) == sorted(f"--{setting}" for setting in settings)


@pytest.mark.parametrize("task", [name for name in COMMANDS if name in TASKS])
def test_short_help_shows_every_method_and_the_default_attacks_own_defaults(task, run):
    _, output, _ = run(f"{task} --help")
    config = TASKS[task].config()
    for described in config.settings().values():
        assert all(f"      {name} " in output for name in described.methods or ())
    assert all(
        f"--{name}={value}" in output for name, value in config.options("attack").items() if value is not None
    )
    assert len(output) < len(run(f"{task} --helpfull")[1])


@pytest.mark.parametrize("line", ["inject --helpfull", "backdoor --helpfull", "info --dataset=λ.csv"])
def test_output_survives_the_encoding_of_a_pipe_on_windows(line, run, monkeypatch):
    Path("λ.csv").write_text("source,target\n0,1\n1,2\n")
    monkeypatch.setattr(sys, "stdout", pipe := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert run(line)[0] == 0
    assert b"dataset" in pipe.buffer.getvalue()


def test_help_and_bad_flags_import_no_jax_and_the_cache_is_the_users_own(tmp_path):
    script = (
        "import os, sys; from jgraphatk.cli.main import main\n"
        "main(['inject', '--help']); assert 'numpy' not in sys.modules\n"
        "assert main(['inject', '--attack=x']) == main(['inject', '--model=absent:Net']) == 1\n"
        "assert 'jax' not in sys.modules\n"
        "print(os.environ['JAX_COMPILATION_CACHE_DIR'])"
    )
    environment = {name: value for name, value in os.environ.items() if name != "JAX_COMPILATION_CACHE_DIR"}
    environment |= {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines()[-1].startswith(str(tmp_path))
