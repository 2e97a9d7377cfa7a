import sys
from pathlib import Path

import pytest

from jgraphatk.sweeps import grid

# By a name that worker processes can import too.
sys.path.append(str(Path(__file__).parent))
import toy_trials  # noqa: E402


@pytest.fixture
def notes(tmp_path):
    (tmp_path / "notes").mkdir()
    return tmp_path / "notes"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def configs(notes):
    return grid(toy_trials.ToyConfig, model=["gae", "vgae"], notes=str(notes))


@pytest.fixture
def start(notes, out, tmp_path, monkeypatch):
    """Starts the command on the trials of `configs`, and kills whatever is left of it after the test."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    processes = []

    def start(*arguments):
        processes.append(toy_trials.start("--model=gae,vgae", f"--notes={notes}", f"--out={out}", *arguments))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()
