"""The binaries that reproduce the papers, in miniature, and the rows that they recorded."""

import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from experiments import arena, hgb, imgia
from experiments.papers import rows
from experiments.papers.exhibits import Exhibit, Scope
from experiments.papers.layout import lay_out
from jgraphatk.cli import flags
from jgraphatk.settings import TASKS, BackdoorConfig
from jgraphatk.sweeps import grid, sweep

ROOT = Path(__file__).parents[2]
BINARIES = {"hgb": hgb, "imgia": imgia, "arena": arena}


@pytest.mark.parametrize("name", BINARIES)
def test_every_exhibit_is_made_in_miniature(name, tmp_path):
    command = [sys.executable, "-m", f"experiments.{name}", "--quick", f"--out={tmp_path}"]
    subprocess.run(command, cwd=ROOT, check=True)
    sections = (tmp_path / f"{name}.md").read_text(encoding="utf-8").split("\n## ")[1:]
    assert len(sections) == len(BINARIES[name].EXHIBITS)
    for section in sections:
        images = re.findall(r"\]\((.+\.png)\)", section)
        assert images or re.search(r"\| -?\d+\.\d+", section), section
        assert all((tmp_path / image).exists() for image in images)


def test_a_table_by_hand(tmp_path):
    exhibit = Exhibit(
        "t", "", BackdoorConfig, [{"dataset": ["cora", "cs"]}], ["model"], ["dataset"], {"": "auc_clean"}
    )
    trials = pd.DataFrame({"command": "backdoor --dataset=cora", "auc_clean": [0.9, 0.92, 0.94]})
    assert (
        lay_out(exhibit, Scope(tmp_path), trials, "t").splitlines()[2]
        == "| gae | 3 | 92.0 ± 2.0 (90.3) | – (92.4) |"
    )


def config_of(command):
    task, *arguments = command.split()
    kind = TASKS[task].config
    [config] = grid(kind, **flags.axes(kind, flags.parse(task, [kind], arguments)))
    return config


def test_each_recorded_command_means_the_same_settings_today():
    for command in {*rows.recorded()["command"], *(command for command, _ in rows.reported())}:
        config = config_of(command)
        assert rows.command(config.task, config.resolved()) == command


@pytest.mark.parametrize(
    ("command", "figures"),
    [
        ("backdoor --dataset=cora", ["auc_clean", "auc_backdoored", "asr", "asr_no_trigger"]),
        (
            "certify --dataset=citeseer --largest_component=True --attack=none --edges_per_fake=4",
            ["accuracy_clean", "accuracy_smoothed", "accuracy_certified", "accuracy_mlp"],
        ),
    ],
)
def test_a_recorded_row_comes_out_again(command, figures, real_data, tmp_path):
    [again] = sweep(config_of(command), out=tmp_path, seeds=1)[figures].to_numpy()
    recorded = rows.recorded().set_index(["command", "seed"]).loc[(command, 0), figures]
    # Other hardware rounds sums differently, which can move the epoch at which a training stops.
    assert list(again) == pytest.approx(list(recorded), abs=0.01)


@pytest.mark.parametrize("name", BINARIES)
def test_the_docs_tables_are_those_of_the_recorded_rows(name, tmp_path):
    page, trials = (ROOT / "docs" / "results" / f"{name}.md").read_text(encoding="utf-8"), rows.recorded()
    for exhibit in BINARIES[name].EXHIBITS:
        if isinstance(exhibit, Exhibit) and not exhibit.drawn:
            assert lay_out(exhibit, Scope(tmp_path), trials, "") in page, exhibit.name
