"""Calls one function in a fresh process, so that no side inherits another's threads, caches or memory."""

import contextlib
import json
import os
import pkgutil
import re
import resource
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

# Limits on threads, and whatever would cache, slow or split JAX.
_UNFAIR = re.compile(r".*_NUM_THREADS|OMP_.*|JAX_.*|XLA_FLAGS")
_MAXRSS_BYTES = 1 if sys.platform == "darwin" else 1024


class WorkerError(RuntimeError):
    """A worker ended without a result."""


class Reply(NamedTuple):
    """A function's value, and the peak memory of its process or of any that it started."""

    value: Any
    peak_gb: float


def fair_environment() -> dict[str, str]:
    """This process's environment, changed so that every side has all cores and no compilation cache."""
    kept = {name: value for name, value in os.environ.items() if not _UNFAIR.fullmatch(name)}
    paths = [str(Path(__file__).parents[2]), *filter(None, [kept.get("PYTHONPATH")])]
    return kept | {"JAX_PLATFORMS": "cpu", "PYTHONPATH": os.pathsep.join(paths)}


def call(function: str, **arguments: Any) -> Reply:
    """Runs `module:function` of this package in a worker. Arguments and value travel as JSON."""
    command = [sys.executable, "-m", __name__, f"{__package__}.{function}", json.dumps(arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=fair_environment())
    if done.returncode:
        last_words = done.stderr.strip().rpartition("\n")[2]
        raise WorkerError(f"{function} ended with status {done.returncode}: {last_words}")
    return Reply(*json.loads(done.stdout.splitlines()[-1]))


def _serve(function: str, arguments: str) -> None:
    with contextlib.redirect_stdout(sys.stderr):
        value = pkgutil.resolve_name(function)(**json.loads(arguments))
    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    print(json.dumps(Reply(value, peak * _MAXRSS_BYTES / 1e9)))


if __name__ == "__main__":
    _serve(*sys.argv[1:])
