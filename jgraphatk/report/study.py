"""The trials of one task, arranged so that only like is set beside like."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import pandas as pd

from jgraphatk.report.intervals import Paired, paired
from jgraphatk.settings import TrialConfig
from jgraphatk.settings.methods import NONE, is_import_path
from jgraphatk.settings.tasks import Chance, Task
from jgraphatk.sweeps import label_columns, shared_settings, summarize
from jgraphatk.sweeps.summary import ORIGIN_COLUMNS, as_setting, own_columns, task_of
from jgraphatk.text import printable, shorten

LABEL_ACCESS = "attacker_labels"
_METHODS = ("attack", "defense")
_SLOWEST = ("data", "protocol", "knowledge", "budget", "threat", "goal")
_LONGEST_VALUE = 120
_LEAST_SKILL = 0.1  # Of the way from chance to a perfect score.
_PHRASES = {
    "dataset": "{}",
    "model": "{}",
    "attack": "{}",
    "defense": "{} defence",
    LABEL_ACCESS: "{} labels",
}
_ABSENT = {"attack": "no attack", "defense": "no defence"}


@dataclasses.dataclass(frozen=True, eq=False)
class Setup:
    """The trials that differ only in their seed. Nothing is ever averaged over more than one setup.

    Attributes:
      settings: every setting that had an effect, and the hashes of the data and code.
      summary: `n`, `failed`, and each figure's mean and std, as `sweeps.summarize` gives them.
      trials: the rows of those that finished, indexed by seed.
      errors: the causes of those that failed, indexed by seed.
    """

    settings: Mapping[str, Any]
    summary: Mapping[str, Any]
    trials: pd.DataFrame
    errors: pd.Series

    @property
    def is_attacked(self) -> bool:
        return bool(self.settings["attack"] != NONE)

    @property
    def is_defended(self) -> bool:
        return bool(self.settings["defense"] != NONE)

    @property
    def is_adapted(self) -> bool:
        """Whether its attack was optimised against the whole pipeline; no for rows that do not say."""
        return self.mean("adapted") > 0

    @property
    def defense_price(self) -> Paired:
        """The clean score with the defence minus that without it, which every trial measures itself."""
        cost = self.values("defense_cost")
        return paired(0 * cost, cost)

    def mean(self, metric: str) -> float:
        """Over the seeds; NaN for a figure that this setup lacks."""
        return float(self.summary.get(f"{metric}_mean", math.nan))

    def std(self, metric: str) -> float:
        return float(self.summary.get(f"{metric}_std", math.nan))

    def has(self, metric: str) -> bool:
        return not math.isnan(self.mean(metric))

    def values(self, metric: str) -> pd.Series:
        """A figure by seed."""
        return self.trials[metric].astype(float) if self.has(metric) else pd.Series(dtype=float)

    def text(self, name: str) -> str:
        """A column that all seeds share, such as the name of a class."""
        return as_text(next(iter(self.trials.get(name, pd.Series()).dropna()), None))

    def difference(self, metric: str, control: str) -> Paired:
        """metric − control, paired by seed."""
        return paired(self.values(metric), self.values(control))

    def is_at(self, chance: Chance) -> bool:
        """Whether the clean model's lead over chance is slight, or within two standard errors of none."""
        score = self.values(chance.score)
        lead = score - (self.values(chance.level) if isinstance(chance.level, str) else chance.level)
        return bool(lead.mean() <= _LEAST_SKILL * (1 - score + lead).mean() or lead.mean() <= 2 * lead.sem())

    def pick(self, names: Iterable[str]) -> dict[str, Any]:
        """Those of the named settings that apply to this setup."""
        return {name: self.settings[name] for name in names if name in self.settings}

    def describe(self, names: Iterable[str]) -> str:
        """For example "cora, gcn, imgia, true labels, node_ratio=0.02"."""
        return describe(self.pick(names))


