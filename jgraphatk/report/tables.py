"""The tables of a study, as text that is ready for any format."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

from jgraphatk.report.intervals import CONFIDENCE
from jgraphatk.report.study import Setup, Study, as_text, describe
from jgraphatk.settings.tasks import Column, Table
from jgraphatk.sweeps import format_mean_std

Heading = tuple[str, str]  # A column's group, or "", and its title.

BLANK = "–"
SPREAD = "Mean ± standard deviation over n seeds; shares are in %."
PAIRED = f"Differences are in points, with {CONFIDENCE:.0%} intervals paired by seed."

_SINGLE_DETECTOR = "detect_auroc_"
_LONGEST_LABEL = 32  # What a longer one counts for, since a page wraps it.


class Row(NamedTuple):
    """A row for `assemble`.

    Attributes:
      conditions: the settings across which nothing may be ranked.
      names: the other labels.
      setup: has the row marked if its clean model is at chance.
      block: a line is drawn where this or the conditions change.
    """

    conditions: Mapping[str, Any]
    names: Mapping[str, str]
    cells: Mapping[Heading, str]
    setup: Setup | None = None
    block: Hashable = None


class TextTable(NamedTuple):
    """A table as unescaped text.

    Attributes:
      name: the stem of its files.
      header: each column's group (or "") and title.
      labels: how many of the first columns name a row.
      rules: the rows that get a line above, because the data, budget, access or model changes there.
      data: the figures behind it, where they are written as CSV.
    """

    name: str
    title: str
    caption: str
    header: list[Heading]
    labels: int
    rows: list[list[str]]
    rules: set[int]
    data: pd.DataFrame | None = None

    @property
    def spans(self) -> list[tuple[str, int]]:
        """The header's upper row: each group with its number of columns."""
        runs = itertools.groupby(group for group, _ in self.header)
        return [(group, len(list(run))) for group, run in runs]

    def columns(self, places: Sequence[int]) -> TextTable:
        """The table with only those columns, which must begin with its labels."""
        header, rows = [self.header[at] for at in places], [[row[at] for at in places] for row in self.rows]
        return self._replace(header=header, rows=rows)

    def blocks(self, width: int) -> Iterator[TextTable]:
        """The table in parts of about `width` characters, cut between groups of columns if possible.

        Each part repeats the columns that have no group. After the first, it omits the rows that are blank.
        """
        columns = zip(self.header, *self.rows, strict=True)
        widths = [2 + max(map(len, [title, *cells])) for (_, title), *cells in columns]
        for at, (group, _) in enumerate(self.header):
            widths[at] = max(widths[at], 2 + len(group) // dict(self.spans)[group])
        labels = [at for at, (group, _) in enumerate(self.header) if not group]
        room = max(width // 3, width - sum(min(widths[at], _LONGEST_LABEL) for at in labels))
        parts: list[list[int]] = [[]]
        for _, run in itertools.groupby(range(len(labels), len(widths)), lambda at: self.header[at][0]):
            whole = list(run)
            for piece in [whole] if sum(widths[at] for at in whole) <= room else [[at] for at in whole]:
                if parts[-1] and sum(widths[at] for at in parts[-1] + piece) > room:
                    parts.append([])
                parts[-1] += piece
        for part in parts:
            block = self.columns(labels + part)
            kept = [
                at
                for at, row in enumerate(block.rows)
                if part is parts[0] or {*row[len(labels) :]} != {BLANK}
            ]
            steps = enumerate(itertools.pairwise(kept), 1)
            rules = {at for at, (above, row) in steps if self.rules.intersection(range(above + 1, row + 1))}
            yield block._replace(rows=[block.rows[at] for at in kept], rules=rules)


def tables(study: Study) -> list[TextTable]:
    """Those of the task's tables that have something to show, then that of the single detectors."""
    names = [name for name in study.setups[0].trials if name.startswith(_SINGLE_DETECTOR)]
    signs = [name.removeprefix(_SINGLE_DETECTOR) for name in names]
    columns = tuple(Column(_SINGLE_DETECTOR + sign, "AUROC", sign.replace("_", " ")) for sign in signs)
    caption = "Each sign that the default detector combines, on its own; 50 is chance."
    detectors = Table("detectors", "What gives the fake nodes away", columns, caption)
    return [filled for table in (*study.task.tables, detectors) if (filled := fill(study, table)).rows]


def chance_warning(study: Study, setups: Sequence[Setup]) -> str:
    """What the mark on a row means, if any of the setups has it."""
    warning = f"A clean model at chance is no better than {study.task.chance.name}; draw no conclusion."
    return warning * any(setup.is_at(study.task.chance) for setup in setups)


def spread(values: pd.Series) -> str:
    """A share by seed as its mean ± standard deviation."""
    return format_mean_std(values.mean(), values.std()) if len(values) else BLANK


def _cell(setup: Setup, column: Column) -> str:
    mean, std = setup.mean(column.name), setup.std(column.name)
    if column.minus:
        return setup.difference(column.name, column.minus).as_cell()
    if column.unit == "text":
        return setup.text(column.name)
    if column.unit == "count":
        return format_mean_std(mean, std, 1, 0).removesuffix(" ± 0") if setup.is_attacked else BLANK
    return format_mean_std(mean, std, *((1, 4) if column.unit == "number" else ()))


def fill(study: Study, table: Table) -> TextTable:
    """A row per setup. One without a figure is left out, unless all its trials failed."""
    compared = [*study.variant("attack"), *study.variant("defense")]
    rows = []
    for setup in study.setups:
        cells = {column[1:3]: _cell(setup, column) for column in table.columns}
        if setup.trials.empty or set(cells.values()) - {BLANK}:
            names = {name: as_text(setup.settings.get(name)) for name in study.swept or ["attack"]}
            counts = {("", count): f"{setup.summary[count]:,}" for count in ("n", "failed")}
            block = tuple(setup.pick(name for name in study.swept if name not in compared).items())
            rows.append(Row({}, names, counts | cells, setup, block))
    shown = [column for column in table.columns if any(row.cells[column[1:3]] != BLANK for row in rows)]
    kinds = dict.fromkeys(PAIRED if column.minus else SPREAD for column in shown)
    filled = assemble(study, table.name, table.title, " ".join([table.caption, *kinds]), rows * bool(shown))
    is_one_attack = len({row.setup.settings["attack"] for row in rows if row.setup}) == 1
    # One attack along a sweep needs no line under every row.
    return filled._replace(rules=set()) if is_one_attack and len(filled.rules) == len(rows) - 1 else filled


def assemble(study: Study, name: str, title: str, caption: str, rows: Sequence[Row]) -> TextTable:
    """A table of rows that need not have the same columns. Those without a figure are left out."""
    warning = chance_warning(study, [row.setup for row in rows if row.setup])
    conditions = [name for name in study.swept if any(name in row.conditions for row in rows)]
    labels = [*conditions, *(rows[0].names if rows else ()), *["clean model"] * bool(warning)]
    every = list(dict.fromkeys(heading for row in rows for heading in row.cells))
    groups = [group for group, _ in every]
    shown = [heading for heading in every if any(row.cells.get(heading, BLANK) != BLANK for row in rows)]
    shown.sort(key=lambda heading: groups.index(heading[0]))
    cells = [
        [as_text(row.conditions.get(name)) for name in conditions]
        + list(row.names.values())
        + ["at chance" if row.setup and row.setup.is_at(study.task.chance) else BLANK] * bool(warning)
        + [row.cells.get(heading, BLANK) for heading in shown]
        for row in rows
    ]
    blocks = [(row.conditions, row.block) for row in rows]
    rules = {index for index in range(1, len(rows)) if blocks[index] != blocks[index - 1]}
    fixed = f"Settings: {describe(study.fixed)}." if study.fixed else ""
    caption = " ".join(filter(None, [caption.strip(), warning, fixed]))
    header = [("", label) for label in labels] + shown
    return TextTable(f"{study.name}-{name}", title, caption, header, len(labels), cells, rules)
