"""The tables that commands print. They are the report's, and a task's lack their paired differences."""

import textwrap
from collections.abc import Iterator, Sequence

import pandas as pd

from jgraphatk.audit import AuditResult
from jgraphatk.cli.help import WIDTH, entry
from jgraphatk.report.findings import masking
from jgraphatk.report.study import LABEL_ACCESS, Study, make_study
from jgraphatk.report.tables import TextTable, chance_warning, fill
from jgraphatk.report.victim_tables import worst_case_table
from jgraphatk.report.victims import arenas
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
        parts.append(_table(fill(study, table._replace(columns=tuple(columns)))))
    victims = [victim for arena in arenas(study) for victim in arena.victims]
    if "worst_attack" in results or any(len(victim.attacks) > 1 for victim in victims):
        parts.append(_table(worst_case_table(study)))
    return "\n\n".join(filter(None, [*parts, chance_warning(study, study.setups), *_notes(study)]))


def format_audit(found: AuditResult) -> str:
    """An audit's findings, its tables, and where the rest is."""
    parts = []
    for finding in found.findings:
        facts = (entry(topic, text, column=12) for topic, text in finding.facts)
        heading = f"{finding.setup}; {finding.seeds}", finding.headline
        parts.append("\n".join([*(textwrap.fill(line, WIDTH) for line in heading), *facts]))
    return "\n\n".join(filter(None, [*parts, *map(_table, found.tables), f"The report: {found.report}"]))


def align(rows: Sequence[Sequence[str]], left: int) -> str:
    """Rows as indented columns: the first `left` of them flush left, and the rest flush right."""
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = (
        "  ".join((cell.ljust if at < left else cell.rjust)(widths[at]) for at, cell in enumerate(row))
        for row in rows
    )
    return "\n".join(f"  {line}".rstrip() for line in lines if line.strip())


def _notes(study: Study) -> Iterator[str]:
    """What a reader must know before trusting a figure, because it may flatter a pipeline."""
    notes: dict[str, dict[str, None]] = {}
    for victim in (victim for arena in arenas(study) for victim in arena.victims if victim.attacks):
        cautions = [text for _, text in masking(victim.attacks)] + [victim.caveat] * victim.sample.is_defended
        for text in filter(None, cautions):
            notes.setdefault(text, {})[victim.name] = None
    return (textwrap.fill(f"{'; '.join(names)}: {text}", WIDTH) for text, names in notes.items())


def _table(table: TextTable) -> str:
    """A title and the table, cut into parts where it would be wider than the terminal."""
    if ("", "failed") in table.header:
        at = table.header.index(("", "failed"))
        if all(row[at] == "0" for row in table.rows):
            table = table.columns([*range(at), *range(at + 1, len(table.header))])
    return f"{table.title}\n" + "\n\n".join(map(_block, table.blocks(WIDTH))) if table.rows else ""


def _block(table: TextTable) -> str:
    rows, groups, start = [[title for _, title in table.header], *table.rows], [], 0
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for group, columns in table.spans:
        span = sum(widths[start : start + columns]) + 2 * (columns - 1)
        if len(group) > span:
            rows[0][start] = rows[0][start].rjust(widths[start] + len(group) - span)
        groups.append(f" {group} ".center(span, "-") if 0 < len(group) < span - 3 else group.rjust(span))
        start += columns
    return f"  {'  '.join(groups)}\n{align(rows, table.labels)}"