@dataclasses.dataclass(frozen=True, eq=False)
class Study:
    """All the setups of one task.

    Attributes:
      setups: in the order of their settings, never of their results.
      swept: the settings and hashes that tell the setups apart, the slowest to vary first.
      fixed: the settings that they share and that a reader must be told.
    """

    task: Task
    setups: list[Setup]
    swept: list[str]
    fixed: dict[str, Any]

    @property
    def name(self) -> str:
        return self.task.config.task

    @property
    def naming(self) -> list[str]:
        """The settings that name a setup in full."""
        return list(dict.fromkeys([*_PHRASES, *self.swept, *self.fixed]))

    def variant(self, method: str) -> list[str]:
        """`attack` or `defense`, the swept options of its methods, and the code if one is a user's own."""
        own = ["code_hash"] * any(is_import_path(setup.settings[method]) for setup in self.setups)
        options = *_options(self.task.config, method), *own_columns(self.swept, method), *own
        return [method, *(name for name in options if name in self.swept)]

    def groups(self, apart_from: Collection[str]) -> list[list[Setup]]:
        """The finished setups, grouped so that those of a group differ only in the named settings."""
        names = [name for name in self.swept if name not in apart_from]
        groups: dict[tuple[Any, ...], list[Setup]] = {}
        for setup in self.setups:
            if len(setup.trials):
                groups.setdefault(tuple(setup.pick(names).items()), []).append(setup)
        return list(groups.values())

    def in_groups(self, *groups: str) -> list[str]:
        """The settings of those groups, with the swept ones of users' own methods among them."""
        names = [name for name, known in self.task.config.settings().items() if known.group in groups]
        return names + own_columns(self.swept, f"(?:{'|'.join(names)})")

    def plainest_first(self) -> list[Setup]:
        """The setups, with the finished and attacked ones nearest to the defaults first."""

        def distance(setup: Setup) -> tuple[bool, bool, int]:
            return setup.trials.empty, not setup.is_attacked, len(self.task.config.changed(setup.settings))

        return sorted(self.setups, key=distance)


def make_study(results: pd.DataFrame) -> Study:
    """Arranges the rows of one task, as `sweeps.read_results` gives them."""
    config = task_of(results).config
    names = [*config.settings(), *own_columns(results)]
    figures = [name for name in results.select_dtypes("number") if name not in names]
    summaries = summarize(results, figures).to_dict("index")
    setups = []
    for config_id, rows in results.set_index("seed").sort_index().groupby("config_id"):
        first, failed = rows.iloc[0].dropna(), rows["error"] != ""
        settings = {name: as_setting(config, name, first[name]) for name in names if name in first}
        origin = {name: first.get(name, "") for name in ORIGIN_COLUMNS}
        setups.append(Setup(settings | origin, summaries[config_id], rows[~failed], rows["error"][failed]))

    swept = [
        name for name in label_columns(results) if len({setup.settings.get(name) for setup in setups}) > 1
    ]
    fixed = shared_settings(results)
    for setup in setups:
        fixed = setup.pick(name for name in _PHRASES if name not in swept) | fixed
    # Attacks and defences vary fastest, so that the rows that may be compared stand together.
    last = [name for m in _METHODS for name in (m, *_options(config, m), *own_columns(swept, m))]
    first = [name for group in _SLOWEST for name, known in config.settings().items() if known.group == group]
    middle = [name for name in swept if name not in (*first, *last)]
    order = [name for name in (*first, *middle, *last) if name in swept]
    setups.sort(key=lambda setup: [_rank(config, name, setup.settings.get(name)) for name in order])
    fixed = {name: fixed[name] for name in (*_PHRASES, *fixed) if name in fixed}
    return Study(task_of(results), setups, order, fixed)


def describe(settings: Mapping[str, Any]) -> str:
    """Settings in a few words."""
    return ", ".join(
        _ABSENT[name]
        if name in _ABSENT and value == NONE
        else _PHRASES.get(name, f"{name}={{}}").format(as_text(value))
        for name, value in settings.items()
    )


def as_text(value: Any) -> str:
    """A setting's value on one line of bounded length; a dash where it does not apply."""
    return "–" if value is None else shorten(printable(value), _LONGEST_VALUE)


def counted(count: float, noun: str) -> str:
    """For example "1 seed" or "1,200 edges"."""
    return f"{count:,.0f} {noun}{'' if round(count) == 1 else 's'}"


def _options(config: type[TrialConfig], method: str) -> list[str]:
    settings = config.settings()
    offered = {name for entry in (settings[method].methods or {}).values() for name in entry.defaults}
    return [name for name in settings if name in offered and settings[name].group == settings[method].group]


def _rank(config: type[TrialConfig], name: str, value: Any) -> tuple[Any, ...]:
    """Sorts blanks first, our own words as `--help` lists them, and anything else by value."""
    described = config.settings().get(name)
    words = list(described.methods or described.choices) if described else []
    place = words.index(value) if value in words else len(words) + isinstance(value, str)
    return () if value is None else (place, value)
