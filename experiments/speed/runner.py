"""Measures each piece of work once per run, in its own process."""

import functools
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from experiments.speed import worker
from experiments.speed.case import Work

_EFFORT, _QUICK_EFFORT = 1.0, 0.02
# No peer reads these, and generating them is quicker than writing and reading a file.
_UNSAVED = {"1m": "synthetic:1000000:degree=20", "10m": "synthetic:10000000:degree=20"}


class Measurement(NamedTuple):
    """A `Timing`, and the peak memory of its whole process or, on a GPU, of its arrays there."""

    seconds: float
    first_seconds: float | None = None
    gpu_busy: float | None = None
    peak_gb: float | None = None


class Runner:
    """Gives every side the same file of a graph, which it writes to `scratch` when first needed.

    Args:
      files: the user's graphs by name.
      baseline: another checkout of the project.
    """

    def __init__(
        self, scratch: Path, quick: bool, device: str, files: Mapping[str, str], baseline: Path | None
    ) -> None:
        self._scratch, self._quick, self._device, self._files = scratch, quick, device, files
        self._measured: dict[Work, Measurement] = {}
        self._spares: dict[tuple[str, str, bool], subprocess.Popen[str]] = {}
        if baseline:  # Its package alone, since both sides must be timed by this checkout's benchmark.
            (scratch / "baseline").mkdir()
            (scratch / "baseline" / "jgraphatk").symlink_to(baseline.resolve() / "jgraphatk")

    def measure(self, work: Work) -> Measurement:
        if work not in self._measured:
            settings = dict(work.settings) | {"effort": _QUICK_EFFORT if self._quick else _EFFORT}
            settings["file"] = self._file(work.graph)
            timing, peak_gb = self._call(work.function, self._device, work.on_baseline, settings)
            self._measured[work] = Measurement(*timing)._replace(peak_gb=peak_gb)
        return self._measured[work]

    @functools.cached_property
    def baseline_version(self) -> str:
        return str(self._call("commands:version", "cpu", True, {}).value)

    def close(self) -> None:
        for spare in self._spares.values():
            spare.kill()
            spare.communicate()

    def _file(self, graph: str) -> str:
        if graph in _UNSAVED and not self._quick:
            return _UNSAVED[graph]
        file = self._scratch / f"{graph}.npz"
        if not file.exists():
            settings = {"dataset": self._files.get(graph, graph), "file": str(file), "quick": self._quick}
            self._call("graphs:export", "cpu", False, settings)
        return str(file)

    def _call(self, path: str, device: str, on_baseline: bool, arguments: dict[str, Any]) -> worker.Reply:
        module, function = path.split(":")
        first, kind = self._scratch / "baseline" if on_baseline else None, (module, device, on_baseline)
        environment = worker.fair_environment(device, first) | {"TMPDIR": str(self._scratch)}
        process = self._spares.pop(kind, None) or worker.start(module, environment)
        if self._device == "gpu":  # The host has cores to spare, so the next worker may do its imports now.
            self._spares[kind] = worker.start(module, environment)
        return worker.call(process, function, **arguments)
