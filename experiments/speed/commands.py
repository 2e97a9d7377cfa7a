"""Whole commands, from the start of Python to its end."""

import hashlib
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from experiments.speed.timing import Timing, clock, per_call

_SAMPLE_GPU = (
    "nvidia-smi",
    "--query-gpu=index,utilization.gpu",
    "--format=csv,noheader,nounits",
    "--loop-ms=100",
)


def jgraphatk(
    file: str, effort: float, command: str, warm: bool = False, runs: int = 1, **flags: Any
) -> Timing:
    """Runs with an empty compilation cache or, if `warm`, with that of an earlier run of the command."""
    arguments = [command, f"--dataset={file}", *(f"--{name}={value}" for name, value in flags.items())]
    cache = Path(tempfile.gettempdir(), hashlib.sha256(str(arguments).encode()).hexdigest())

    def run() -> None:
        with tempfile.TemporaryDirectory() as out:
            python("-m", "jgraphatk", *arguments, f"--out={out}", JAX_COMPILATION_CACHE_DIR=str(cache))

    def timed() -> Timing:
        if not warm:
            shutil.rmtree(cache, ignore_errors=True)
        return _with_gpu_share(run) if os.environ["JAX_PLATFORMS"] == "cuda" else Timing(clock(run))

    if warm and not cache.exists():
        run()
    return sorted((timed() for _ in range(runs)), key=lambda timing: timing.seconds)[runs // 2]


def torch_pipeline(file: str, effort: float, style: str, seeds: int, runs: int = 1) -> Timing:
    """The `backdoor` command's work in PyTorch."""
    arguments = "-m", f"{__package__}.peers.pipeline", file, style, str(seeds)
    return Timing(statistics.median(clock(python, *arguments) for _ in range(runs)))


def show_help(file: str, effort: float) -> Timing:
    return per_call(lambda: python("-m", "jgraphatk", "--help"), effort)


def import_jax(file: str, effort: float) -> Timing:
    return per_call(lambda: python("-c", "import jax"), effort)


def version() -> str:
    """That of the package which a worker imports."""
    from jgraphatk import __version__

    return __version__


def python(*arguments: str, **environment: str) -> None:
    """Runs another Python to its end."""
    done = subprocess.run([sys.executable, *arguments], env=os.environ | environment, stdout=sys.stderr)
    if done.returncode:
        sys.exit(done.returncode)  # Its own last line is then the worker's.


def busy_share(samples: str) -> float:
    """The mean load of the busiest GPU, from lines of an index and a percentage."""
    loads: dict[str, list[float]] = {}
    for line in samples.split("\n")[:-1]:  # The last one may be cut short.
        index, percent = line.split(",")
        loads.setdefault(index, []).append(float(percent) / 100)
    return max(map(statistics.mean, loads.values()))


def _with_gpu_share(run: Callable[[], None]) -> Timing:
    with tempfile.TemporaryFile("w+") as samples, subprocess.Popen(_SAMPLE_GPU, stdout=samples) as sampler:
        try:
            seconds = clock(run)
        finally:
            sampler.terminate()
            sampler.wait()
        samples.seek(0)
        return Timing(seconds, gpu_busy=busy_share(samples.read()))
