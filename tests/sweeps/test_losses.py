"""Nothing of the user's is replaced without a copy, no row vanishes, and damage heals."""

import shutil

import pandas as pd
import pytest
from toy_trials import started

from jgraphatk.errors import InputError
from jgraphatk.sweeps import read_observations, read_results, sweep
from jgraphatk.sweeps.files import LEDGER, write_output


def kept(folder):
    return sorted(path.read_bytes() for path in folder.glob("*.kept-*"))


def table(out):
    return pd.read_csv(out / "results.csv", dtype=str, na_filter=False)


def test_an_output_replaces_only_what_we_wrote(tmp_path, caplog):
    page = tmp_path / "report.html"
    page.write_bytes(b"theirs")
    for content in (b"first", b"second", b"second", b"first"):
        write_output(page, content)
        assert page.read_bytes() == content and kept(tmp_path) == [b"theirs"]
    (copy,) = tmp_path.glob("report.kept-*.html")
    assert [str(copy) in message for message in caplog.messages] == [True]

    page.write_bytes(b"first, edited")
    write_output(page, b"first")
    assert kept(tmp_path) == [b"first, edited", b"theirs"]


def test_a_column_that_the_user_added_is_kept_once(configs, out):
    sweep(configs, out=out, seeds=1)
    table(out).assign(verdict="good").to_csv(out / "results.csv", index=False)
    edited = (out / "results.csv").read_bytes()
    for seeds in (1, 2, 3):
        sweep(configs, out=out, seeds=seeds)
    assert kept(out) == [edited] and len(table(out)) == 6


def test_a_table_from_before_the_ledger_is_recognised(configs, out):
    sweep(configs, out=out, seeds=1)
    (out / LEDGER).unlink()
    sweep(configs, out=out, seeds=2)
    assert not kept(out) and len(table(out)) == 4


def test_rows_stay_in_the_table_when_their_files_are_gone(configs, notes, out):
    sweep(configs, out=out, seeds=2)
    before = table(out).set_index("trial_id").drop(columns="shared")
    shutil.rmtree(out / "trials")
    (notes / "crash-gae-1").touch()
    sweep(configs, out=out, first_seed=1, seeds=2)
    after = table(out).set_index("trial_id")
    assert len(after) == 6 and not kept(out)
    pd.testing.assert_frame_equal(after.loc[before.index, before.columns], before)


@pytest.mark.parametrize("name", ["{} (conflicted copy)", "{} 2", "{}0"])
def test_a_copied_file_is_not_another_seed(name, configs, out):
    trial_id = sweep(configs[:1], out=out, first_seed=1, seeds=1)["trial_id"][0]
    shutil.copy(out / f"trials/{trial_id}.json", out / f"trials/{name.format(trial_id)}.json")
    assert list(read_results(out)["seed"]) == [1]
    assert list(sweep(configs[:1], out=out, first_seed=10, seeds=1)["seed"]) == [10]
    assert list(table(out)["seed"]) == ["1", "10"]


def flip_a_byte_of_the_arrays(content):
    return content[:70] + bytes([content[70] ^ 0xFF]) + content[71:]


@pytest.mark.parametrize("pattern", ["trials/*-1.npz", "trials/*-1.json", "graphs/*-1.npz"])
@pytest.mark.parametrize("damage", [None, lambda old: b"", lambda old: old[:-30], flip_a_byte_of_the_arrays])
def test_running_again_heals_a_missing_or_damaged_file(pattern, damage, configs, notes, out):
    before = sweep(configs[:1], out=out, seeds=2, save_graphs=True)
    (path,) = out.glob(pattern)
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    if pattern == "trials/*-1.npz":
        with pytest.raises(InputError, match="missing or damaged"):
            read_observations(out, before["trial_id"][1])

    for _ in range(2):
        pd.testing.assert_frame_equal(sweep(configs[:1], out=out, seeds=2, save_graphs=True), before)
    assert [name for name, _ in started(notes)] == ["gae-0", "gae-1", "gae-1"]
    assert read_observations(out, before["trial_id"][1])["scores"].tolist() == [1, 1, 1]
