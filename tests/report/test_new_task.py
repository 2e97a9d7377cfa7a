"""A task is one file and one entry of the table."""

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from jgraphatk.errors import InputError
from jgraphatk.report import write_report

COMMAND = """
import sys
from jgraphatk.settings import TASKS
from vote_task import VOTE
TASKS["vote"] = VOTE
from jgraphatk.cli.main import main
status = main()
print("imported:", sorted({"jax", "matplotlib"} & set(sys.modules)))
sys.exit(status)
"""


def test_a_new_task_gets_its_command_help_tables_finding_curves_and_audit(tmp_path):
    def run(line):
        paths = os.pathsep.join([str(Path(__file__).parent), *sys.path])
        environment = os.environ | {"PYTHONPATH": paths, "PYTHONUTF8": "1"}
        command = [sys.executable, "-c", COMMAND, *line.split()]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, encoding="utf-8")
        assert done.returncode == 0, done.stderr
        return done.stdout

    assert "falsify labels against a vote" in run("--help")
    flags = run("vote --help")
    assert "--liars=20" in flags and "imported: []" in flags

    line = "vote --dataset=synthetic:200 --liars=20,40 --seeds=4"
    printed = run(line)
    assert run(line) == printed.replace("['jax']", "[]")
    assert "imported: ['matplotlib']" in run("report")
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    table = (tmp_path / "out" / "report" / "vote-votes.md").read_text(encoding="utf-8")
    for _, seeds in pd.read_csv(tmp_path / "out" / "results.csv").groupby("liars")["accuracy_random"]:
        figure = f"{100 * seeds.mean():.1f} ± {100 * seeds.std():.1f}"
        assert figure in printed and figure in page and figure in table
    assert "The attack sways the vote, more than random changes do." in page
    assert (tmp_path / "out" / "report" / "vote-by-liars.pdf").exists()

    assert "The worst attack on vote sways the vote." in run(
        "audit --task=vote --dataset=synthetic:200 --out=audit"
    )
    assert set(pd.read_csv(tmp_path / "audit" / "report" / "vote-audit.csv")["liars"]) == {30, 60}

    with pytest.raises(InputError, match="vote"):
        write_report(tmp_path / "out")  # In this process, the table lacks the entry.
