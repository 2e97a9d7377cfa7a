import csv
import errno
import os

import numpy as np
import pandas as pd
import pytest
from toy_trials import ToyConfig, started

from jgraphatk.errors import InputError
from jgraphatk.sweeps import grid, read_observations, read_results, store, sweep
from jgraphatk.sweeps.files import LEDGER, write_csv
from jgraphatk.sweeps.jobs import Job, Outcome


def names(notes):
    return [name for name, _ in started(notes)]


def test_only_missing_trials_run_and_other_settings_are_added(configs, notes, out):
    first = sweep(configs, out=out, seeds=1)
    assert list(first["shared"]) == ["gae-0", "gae-0"]
    pd.testing.assert_frame_equal(sweep(configs, out=out, seeds=1), first)
    assert len(sweep(configs, out=out, seeds=2)) == 4
    assert names(notes) == ["gae-0", "vgae-0", "gae-1", "vgae-1"]

    assert len(sweep(grid(ToyConfig, patience=3, notes=str(notes)), out=out, seeds=1, first_seed=7)) == 1
    results = read_results(out)
    assert sorted(results.groupby("config_id").size()) == [1, 2, 2]
    assert list(pd.read_csv(out / "results.csv")["trial_id"]) == list(results["trial_id"])
    (last,) = results["trial_id"][results["seed"] == 7]
    assert read_observations(out, last)["scores"].tolist() == [7, 7, 7]


def test_graphs_asked_for_later_are_made_once_and_the_rows_stay(configs, notes, out):
    before = sweep(configs, out=out, seeds=1)
    assert not (out / "graphs").exists()
    for _ in range(2):
        pd.testing.assert_frame_equal(sweep(configs, out=out, seeds=1, save_graphs=True), before)
    assert len(started(notes)) == 4
    for trial_id in before["trial_id"]:
        (path,) = (out / "graphs").glob(f"synthetic-*-{trial_id}.npz")
        assert np.load(path)["idx_test"].tolist() == [0]


@pytest.mark.parametrize("workers", [None, 1])
def test_settings_that_no_seed_could_help_are_tried_once(configs, notes, out, workers):
    (notes / "misfit-gae-0").touch()
    (notes / "refuse-vgae-0").touch()
    errors = sweep(configs, out=out, seeds=3, workers=workers)["error"]
    assert names(notes) == ["gae-0", "vgae-0", "vgae-1", "vgae-2"]
    assert list(errors[::2]) == ["the defence does not fit; use another"] * 3
    assert list(errors[1::2]) == ["the budget is zero; raise it", "", ""]


def test_a_failure_is_recorded_while_the_rest_go_on_and_is_tried_again(configs, notes, out):
    triggers = [notes / "crash-gae-0", notes / "refuse-vgae-1"]
    for trigger in triggers:
        trigger.touch()
    results = sweep(configs, out=out, seeds=2)
    assert list(results["error"]) == ["ZeroDivisionError: a bug", "", "", "the budget is zero; raise it"]
    assert list(results["asr"].isna()) == [True, False, False, True]
    assert (read_results(out)["error"] != "").sum() == 2
    (traceback,) = (out / "failures").glob("*.txt")
    assert "toy_trial" in traceback.read_text()

    for trigger in triggers:
        trigger.unlink()
    sweep(configs, out=out, seeds=2)
    assert names(notes)[4:] == ["gae-0", "vgae-1"]
    assert list(read_results(out)["error"]) == [""] * 4


def test_a_failure_does_not_hide_an_earlier_success(configs, notes, out):
    sweep(configs, out=out, seeds=1)
    (notes / "crash-gae-0").touch()
    assert sweep(configs, out=out, seeds=1, save_graphs=True)["error"][0]
    assert list(read_results(out)["error"]) == ["", ""]


@pytest.mark.parametrize("room", range(8))  # The format, three files for each trial, and the table.
def test_a_full_disk_loses_no_finished_trial(room, configs, out, tmp_path, monkeypatch):
    writes = iter(range(room))

    def fsync(descriptor):
        if next(writes, None) is None:
            os.ftruncate(descriptor, 5)
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(InputError, match="No space left.*free some space"):
        patch.setattr(os, "fsync", fsync)
        sweep(configs, out=out, seeds=1, save_graphs=True)
    assert len([path for path in out.rglob("*") if path.is_file() and path.name != LEDGER]) == room
    assert len(store.Store(out).rows()) == max(0, room - 1) // 3

    resumed = sweep(configs, out=out, seeds=1, save_graphs=True)
    assert list(resumed["asr"]) == list(sweep(configs, out=tmp_path / "undisturbed", seeds=1)["asr"])
    assert len(list((out / "graphs").iterdir())) == 2


def test_the_table_takes_in_a_trial_that_another_run_adds_meanwhile(configs, out, monkeypatch):
    sweep(configs, out=out, seeds=1)

    def overtaken(path, table):
        store.Store(out).save(Outcome(Job(configs[0], 5), {"asr": 0.5}))
        write_csv(path, table)

    monkeypatch.setattr(store, "write_csv", overtaken)
    store.Store(out).write_table()
    assert sorted(pd.read_csv(out / "results.csv")["seed"]) == [0, 0, 5]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("format.json", '{"format": 99}', "has format 99"),
        ("format.json", "{", "cannot read"),
        ("results.csv", "somebody's own", "not written by jgraphatk"),
    ],
)
def test_a_foreign_folder_is_left_alone(name, content, message, configs, notes, out):
    out.mkdir()
    (out / name).write_text(content)
    with pytest.raises(InputError, match=message):
        sweep(configs, out=out, seeds=1)
    assert [path.read_text() for path in out.iterdir()] == [content] and not started(notes)


def test_a_folder_that_cannot_be_written_costs_no_trial(configs, notes, out):
    out.touch()
    with pytest.raises(InputError, match="cannot write"):
        sweep(configs, out=out, seeds=1)
    assert not started(notes)


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    formulas = ["=1+1", "+1", "-1+A1", "@SUM(A1)", "\t=1", "\r=1", " =1"]
    harmless = ["a,b", 'say "=1"', "a\r=1", "a\n=1", "-12", "é"]
    write_csv(tmp_path / "table.csv", pd.DataFrame({"node": formulas + harmless, "score": -0.5, "rank": 2}))
    with (tmp_path / "table.csv").open(newline="", encoding="utf-8") as file:
        _, *rows = csv.reader(file)
    assert rows == [[text, "-0.5", "2"] for text in [f"'{formula}" for formula in formulas] + harmless]
