import os
import sys

import pytest

from jgraphatk.cli.main import main


@pytest.fixture
def run(capsys, tmp_path, tmp_path_factory, monkeypatch):
    """Runs the command in an empty folder, and returns its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", os.environ.copy())
    monkeypatch.setitem(os.environ, "XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp()))
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def run(line, *more):
        return main([*line.split(), *map(str, more)]), *capsys.readouterr()

    return run
