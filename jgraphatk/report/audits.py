"""The worst case against the budget, beside a plain model and an MLP."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from jgraphatk.errors import InputError
from jgraphatk.report.intervals import Paired, paired
from jgraphatk.report.study import Setup, Study
from jgraphatk.report.victims import Arena, Victim, arenas
from jgraphatk.settings.tasks import FLOOR, WORST, Ladder, Measure
from jgraphatk.sweeps import read_observations


@dataclasses.dataclass(frozen=True, eq=False)
class Curve:
    """One pipeline on a ladder of budgets.

    Attributes:
      rungs: the pipeline under each budget, from the lowest.
      trials: under each budget, the most harmful trial of every seed that ran on all of them.
      values: a row per seed, with the figure without attack and then the worst within each budget.
    """

    rungs: Mapping[float, Victim]
    trials: Mapping[float, pd.DataFrame]
    values: pd.DataFrame

    @property
    def top(self) -> Victim:
        """The pipeline under the largest budget."""
        return self.rungs[max(self.rungs)]

    @property
    def setups(self) -> list[Setup]:
        return [setup for victim in self.rungs.values() for setup in victim.attacks]


@dataclasses.dataclass(frozen=True, eq=False)
class Audit:
    """The curves that share a ladder and all other conditions.

    Attributes:
      curves: the audited pipelines, and then the plain one.
      plain: the task's default model with no defence, if it climbed this ladder.
      floor: an MLP's clean score by seed. It is empty if none was trained, or the measure is no score.
      is_shown: whether the report shows it. One budget makes a ladder only beside an MLP with no attack.
    """

    ladder: Ladder
    conditions: Mapping[str, Any]
    measure: Measure
    curves: list[Curve]
    plain: Curve | None
    floor: pd.Series
    is_shown: bool

    @property
    def is_deliberate(self) -> bool:
        """Whether it has a portfolio or an MLP, which a mere sweep over the budget lacks."""
        attacks = (setup.settings["attack"] for curve in self.curves for setup in curve.setups)
        return bool(len(self.floor)) or WORST in attacks

    @property
    def area_title(self) -> str:
        return "RAUC" if len(self.floor) else "Mean over the ladder"

    def area(self, curve: Curve) -> pd.Series:
        """By seed, the RAUC or, without an MLP, the curve's mean height between its outer rungs."""
        rungs, attacked = self.ladder.rungs, curve.values.iloc[:, 1:]
        if len(self.floor):
            seeds = curve.values.index.intersection(self.floor.index)
            return pd.Series(rauc([0, *rungs], curve.values.loc[seeds], self.floor[seeds]), seeds)
        if len(rungs) == 1:
            return attacked.iloc[:, 0]
        return pd.Series(np.trapezoid(attacked, rungs) / np.ptp(rungs), attacked.index)

    def lead(self, curve: Curve) -> Paired:
        """A curve's area minus the plain model's. It has no seeds if there is no such comparison."""
        other = self.area(self.plain) if self.plain and self.plain is not curve else pd.Series(dtype=float)
        return paired(self.area(curve), other)


def rauc(budgets: ArrayLike, accuracies: ArrayLike, floor: ArrayLike) -> np.ndarray:
    """The relative area under the envelope curve (Mujkanovic et al. 2022): ∫ max(0, a − floor) dε, scaled.

    Args:
      budgets: rising from 0.
      accuracies: under those budgets, on the last axis. The envelope a is the lowest within each budget,
        with straight lines between them.
      floor: an MLP's accuracy.

    Returns:
      For each curve, 1 if it stays at an accuracy of 1, and 0 if it never lies above the floor.

    Example:
      >>> rauc([0, 0.1], [0.9, 0.3], floor=0.6).round(4).item()
      0.1875
    """
    budgets, floor = np.asarray(budgets, float), np.asarray(floor, float)
    gaps = np.minimum.accumulate(np.asarray(accuracies, float), -1) - floor[..., None]
    above, both = (part[..., 1:] + part[..., :-1] for part in (gaps.clip(0), np.abs(gaps)))
    # Of a step that crosses the floor, only the share above / both lies above it.
    area = (np.diff(budgets) * above / 2 * above / np.where(both, both, 1)).sum(-1)
    return np.asarray(area / np.where(floor < 1, budgets[-1] * (1 - floor), 1))


def audits(study: Study) -> list[Audit]:
    """An audit for each ladder that some pipeline has climbed. Areas over different rungs do not compare."""
    if not (ladder := study.task.ladder):
        return []
    grouped: dict[tuple[Any, ...], dict[float, Arena]] = {}
    for arena in arenas(study):
        conditions = tuple(item for item in arena.conditions.items() if item[0] != ladder.setting)
        if (budget := next(iter(arena.victims[0].attacks)).settings.get(ladder.setting)) is not None:
            grouped.setdefault(conditions, {})[budget] = arena
    return [
        audit
        for conditions, rungs in grouped.items()
        for audit in _audits(study, ladder, dict(conditions), dict(sorted(rungs.items())))
    ]


