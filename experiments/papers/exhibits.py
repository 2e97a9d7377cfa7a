"""A table or figure, declared as grids of trials and the way to lay their results out."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from jgraphatk.settings import TrialConfig
from jgraphatk.settings.tasks import WORST
from jgraphatk.sweeps import grid

LARGE_GRAPHS = ("pubmed", "cs", "physics")
QUICK_GRAPH = "synthetic:400"
_QUICK_LIMITS = {"max_epochs": 3, "attack_steps": 2, "rounds": 1, "samples": 100}


@dataclasses.dataclass(frozen=True)
class Scope:
    """How much to run, and where.

    Attributes:
      out: the folder for pages and pictures.
      quick: run in miniature, on the generated graph.
    """

    out: Path
    quick: bool = False

    @property
    def trials(self) -> Path:
        """The result folder."""
        return self.out / "trials"

    def dataset(self, name: str) -> str:
        return QUICK_GRAPH if self.quick else name

    def seeds(self, dataset: str) -> int:
        return 1 if self.quick else 3 if dataset in LARGE_GRAPHS else 10

    def configs(self, task: type[TrialConfig], axes: Mapping[str, Any]) -> list[TrialConfig]:
        """A grid. In miniature it keeps only its first config, with few epochs and steps."""
        configs = grid(task, **axes)
        return [_miniature(configs[0])] if self.quick else configs


@dataclasses.dataclass(frozen=True)
class Exhibit:
    """Mean ± std of some metrics over grids of trials.

    Attributes:
      name: what `--only` calls it.
      grids: for each grid, the value or the list of values of each setting.
      rows: the settings that name a row.
      columns: the settings that name a column.
      metrics: by heading, an expression over the columns of results.csv.
      drawn: also draw it, with a panel per column and metric and the last of `rows` on the axis.
    """

    name: str
    title: str
    task: type[TrialConfig]
    grids: Sequence[Mapping[str, Any]]
    rows: Sequence[str]
    columns: Sequence[str]
    metrics: Mapping[str, str]
    drawn: bool = False

    def configs(self, scope: Scope) -> list[TrialConfig]:
        return list(dict.fromkeys(config for axes in self.grids for config in scope.configs(self.task, axes)))


@dataclasses.dataclass(frozen=True)
class Special:
    """A table or figure that is not a summary of trials. `make` returns its Markdown."""

    name: str
    title: str
    make: Callable[[Scope], str]


def _miniature(config: TrialConfig) -> TrialConfig:
    limits: dict[str, Any] = {name: few for name, few in _QUICK_LIMITS.items() if name in config.resolved()}
    if config.attack == WORST:  # The portfolio has no setting that makes it short.
        limits["attack"] = "random"
    return dataclasses.replace(config, dataset=QUICK_GRAPH, **limits)
