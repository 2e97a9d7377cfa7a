"""The tables that a task's command prints: the report's, without their paired differences."""

import itertools
import textwrap
from collections.abc import Iterator, Sequence

import pandas as pd

from jgraphatk.cli.help import WIDTH
from jgraphatk.report.study import LABEL_ACCESS, make_study
from jgraphatk.report.tables import TextTable, chance_warning, fill
from jgraphatk.settings.tasks import Column
from jgraphatk.text import printable

# These change the meaning of a figure so much that they are stated even at their defaults.
_ALWAYS_STATED = ("threat", "access", LABEL_ACCESS)


def format_results(results: pd.DataFrame) -> str:
    """The rows of one task as a heading with what they share, and tables of mean ± std in percent."""
    study = make_study(results)
    shared = dict(study.fixed)
    for setup in study.setups:
        shared |= setup.pick(name for name in _ALWAYS_STATED if name not in study.swept)
    stated = printable(" ".join(f"{name}={value}" for name, value in shared.items()))
    heading = textwrap.fill(f"{study.name}: {stated}", WIDTH, subsequent_indent="  ")
    parts = [f"{heading}\nPercent, mean ± std over n seeds."]

    is_defended = any(setup.is_defended for setup in study.setups)
    for table in study.task.tables:
        columns = [column for column in table.columns if not column.minus]
        if is_defended and any(column.name == study.task.chance.score for column in columns):
            columns.append(Column("defense_cost", "Defence", "cost"))
        if (filled := fill(study, table._replace(columns=tuple(columns)))).rows:
            parts.append(f"{table.title}\n" + "\n\n".join(_blocks(filled)))
    return "\n\n".join(filter(None, [*parts, chance_warning(study, study.setups)]))


def align(rows: Sequence[Sequence[str]], left: int) -> str:
    """Rows as indented columns: the first `left` of them flush left, and the rest flush right."""
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = (
        "  ".join((cell.ljust if at < left else cell.rjust)(widths[at]) for at, cell in enumerate(row))
        for row in rows
    )
    return "\n".join(f"  {line}".rstrip() for line in lines if line.strip())


def _blocks(table: TextTable) -> Iterator[str]:
    """The table, cut between groups of columns where it would be wider than the terminal."""
    columns = [[*heading, *cells] for heading, *cells in zip(table.header, *table.rows, strict=True)]
    *labels, failed = columns[: table.labels + 2]
    labels += [failed] * (set(failed[2:]) != {"0"})
    block: list[list[str]] = []
    for _, (first, *others) in itertools.groupby(columns[table.labels + 2 :], lambda column: column[0]):
        group = [first, *(["", *column[1:]] for column in others)]
        if block and sum(2 + max(map(len, column)) for column in labels + block + group) > WIDTH:
            yield align(list(zip(*labels, *block, strict=True)), table.labels)
            block = []
        block += group
    yield align(list(zip(*labels, *block, strict=True)), table.labels)
