"""The tables of a study, as text that is ready for any format."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from jgraphatk.report.intervals import CONFIDENCE
from jgraphatk.report.study import Setup, Study, as_text, describe
from jgraphatk.settings.tasks import Column, Table
from jgraphatk.sweeps import format_mean_std

_BLANK = "–"
_SPREAD = "Mean ± standard deviation over n seeds; shares are in %."
_PAIRED = f"Differences are in points, with {CONFIDENCE:.0%} intervals paired by seed."
_SINGLE_DETECTOR = "detect_auroc_"


class TextTable(NamedTuple):
    """A table as unescaped text.

    Attributes:
      name: the stem of its files.
      header: each column's group (or "") and title.
      labels: how many of the first columns name a row.
      rules: the rows that get a line above, because the data, budget, access or model changes there.
    """

    name: str
    title: str
    caption: str
    header: list[tuple[str, str]]
    labels: int
    rows: list[list[str]]
    rules: set[int]

    @property
    def spans(self) -> list[tuple[str, int]]:
        """The header's upper row: each group with its number of columns."""
        runs = itertools.groupby(group for group, _ in self.header)
        return [(group, len(list(run))) for group, run in runs]


def tables(study: Study) -> list[TextTable]:
    """Those of the task's tables that have something to show, then the defences and the single detectors."""
    names = [name for name in study.setups[0].trials if name.startswith(_SINGLE_DETECTOR)]
    signs = [name.removeprefix(_SINGLE_DETECTOR) for name in names]
    columns = tuple(Column(_SINGLE_DETECTOR + sign, "AUROC", sign.replace("_", " ")) for sign in signs)
    caption = "Each sign that the default detector combines, on its own; 50 is chance."
    detectors = Table("detectors", "What gives the fake nodes away", columns, caption)
    every = [*(fill(study, table) for table in study.task.tables), _defenses(study), fill(study, detectors)]
    return [table for table in every if table.rows]


def chance_warning(study: Study, setups: Sequence[Setup]) -> str:
    """What the mark on a row means, if any of the setups has it."""
    warning = f"A clean model at chance is no better than {study.task.chance.name}; draw no conclusion."
    return warning * any(setup.is_at(study.task.chance) for setup in setups)


def _cell(setup: Setup, column: Column) -> str:
    mean, std = setup.mean(column.name), setup.std(column.name)
    if column.minus:
        return setup.difference(column.name, column.minus).as_cell()
    if column.unit == "text":
        return setup.text(column.name)
    if column.unit == "count":
        return format_mean_std(mean, std, 1, 0).removesuffix(" ± 0") if setup.is_attacked else _BLANK
    return format_mean_std(mean, std, *((1, 4) if column.unit == "number" else ()))


def fill(
    study: Study,
    table: Table,
    cell: Callable[[Setup, Column], str] = _cell,
    setups: Sequence[Setup] | None = None,
) -> TextTable:
    """Columns and rows without a figure are left out, but a setup whose trials all failed keeps its row."""
    setups = study.setups if setups is None else setups
    cells = {setup: {column: cell(setup, column) for column in table.columns} for setup in setups}
    shown = [column for column in table.columns if any(row[column] != _BLANK for row in cells.values())]
    kept = [
        setup for setup in setups if shown and (setup.trials.empty or set(cells[setup].values()) != {_BLANK})
    ]
    labels, warning = study.swept or ["attack"], chance_warning(study, kept)
    rows = [
        [as_text(setup.settings.get(label)) for label in labels]
        + ["at chance" if setup.is_at(study.task.chance) else _BLANK] * bool(warning)
        + [f"{setup.summary[count]:,}" for count in ("n", "failed")]
        + [cells[setup][column] for column in shown]
        for setup in kept
    ]
    compared = [*study.variant("attack"), *study.variant("defense")]
    conditions = [setup.pick(name for name in study.swept if name not in compared) for setup in kept]
    rules = {index for index in range(1, len(kept)) if conditions[index] != conditions[index - 1]}
    if len(rules) == len(rows) - 1 and len({setup.settings["attack"] for setup in kept}) == 1:
        rules = set()  # One attack along a sweep needs no line under every row.

    labels = labels + ["clean model"] * bool(warning)
    header = [("", label) for label in (*labels, "n", "failed")] + [column[1:3] for column in shown]
    kinds = dict.fromkeys(_PAIRED if column.minus else _SPREAD for column in shown)
    fixed = f"Settings: {describe(study.fixed)}." if study.fixed else ""
    caption = " ".join(filter(None, [table.caption, *kinds, warning, fixed]))
    return TextTable(f"{study.name}-{table.name}", table.title, caption, header, len(labels), rows, rules)


def _defenses(study: Study) -> TextTable:
    def cell(setup: Setup, column: Column) -> str:
        if column.name == "defense_cost":
            return setup.defense_price.as_cell()
        effects = study.defense_effects(setup, column.name)
        return "; ".join(change.as_cell() + remark for change, remark in effects) or _BLANK

    paired = functools.partial(Column, minus="undefended")
    effects = [
        paired(each.attacked, "Under attack", each.title) for each in study.task.measures if each.claim
    ]
    columns = (*effects, paired("defense_cost", "With no attack", "Clean score"))
    caption = "Defended minus undefended, over the seeds that ran both."
    table = Table("defenses", "What each defence changes", columns, caption)
    return fill(study, table, cell, [setup for setup in study.setups if setup.is_defended])
