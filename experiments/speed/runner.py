"""Measures each piece of work once per run, in its own process."""

from pathlib import Path
from typing import NamedTuple

from experiments.speed import worker
from experiments.speed.case import Work

_EFFORT, _QUICK_EFFORT = 1.0, 0.02


class Measurement(NamedTuple):
    """A `Timing`, and the peak memory of its whole process or, on a GPU, of its arrays there."""

    seconds: float
    first_seconds: float | None
    peak_gb: float | None


class Runner:
    """Gives every side the same file of a graph, which it writes to `scratch` when first needed."""

    def __init__(self, scratch: Path, quick: bool, device: str) -> None:
        self._scratch, self._quick, self._device = scratch, quick, device
        self._measured: dict[Work, Measurement] = {}

    def measure(self, work: Work) -> Measurement:
        if work not in self._measured:
            file = self._scratch / f"{work.graph}.npz"
            if not file.exists():
                worker.call("graphs:export", name=work.graph, file=str(file), quick=self._quick)
            settings = dict(work.settings) | {"effort": _QUICK_EFFORT if self._quick else _EFFORT}
            timing, peak_gb = worker.call(work.function, self._device, file=str(file), **settings)
            self._measured[work] = Measurement(timing[0], timing[1], peak_gb)
        return self._measured[work]
