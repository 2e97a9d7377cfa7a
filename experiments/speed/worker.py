"""Calls one function in a fresh process, so that no side inherits another's threads, caches or memory."""

import contextlib
import importlib
import json
import os
import re
import resource
import subprocess
import sys
from collections.abc import Mapping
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


def fair_environment(device: str = "cpu", first: Path | None = None) -> dict[str, str]:
    """This process's environment, changed to give every side that device and all cores, and no cache.

    Packages in the folder `first` take the place of this checkout's.
    """
    kept = {name: value for name, value in os.environ.items() if not _UNFAIR.fullmatch(name)}
    paths = map(str, filter(None, [first, Path(__file__).parents[2], kept.get("PYTHONPATH")]))
    # Without a safe path, the current folder's packages would come before all of these.
    return kept | DEVICES[device] | {"PYTHONPATH": os.pathsep.join(paths), "PYTHONSAFEPATH": "1"}


def start(module: str, environment: Mapping[str, str]) -> subprocess.Popen[str]:
    """A worker that imports a module of this package, and then waits for its one call."""
    command, pipe = [sys.executable, "-m", __name__, f"{__package__}.{module}"], subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True, env=environment)


def call(worker: subprocess.Popen[str], function: str, **arguments: Any) -> Reply:
    """Runs a function of the worker's module. Arguments and value travel as JSON."""
    output, errors = worker.communicate(json.dumps([function, arguments]))
    if worker.returncode:
        last_words = errors.strip().rpartition("\n")[2]
        raise WorkerError(f"{function} ended with status {worker.returncode}: {last_words}")
    return Reply(*json.loads(output.splitlines()[-1]))


def _serve(module: str) -> None:
    with contextlib.redirect_stdout(sys.stderr):
        imported = importlib.import_module(module)
        function, arguments = json.load(sys.stdin)
        value = getattr(imported, function)(**arguments)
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
