"""The stages of a trial: timed, and done once for all trials that share them."""

import time
from collections.abc import Callable, Hashable, Mapping
from typing import Any, TypeVar

import jax

from jgraphatk.training.progress import following

Value = TypeVar("Value")


class Stages:
    """Runs the stages of trials, and keeps those of the latest graph and seed for the trials that follow.

    A grid therefore does shared work once if it varies the graph and the seed slowest.

    Args:
      progress: called with a stage's name when it starts, and with the steps of long work inside it.
    """

    def __init__(self, progress: Callable[[str], None] = lambda stage: None) -> None:
        self._progress = progress
        self._scope: Hashable = None
        self._kept: dict[Hashable, tuple[Any, dict[str, float]]] = {}
        self._seconds: dict[str, float] = {}
        self._counted = 0.0  # Seconds of finished stages; taking them off leaves inner stages out.

    def start_trial(self, *scope: Hashable) -> None:
        """Resets the timings, and forgets the stages of any other scope, such as another graph or seed."""
        self._seconds = {}
        if self._scope != scope:
            self._scope, self._kept = scope, {}

    def run(self, name: str, settings: Mapping[str, Hashable] | None, work: Callable[[], Value]) -> Value:
        """work(), or its earlier result under the same name and settings. None means that nothing is kept."""
        identity = None if settings is None else (name, frozenset(settings.items()))
        value, seconds = self._kept.get(identity) or self._timed(name, work)
        if identity is not None:
            self._kept[identity] = value, seconds
        self._seconds |= seconds
        return value

    def timings(self) -> dict[str, float]:
        """This trial's stages, each without those inside it. A shared one shows what it took when it ran."""
        return {f"seconds_{name}": round(seconds, 4) for name, seconds in self._seconds.items()}

    def _timed(self, name: str, work: Callable[[], Value]) -> tuple[Value, dict[str, float]]:
        self._progress(name)
        outer, self._seconds = self._seconds, {}
        start = time.perf_counter() - self._counted
        with following(lambda step: self._progress(f"{name}, {step}")):
            value = jax.block_until_ready(work())
        own = time.perf_counter() - self._counted - start
        self._counted += own
        inner, self._seconds = self._seconds, outer
        return value, inner | {name: own}
