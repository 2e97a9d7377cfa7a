"""What the two tasks' trials share: their result, and stages that are timed and done once."""

import dataclasses
import time
from collections.abc import Callable, Hashable, Mapping
from typing import Any, TypeVar

import flax
import jax
import numpy as np
import optax
import scipy
from jaxtyping import PRNGKeyArray

import jgraphatk
from jgraphatk.defenses import Defense
from jgraphatk.graph import Graph
from jgraphatk.keys import stream
from jgraphatk.settings import TrialConfig

Value = TypeVar("Value")


@dataclasses.dataclass(frozen=True, eq=False)
class Trial:
    """The result of one seed of one config.

    Attributes:
      record: its row of results.csv.
      graph: the attacked graph; for a backdoor, the poisoned training graph.
      arrays: the splits and triggers with which other code can replay the trial.
      observations: per-node or per-pair values behind the record, for figures.
    """

    record: dict[str, Any]
    graph: Graph
    arrays: dict[str, np.ndarray]
    observations: dict[str, np.ndarray]


class Stages:
    """Runs the stages of trials, and keeps those of the latest graph and seed for the trials that follow.

    A grid therefore does shared work once if it varies the graph and the seed slowest.

    Args:
      progress: called with a stage's name when it starts.
    """

    def __init__(self, progress: Callable[[str], None] = lambda stage: None) -> None:
        self._progress = progress
        self._scope: Hashable = None
        self._kept: dict[Hashable, tuple[Any, dict[str, float]]] = {}
        self._seconds: dict[str, float] = {}
        self._counted = (
            0.0  # Seconds that belong to finished stages; taking them off leaves inner stages out.
        )

    def start_trial(self, graph: Graph, seed: int) -> None:
        """Resets the timings, and forgets the stages of any other graph or seed."""
        self._seconds = {}
        if self._scope != (graph.digest, seed):
            self._scope, self._kept = (graph.digest, seed), {}

    def run(self, name: str, settings: Mapping[str, Hashable] | None, work: Callable[[], Value]) -> Value:
        """work(), or its earlier result under the same name and settings. None means that nothing is kept."""
        identity = None if settings is None else (name, frozenset(settings.items()))
        value, seconds = self._kept.get(identity) or self._timed(name, work)
        if identity is not None:
            self._kept[identity] = value, seconds
        self._seconds |= seconds
        return value

    def timings(self) -> dict[str, float]:
        """This trial's stages. A shared stage shows what it took when it ran, without the stages inside it."""
        return {f"seconds_{name}": round(seconds, 4) for name, seconds in self._seconds.items()}

    def _timed(self, name: str, work: Callable[[], Value]) -> tuple[Value, dict[str, float]]:
        self._progress(name)
        outer, self._seconds = self._seconds, {}
        start = time.perf_counter() - self._counted
        value = jax.block_until_ready(work())
        own = time.perf_counter() - self._counted - start
        self._counted += own
        inner, self._seconds = self._seconds, outer
        return value, inner | {name: own}


def member_keys(key: PRNGKeyArray, name: str, defense: Defense) -> list[PRNGKeyArray]:
    """A key of the named stream for each model of a defence."""
    return [stream(key, f"{name} {member}") for member in range(defense.members)]


def describe(graph: Graph, config: TrialConfig, seed: int, split_digest: str) -> dict[str, Any]:
    """The columns that say which trial a record is."""
    leading = {name: getattr(config, name) for name in ("dataset", "model", "attack", "defense")}
    return (
        leading | {"seed": seed} | config.resolved() | {"data_hash": graph.digest, "split_hash": split_digest}
    )


def environment() -> dict[str, str]:
    """The columns that say what computed a record."""
    versions = {
        f"{library.__name__}_version": library.__version__
        for library in (jgraphatk, jax, flax, optax, np, scipy)
    }
    return versions | {"device": jax.devices()[0].device_kind}
