"""What a case of the benchmark is."""

import dataclasses
from typing import Any, NamedTuple


class Work(NamedTuple):
    """One thing to time: `function(file, effort, **settings) -> Timing`, on the file of a graph."""

    function: str
    graph: str
    settings: tuple[tuple[str, Any], ...]


def work(function: str, graph: str, **settings: Any) -> Work:
    """A `Work`. Equal ones are measured once per run."""
    return Work(function, graph, tuple(sorted(settings.items())))


class Yardstick(NamedTuple):
    """What we are held against.

    Attributes:
      is_peer: a peer does the same work, and the ratio is our speed-up, which should be at least `goal`.
        A baseline does other work, and the ratio is our cost in its units, which should be at most `goal`.
    """

    label: str
    work: Work
    is_peer: bool
    goal: float | None

    def ratio(self, ours: float, theirs: float) -> float:
        return theirs / ours if self.is_peer else ours / theirs

    def is_met_by(self, ratio: float) -> bool | None:
        if self.goal is None:
            return None
        return ratio >= self.goal if self.is_peer else ratio <= self.goal


def peer(label: str, work: Work, at_least: float | None = None) -> Yardstick:
    return Yardstick(label, work, True, at_least)


def baseline(label: str, work: Work, at_most: float | None = None) -> Yardstick:
    return Yardstick(label, work, False, at_most)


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
