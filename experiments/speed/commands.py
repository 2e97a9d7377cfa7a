"""Whole commands, from the start of Python to its end."""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from experiments.speed.timing import Timing, clock, per_call


def jgraphatk(
    file: str, effort: float, command: str, warm: bool = False, runs: int = 1, **flags: Any
) -> Timing:
    """Runs with an empty compilation cache or, if `warm`, with that of an earlier run."""
    arguments = [command, f"--dataset={file}", *(f"--{name}={value}" for name, value in flags.items())]
    with tempfile.TemporaryDirectory(dir=Path(file).parent) as scratch:

        def run(index: int) -> None:
            cache = f"{scratch}/cache{0 if warm else index}"
            python("-m", "jgraphatk", *arguments, f"--out={scratch}/{index}", JAX_COMPILATION_CACHE_DIR=cache)

        seconds = [clock(run, index) for index in range(warm + runs)]
    return Timing(statistics.median(seconds[warm:]), seconds[0] if warm else None)


def torch_pipeline(file: str, effort: float, style: str, seeds: int, runs: int = 1) -> Timing:
    """The `backdoor` command's work in PyTorch."""
    arguments = "-m", f"{__package__}.peers.pipeline", file, style, str(seeds)
    return Timing(statistics.median(clock(python, *arguments) for _ in range(runs)))


def show_help(file: str, effort: float) -> Timing:
    return per_call(lambda: python("-m", "jgraphatk", "--help"), effort)


def import_jax(file: str, effort: float) -> Timing:
    return per_call(lambda: python("-c", "import jax"), effort)


def python(*arguments: str, **environment: str) -> None:
    """Runs another Python to its end."""
    done = subprocess.run([sys.executable, *arguments], env=os.environ | environment, stdout=sys.stderr)
    if done.returncode:
        sys.exit(done.returncode)  # Its own last line is then the worker's.
