"""Kills, Ctrl-C, two runs at once and local workers, through the command in processes of its own."""

import os
import signal

import pandas as pd
import pytest
from toy_trials import PATIENCE, started, until

from jgraphatk.sweeps import read_results, sweep
from jgraphatk.sweeps.dispatch import divide


@pytest.fixture
def assert_undisturbed(configs, out, tmp_path):
    def check(seeds):
        expected = sweep(configs, out=tmp_path / "undisturbed", seeds=seeds).set_index("trial_id")["asr"]
        table = pd.read_csv(out / "results.csv", dtype=str)
        assert len(table) == len(expected)
        assert table.set_index("trial_id")["asr"].map(float).to_dict() == expected.to_dict()

    return check


def hang(notes, name):
    (notes / f"hang-{name}").touch()
    return notes / f"hang-{name}"


def test_a_killed_run_goes_on_where_it_was(start, configs, notes, out, assert_undisturbed):
    gate, process = hang(notes, "vgae-1"), start("--seeds=3")
    until(lambda: "vgae-1" in dict(started(notes)))
    process.kill()
    process.wait()
    gate.unlink()

    sweep(configs, out=out, seeds=3)
    assert [name for name, _ in started(notes)[4:]] == ["vgae-1", "gae-2", "vgae-2"]
    assert_undisturbed(3)


@pytest.mark.parametrize("flags", [[], ["--workers=1"]])
def test_ctrl_c_stops_within_a_trial_and_keeps_the_table(flags, start, notes, out):
    hang(notes, "gae-1")
    process = start("--seeds=2", *flags)
    until(lambda: "gae-1" in dict(started(notes)) and len(list(out.glob("trials/*.json"))) == 2)
    os.killpg(process.pid, signal.SIGINT)
    # This returns only when every process that holds the pipes has gone, a worker included.
    _, errors = process.communicate(timeout=PATIENCE / 2)
    assert process.returncode == 130
    assert "interrupted" in errors and "Traceback" not in errors
    assert list(pd.read_csv(out / "results.csv")["seed"]) == [0, 0]


def test_two_runs_at_once_lose_nothing(start, configs, notes, out, assert_undisturbed):
    gate, process = hang(notes, "gae-0"), start("--seeds=20")
    until(lambda: started(notes))
    gate.unlink()
    sweep(configs, out=out, first_seed=5, seeds=20)
    process.communicate(timeout=PATIENCE)
    assert process.returncode == 0
    assert_undisturbed(25)


def test_workers_take_whole_seeds_and_a_device_each_and_a_death_fails_one_trial(start, notes, out):
    (notes / "die-gae-2").touch()
    process = start("--seeds=3", "--workers=2")
    table, errors = process.communicate(timeout=PATIENCE)
    assert process.returncode == 1
    assert "worker died" in errors and "1 of 6 trials failed" in errors and "Traceback" not in errors
    assert "failed" in table

    assert len(started(notes)) == 6
    results = read_results(out).set_index(["model", "seed"])
    assert list(results.index[results["error"] != ""]) == [("gae", 2)]
    assert list(results.loc["vgae", "shared"]) == ["gae-0", "gae-1", "vgae-2"]
    assert list(results.loc["gae", "device_id"][:2]) == [0, 1]


def test_batches_are_cut_only_for_idle_workers():
    batches = [(None, [1, 2, 3]), (None, [4])]
    assert list(divide(batches, 2)) == batches
    assert [jobs for _, jobs in divide(batches, 4)] == [[1], [2, 3], [4]]
