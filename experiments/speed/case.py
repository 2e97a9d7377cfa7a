"""What a case of the benchmark is."""

import dataclasses
from typing import Any, NamedTuple

SPEED_UP, COST, SECONDS, GPU_BUSY = "speed-up", "cost", "seconds", "GPU busy"
AT_LEAST = (SPEED_UP, GPU_BUSY)  # The kinds of figure for which more is better.


class Work(NamedTuple):
    """One thing to time: `function(file, effort, **settings) -> Timing`, on the file of a graph."""

    function: str
    graph: str
    settings: tuple[tuple[str, Any], ...]
    on_baseline: bool = False  # With the package of another checkout.


def work(function: str, graph: str, **settings: Any) -> Work:
    """A `Work`. Equal ones are measured once per run."""
    return Work(function, graph, tuple(sorted(settings.items())))


class Yardstick(NamedTuple):
    """A figure about our side, and its goal.

    Attributes:
      kind: SPEED_UP over a peer that does the same work; COST in units of other work; or our own SECONDS or
        GPU_BUSY, which need no other work.
    """

    kind: str
    goal: float | None
    label: str = ""
    work: Work | None = None

    def is_met_by(self, figure: float) -> bool | None:
        if self.goal is None:
            return None
        return figure >= self.goal if self.kind in AT_LEAST else figure <= self.goal


def peer(label: str, work: Work, at_least: float | None = None) -> Yardstick:
    return Yardstick(SPEED_UP, at_least, label, work)


def unit(label: str, work: Work, at_most: float | None = None) -> Yardstick:
    return Yardstick(COST, at_most, label, work)


@dataclasses.dataclass(frozen=True)
class Case:
    """Our side of one job, and its yardsticks."""

    group: str
    title: str
    ours: Work
    yardsticks: list[Yardstick]

    @property
    def name(self) -> str:
        return f"{self.group}/{self.title}/{self.ours.graph}"

    @property
    def needs_baseline(self) -> bool:
        return any(each.work and each.work.on_baseline for each in self.yardsticks)
