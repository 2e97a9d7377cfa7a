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
DEVICES = {
    "cpu": {"JAX_PLATFORMS": "cpu", "CUDA_VISIBLE_DEVICES": ""},
    # PyTorch multiplies in full float32 by default, as our commands do.
    "gpu": {"JAX_PLATFORMS": "cuda", "JAX_DEFAULT_MATMUL_PRECISION": "float32"},
}
_MAXRSS_BYTES = 1 if sys.platform == "darwin" else 1024


class WorkerError(RuntimeError):
    """A worker ended without a result."""


class Reply(NamedTuple):
    """A function's value, and the peak memory of its process or of any that it started.

    On a GPU the peak is that of the process's own arrays there, and None if it has none.
    """

    value: Any
    peak_gb: float | None


def fair_environment(device: str = "cpu") -> dict[str, str]:
    """This process's environment, changed to give every side that device and all cores, and no cache."""
    kept = {name: value for name, value in os.environ.items() if not _UNFAIR.fullmatch(name)}
    paths = [str(Path(__file__).parents[2]), *filter(None, [kept.get("PYTHONPATH")])]
    return kept | DEVICES[device] | {"PYTHONPATH": os.pathsep.join(paths)}


def call(function: str, device: str = "cpu", **arguments: Any) -> Reply:
    """Runs `module:function` of this package in a worker. Arguments and value travel as JSON."""
    command = [sys.executable, "-m", __name__, f"{__package__}.{function}", json.dumps(arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=fair_environment(device))
    if done.returncode:
        last_words = done.stderr.strip().rpartition("\n")[2]
        raise WorkerError(f"{function} ended with status {done.returncode}: {last_words}")
    return Reply(*json.loads(done.stdout.splitlines()[-1]))


def _serve(function: str, arguments: str) -> None:
    with contextlib.redirect_stdout(sys.stderr):
        value = pkgutil.resolve_name(function)(**json.loads(arguments))
    peak = _host_peak() if os.environ["JAX_PLATFORMS"] == "cpu" else _gpu_peak()
    print(json.dumps(Reply(value, peak / 1e9 or None)))


def _host_peak() -> int:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return max(usage.ru_maxrss for usage in usages) * _MAXRSS_BYTES


def _gpu_peak() -> int:
    if torch := sys.modules.get("torch"):
        return int(torch.cuda.max_memory_allocated())
    if jax := sys.modules.get("jax"):
        return int(jax.devices()[0].memory_stats()["peak_bytes_in_use"])
    return 0


if __name__ == "__main__":
    _serve(*sys.argv[1:])
