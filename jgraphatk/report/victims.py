"""Each pipeline with all the attacks that were run on it, and the worst of them in each seed."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pandas as pd

from jgraphatk.report.intervals import Paired, paired
from jgraphatk.report.study import Setup, Study, as_text, describe
from jgraphatk.settings.methods import is_import_path
from jgraphatk.settings.tasks import WORST, Measure
from jgraphatk.sweeps.summary import ORIGIN_COLUMNS

_PIPELINE_GROUPS = ("model", "training", "hardware", "defense")


@dataclasses.dataclass(frozen=True, eq=False)
class Victim:
    """A model with its defence, on one graph and under one budget and threat model.

    Attributes:
      settings: those that tell it from the other pipelines of its study.
      attacks: the setups that attacked it, with their attacks' names. Those at their defaults come first.
      sample: one of its setups, finished if any is, for what they all share.
    """

    name: str
    settings: Mapping[str, Any]
    attacks: Mapping[Setup, str]
    sample: Setup
    _worst: dict[Measure, pd.DataFrame] = dataclasses.field(default_factory=dict)

    @property
    def is_adapted(self) -> bool:
        """Whether any attack was optimised against the whole pipeline."""
        return any(setup.is_adapted for setup in self.attacks)

    @property
    def caveat(self) -> str:
        """Why its worst case may be too mild, if there is a reason."""
        if not self.is_adapted:
            return "No attack was adapted to it, so it may be much weaker than it looks here."
        if not any(setup.settings["attack"] == WORST and setup.is_adapted for setup in self.attacks):
            return "Only single attacks were adapted to it, and --attack=worst may do more harm."
        return ""

    def worst(self, measure: Measure) -> pd.DataFrame:
        """Each seed's most harmful trial: `value`, `baseline`, `winner`, `masked_gradient` and `trial_id`.

        The seeds are those of the attack with the most harmful mean. Seeds that only weaker attacks ran
        would make the worst case look milder than that attack.
        """
        if measure not in self._worst:
            self._worst[measure] = self._find_worst(measure)
        return self._worst[measure]

    def _find_worst(self, measure: Measure) -> pd.DataFrame:
        ran = [setup for setup in self.attacks if setup.has(measure.attacked)]
        columns = {measure.attacked: "value", measure.clean: "baseline"}
        columns |= {name: name for name in ("masked_gradient", "trial_id")}
        if not ran:
            return pd.DataFrame(columns=[*columns.values(), "winner"])
        rows = pd.concat(
            setup.trials.reindex(columns=list(columns)).assign(winner=_winners(setup, self.attacks[setup]))
            for setup in ran
        ).rename(columns=columns)
        rows = rows.sort_values("value", ascending=measure.harm < 0, kind="stable")
        strongest = max(ran, key=lambda setup: measure.harm * setup.mean(measure.attacked))
        return rows[~rows.index.duplicated()].loc[strongest.trials.index]


@dataclasses.dataclass(frozen=True, eq=False)
class Arena:
    """The pipelines and attacks that may be ranked, because they share all other settings.

    Attributes:
      conditions: those other settings, as far as they vary in the study.
      measure: the one by which attacks are judged here.
      victims: also those that were only trained, such as an MLP.
    """

    conditions: Mapping[str, Any]
    measure: Measure
    victims: list[Victim]

    def defense_effects(self, study: Study, victim: Victim, measure: Measure) -> Iterator[tuple[Paired, str]]:
        """The worst case with the defence minus the worst case without it, and what limits that comparison.

        A user's own defence is part of `code_hash`, so its twin's hash may differ. If the twin has code of
        the user's too, an edit cannot be ruled out: each such twin is compared, and named.
        """

        def model(victim: Victim) -> dict[str, Any]:
            return victim.sample.pick(study.in_groups("model", "training", "hardware"))

        code, defended = victim.settings.get("code_hash", ""), victim.worst(measure)["value"]
        twins = [
            each for each in self.victims if not each.sample.is_defended and model(each) == model(victim)
        ]
        same = [twin for twin in twins if twin.settings.get("code_hash", "") == code]
        for twin in same or twins * is_import_path(victim.settings["defense"]):
            change, other = paired(defended, twin.worst(measure)["value"]), twin.settings.get("code_hash", "")
            fewer = f" (n = {change.seeds})" * (change.seeds < len(defended))
            if change.seeds:
                yield change, fewer + f" against code_hash={other}" * (other not in ("", code))


@functools.lru_cache(maxsize=1)
def arenas(study: Study) -> list[Arena]:
    """The study's setups by all that is neither pipeline nor attack. The attacker's access is the latter."""
    config, pipeline = study.task.config, study.in_groups(*_PIPELINE_GROUPS)
    shared = [name for name in study.swept if name not in (*pipeline, *_attack_settings(study), "code_hash")]
    attacked: dict[tuple[Any, ...], list[Setup]] = {}
    for setup in study.setups:
        if setup.is_attacked:
            attacked.setdefault(tuple(setup.pick(shared).items()), []).append(setup)
    clean = {
        setup: {name for name in shared if name in (*config.applicable(setup.settings), *ORIGIN_COLUMNS)}
        for setup in study.setups
        if not setup.is_attacked and len(setup.trials)
    }
    found = []
    for conditions, setups in attacked.items():
        controls = [setup for setup, names in clean.items() if setup.pick(names) == setups[0].pick(names)]
        measures = [each for each in study.task.measures if any(s.has(each.attacked) for s in setups)]
        if measures:
            found.append(Arena(dict(conditions), measures[0], _victims(study, [*setups, *controls])))
    return found


@functools.lru_cache(maxsize=1)
def places(study: Study) -> dict[Setup, tuple[Arena, Victim]]:
    """Where each attacked setup belongs."""
    victims = ((arena, victim) for arena in arenas(study) for victim in arena.victims)
    return {setup: (arena, victim) for arena, victim in victims for setup in victim.attacks}


def _winners(setup: Setup, name: str) -> pd.Series:
    """By seed, the attack that won the portfolio's race, or `name` where there was none."""
    won = setup.trials.get("worst_attack", pd.Series()).dropna()
    return pd.Series([won.get(seed, name) for seed in setup.trials.index], setup.trials.index, object)


