import dataclasses
import sys

import pytest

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


def test_a_missing_module_is_refused_before_any_trial():
    with pytest.raises(InputError, match="cannot find the module no_such_module"):
        key(InjectConfig(model="no_such_module:Net"))


def test_a_record_cannot_overwrite_a_setting():
    row = Job(BackdoorConfig(trigger_batch=900), 0).row({"trigger_batch": 40, "model": "gae"})
    assert (row["trigger_batch"], row["realised_trigger_batch"]) == (900, 40)
    assert "realised_model" not in row
