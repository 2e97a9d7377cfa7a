"""Whole commands, from the start of Python to its end."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from experiments.speed.timing import Timing, clock, per_call


def jgraphatk(file: str, effort: float, command: str, warm: bool = False, **flags: Any) -> Timing:
    """One run with an empty compilation cache or, if `warm`, a second one with the cache of the first."""
    arguments = [command, f"--dataset={file}", *(f"--{name}={value}" for name, value in flags.items())]
    with tempfile.TemporaryDirectory(dir=Path(file).parent) as scratch:

        def run(out: str) -> None:
            cache = f"{scratch}/cache"
            _python("-m", "jgraphatk", *arguments, f"--out={scratch}/{out}", JAX_COMPILATION_CACHE_DIR=cache)

        first = clock(run, "first")
        return Timing(clock(run, "second"), first) if warm else Timing(first)


def torch_pipeline(file: str, effort: float, style: str, seeds: int) -> Timing:
    """One run of the `backdoor` command's work in PyTorch."""
    return Timing(clock(_python, "-m", f"{__package__}.peers.pipeline", file, style, str(seeds)))


def show_help(file: str, effort: float) -> Timing:
    return per_call(lambda: _python("-m", "jgraphatk", "--help"), effort)


def import_jax(file: str, effort: float) -> Timing:
    return per_call(lambda: _python("-c", "import jax"), effort)


def _python(*arguments: str, **environment: str) -> None:
    done = subprocess.run([sys.executable, *arguments], env=os.environ | environment, stdout=sys.stderr)
    if done.returncode:
        sys.exit(done.returncode)  # Its own last line is then the worker's.