def tally(names: Iterable[str], most: int | None = None) -> str:
    """For example "greedy ×2, pgd ×1", the commonest first; the bare name if there is one alone."""
    counts = pd.Series(list(names), dtype=object).value_counts(sort=False)
    ranked = counts.sort_values(ascending=False, kind="stable").iloc[:most].items()
    return ", ".join(as_text(name) + f" ×{count}" * (len(counts) > 1) for name, count in ranked)


def masked_trials(setups: Iterable[Setup]) -> int:
    """In how many of their trials a portfolio found the gradient masked."""
    return int(sum(setup.values("masked_gradient").sum() for setup in setups))


def _attack_settings(study: Study) -> list[str]:
    return list(dict.fromkeys([*study.variant("attack"), *["access"] * ("access" in study.swept)]))


def _victims(study: Study, setups: list[Setup]) -> list[Victim]:
    varied = [name for name in study.in_groups(*_PIPELINE_GROUPS) if name in study.swept]
    pipeline = list(dict.fromkeys(["model", "defense", *varied]))
    grouped: dict[tuple[Any, ...], list[Setup]] = {}
    for setup in setups:
        settings = setup.pick(pipeline)
        # One hash covers all of a trial's own code. It is the attack's only if the pipeline has none.
        is_own = any(is_import_path(str(value)) for value in settings.values())
        if "code_hash" in study.swept and (is_own or not is_import_path(setup.settings["attack"])):
            settings |= {name: value for name, value in setup.pick(["code_hash"]).items() if value}
        grouped.setdefault(tuple(settings.items()), []).append(setup)

    victims = []
    for items, members in grouped.items():
        settings, sample = dict(items), max(members, key=lambda setup: len(setup.trials))
        attack = [name for name in _attack_settings(study) if name not in settings]
        attacks = {setup: _name(study, setup, ["attack"], attack) for setup in members if setup.is_attacked}
        attacks = dict(sorted(attacks.items(), key=lambda item: item[1] != item[0].settings["attack"]))
        name = _name(study, sample, ["model", "defense"][: 1 + sample.is_defended], settings)
        victims.append(Victim(name, settings, attacks, sample))
    return victims


def _name(study: Study, setup: Setup, methods: list[str], names: Iterable[str]) -> str:
    """For example "gcn + prune (hidden=16)": the methods, and the named settings that are no defaults."""
    config = study.task.config
    changed, known = config.changed(setup.settings), config.settings()
    told = (name for name in names if name not in methods and (name in changed or name not in known))
    details = describe({name: value for name, value in setup.pick(told).items() if value != ""})
    return " + ".join(as_text(setup.settings[name]) for name in methods) + f" ({details})" * bool(details)
