import dataclasses
import importlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import jgraphatk
from jgraphatk.errors import InputError
from jgraphatk.settings import BackdoorConfig, InjectConfig
from jgraphatk.sweeps.jobs import Job, plan


def key(config):
    return plan([config], [0])[0].trial_id


def test_settings_seed_task_and_version_are_in_the_key():
    job = Job(BackdoorConfig(), 0)
    others = [
        Job(BackdoorConfig(patience=3), 0),
        Job(InjectConfig(), 0),
        dataclasses.replace(job, seed=1),
        dataclasses.replace(job, version="99"),
    ]
    assert len({other.trial_id for other in (job, *others)}) == 5
    assert dataclasses.replace(job, save_graph=True).trial_id == job.trial_id


def test_how_a_value_is_written_is_not_in_the_key():
    default = BackdoorConfig().resolved()["hidden"]
    assert key(BackdoorConfig(poison_rate=0, hidden=default)) == key(BackdoorConfig(poison_rate=0.0))


def test_the_content_of_data_files_is_in_the_key(tmp_path):
    edges, labels = tmp_path / "edges.csv", tmp_path / "labels.csv"
    config, keys = BackdoorConfig(dataset=str(edges), labels=str(labels)), []
    for edges_text, labels_text in [("0,1", "a"), ("0,2", "a"), ("0,1", "b"), ("0,1", "a")]:
        edges.write_text(edges_text)
        labels.write_text(labels_text)
        keys.append(key(config))
    assert len(set(keys)) == 3 and keys[0] == keys[3]


def test_the_users_code_is_in_the_key_and_is_not_imported(tmp_path, monkeypatch):
    (tmp_path / "my_nets").mkdir()
    sources = {
        "my_nets/__init__.py": "raise SystemExit",
        "my_nets/net.py": "import numpy\nfrom my_layers import Layer",
        "my_layers.py": "import my_nets",
        "unrelated.py": "",
    }
    for name, source in sources.items():
        (tmp_path / name).write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    config = InjectConfig(model="my_nets.net:Net")

    changes = {}
    for name, source in sources.items():
        before = key(config)
        (tmp_path / name).write_text(f"{source}\nWIDTH = 3")
        changes[name] = key(config) != before
    assert changes == dict.fromkeys(sources, True) | {"unrelated.py": False}
    assert "my_nets" not in sys.modules


def test_a_file_is_the_same_however_its_path_is_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a.csv", "cora"):
        Path(name).write_text("0,1")
    paths = ["./a.csv", "a.csv", str(tmp_path / "a.csv"), f"../{tmp_path.name}/a.csv"]
    assert len({key(InjectConfig(dataset=path, labels=path)) for path in paths}) == 1
    jobs = plan([InjectConfig(dataset=path) for path in ("./a.csv", "./cora", "cora")], [0])
    assert [job.row({})["dataset"] for job in jobs] == ["a.csv", "./cora", "cora"]


def test_our_own_source_is_in_the_key_but_for_the_report(tmp_path):
    package = shutil.copytree(jgraphatk.__path__[0], tmp_path / "jgraphatk")
    script = (
        "from jgraphatk.settings import InjectConfig; from jgraphatk.sweeps.jobs import Job\n"
        "print(Job(InjectConfig(), 0).trial_id)"
    )

    def key_after_editing(name):
        with (package / name).open("a") as file:
            file.write("EDITED = True\n")
        return subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).strip()

    assert key_after_editing("report/page.py") == key(InjectConfig())
    assert key_after_editing("models/layers.py") != key(InjectConfig())


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes modules of the user's, of which only those in `project` and `shared` are on the path."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(name, source):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(source)

    for folder in ("project", "shared"):
        (tmp_path / folder).mkdir()
        monkeypatch.syspath_prepend(tmp_path / folder)
    yield write
    for path in tmp_path.rglob("*.py"):
        sys.modules.pop(path.stem, None)


@pytest.mark.parametrize(
    ("folder", "source"),
    [
        ("shared", "import far_helper"),
        ("shared", "def Net():\n    from far_helper import WIDTH"),
        ("shared", "import importlib\nhelper = importlib.import_module('far_' + 'helper')"),
        ("hidden", "import sys\nsys.path.append({!r})\nfrom far_helper import WIDTH"),
    ],
)
def test_code_that_is_imported_from_another_folder_is_in_the_key(folder, source, write, tmp_path):
    write("project/far_net.py", source.format(os.fspath(tmp_path / folder)))
    write(f"{folder}/far_helper.py", "from far_base import WIDTH")
    keys = []
    for width in (1, 2, 1):
        write(f"{folder}/far_base.py", f"WIDTH = {width}")
        keys.append(key(InjectConfig(model="far_net:Net")))
    assert keys[0] == keys[2] != keys[1]


def test_a_new_key_never_runs_the_code_that_was_imported_before_an_edit(write):
    write("project/near_net.py", "from near_helper import WIDTH as Net")
    config = InjectConfig(model="near_net:Net")
    for width in (1, 2):
        write("shared/near_helper.py", f"WIDTH = {width}")
        assert plan([config], [0])[0].config.bind("model") == width


def test_an_edit_before_the_first_sweep_is_not_missed(write, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    write("project/early_net.py", "Net = 1")
    os.utime(importlib.import_module("early_net").__spec__.cached, (0, 0))
    write("project/early_net.py", "Net = 22")
    assert plan([InjectConfig(model="early_net:Net")], [0])[0].config.bind("model") == 22


def test_a_missing_module_is_refused_before_any_trial():
    with pytest.raises(InputError, match="cannot find the module no_such_module"):
        key(InjectConfig(model="no_such_module:Net"))


def test_a_record_cannot_overwrite_a_setting():
    row = Job(BackdoorConfig(trigger_batch=900), 0).row({"trigger_batch": 40, "model": "gae"})
    assert (row["trigger_batch"], row["realised_trigger_batch"]) == (900, 40)
    assert "realised_model" not in row