def curve_rows(audit: Audit) -> pd.DataFrame:
    """A row per pipeline, seed and budget, with the worst figure within that budget."""
    parts = [
        pd.DataFrame(
            {
                **audit.conditions,
                "pipeline": curve.top.name,
                "seed": trials.index,
                audit.ladder.setting: budget,
                audit.measure.clean: curve.values.iloc[:, 0],
                audit.measure.attacked: curve.values.iloc[:, place],
                "worst_attack": trials["winner"],
                "masked_gradient": trials["masked_gradient"],
                "adapted": int(curve.rungs[budget].is_adapted),
                **({"accuracy_mlp": audit.floor, "rauc": audit.area(curve)} if len(audit.floor) else {}),
            },
            trials.index,
        )
        for curve in audit.curves
        for place, (budget, trials) in enumerate(curve.trials.items(), 1)
    ]
    return pd.concat(parts, ignore_index=True)


def flipped_nodes(audit: Audit, curve: Curve, folder: Path) -> tuple[pd.DataFrame, int]:
    """Each node at the lowest budget that flipped it, and the number of trials that could not be read.

    Among the nodes of one budget, those that flipped in more seeds come first, and then the lower margins.
    """
    parts, unread, budget = [], 0, audit.ladder.setting
    for rung, trials in curve.trials.items():
        for trial_id in trials["trial_id"]:
            try:
                seen = read_observations(folder, trial_id)
            except InputError:
                unread += 1
                continue
            if len(seen.get("flipped_names", ())):
                classes = {side: seen["class_names"][seen[f"flipped_{side}"]] for side in ("from", "to")}
                columns = {"node": seen["flipped_names"], budget: rung, "margin": seen["flipped_margins"]}
                parts.append(pd.DataFrame(columns | classes))
    if not parts:
        return pd.DataFrame(), unread
    flips = pd.concat(parts, ignore_index=True)
    flips = flips[flips[budget] == flips.groupby("node")[budget].transform("min")]
    nodes = flips.groupby(["node", budget]).agg(seeds=("margin", "size"), clean_margin=("margin", "mean"))
    commonest = flips.value_counts(["node", "from", "to"]).reset_index().drop_duplicates("node")
    table = nodes.reset_index().merge(commonest[["node", "from", "to"]], on="node")
    table = table.rename(columns={"from": "true_class", "to": "flipped_to"})
    table = table.sort_values([budget, "seeds", "clean_margin"], ascending=[True, False, True])
    return pd.DataFrame({**audit.conditions, "pipeline": curve.top.name, **table}), unread


def _audits(
    study: Study, ladder: Ladder, conditions: dict[str, Any], rungs: Mapping[float, Arena]
) -> Iterator[Audit]:
    config, lowest = study.task.config, rungs[min(rungs)]

    def changed(victim: Victim, *groups: str) -> dict[str, Any]:
        names = study.in_groups(*groups)
        return {key: value for key, value in config.changed(victim.sample.settings).items() if key in names}

    def plainest(victims: list[Victim], **model: str) -> Victim | None:
        found = [victim for victim in victims if changed(victim, "model", "defense") == model]
        return min(found, key=lambda victim: len(changed(victim, "training", "hardware")), default=None)

    measure, mlp = lowest.measure, plainest(lowest.victims, model=FLOOR)
    floor = mlp.sample.values(measure.clean) if mlp and measure.harm < 0 else pd.Series(dtype=float)
    climbs: dict[tuple[Any, ...], dict[float, Victim]] = {}
    for budget, arena in rungs.items():
        for victim in arena.victims:
            if any(setup.has(measure.attacked) for setup in victim.attacks):
                climbs.setdefault(tuple(victim.settings.items()), {})[budget] = victim
    reference = plainest([next(iter(climb.values())) for climb in climbs.values()])
    plain = climbs.pop(tuple(reference.settings.items())) if reference else {}

    ladders = list(dict.fromkeys(map(tuple, climbs.values())))
    is_used = any(plain.keys() >= set(budgets) for budgets in ladders)
    for budgets in ladders + [tuple(plain)] * (not is_used):
        curves = [_curve(measure, climb) for climb in climbs.values() if tuple(climb) == budgets]
        has_plain = bool(budgets) and plain.keys() >= set(budgets)
        beside = _curve(measure, {budget: plain[budget] for budget in budgets}) if has_plain else None
        is_shown = len(budgets) > 1 or bool(mlp and not mlp.attacks)
        if any(budgets) and (found := [curve for curve in (*curves, beside) if curve]):
            yield Audit(ladder._replace(rungs=budgets), conditions, measure, found, beside, floor, is_shown)


def _curve(measure: Measure, rungs: Mapping[float, Victim]) -> Curve | None:
    trials = {budget: victim.worst(measure) for budget, victim in rungs.items()}
    columns = [trials[min(trials)]["baseline"], *(each["value"] for each in trials.values())]
    values = pd.concat(columns, axis=1, ignore_index=True).dropna()
    values = values.cummin(axis=1) if measure.harm < 0 else values.cummax(axis=1)
    kept = {budget: each.loc[values.index] for budget, each in trials.items()}
    return Curve(rungs, kept, values) if len(values) else None
