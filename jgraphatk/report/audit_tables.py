"""The tables of a study's audits."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from jgraphatk.report.audits import Audit, Curve, curve_rows, flipped_nodes
from jgraphatk.report.study import Study, as_text, counted
from jgraphatk.report.tables import PAIRED, SPREAD, Heading, Row, TextTable, assemble, spread
from jgraphatk.report.victims import tally
from jgraphatk.settings.tasks import FLOOR

_NODES_SHOWN = 10


def audit_tables(study: Study, found: Sequence[Audit], folder: Path) -> list[TextTable]:
    """The curves with their areas, the attacks that won, and the nodes that flipped first."""
    if not found:
        return []
    curves = [(audit, curve) for audit in found for curve in audit.curves]
    titles = " or ".join(dict.fromkeys(audit.measure.title for audit in found))
    caption = f"{titles} under the worst attack within each budget. "
    if any(len(audit.floor) for audit in found):
        caption += (
            "RAUC is the area between that curve and the MLP's accuracy, as a share of the most possible. "
        )
    rows = [row for audit in found for row in _curve_rows(audit)]
    table = assemble(study, "audit", "The worst case at each budget", f"{caption}{SPREAD} {PAIRED}", rows)

    caption = "The most harmful attack at each budget. Where the seeds differ, each has its number of wins."
    return [
        table._replace(data=pd.concat(map(curve_rows, found), ignore_index=True)),
        assemble(study, "winners", "Which attack won", caption, [_winners(*each) for each in curves]),
        _flipped(study, curves, folder),
    ]


def _row(audit: Audit, curve: Curve, cells: dict[Heading, str]) -> Row:
    return Row(audit.conditions, {"pipeline": curve.top.name}, cells, curve.top.sample, audit.ladder.rungs)


def _rung(audit: Audit, budget: float) -> Heading:
    return audit.ladder.setting, f"{budget:g}"


def _curve_rows(audit: Audit) -> list[Row]:
    rows, clean = [], ("No attack", "clean")
    for curve in audit.curves:
        headings = [clean, *(_rung(audit, budget) for budget in audit.ladder.rungs)]
        cells = {heading: spread(curve.values[place]) for place, heading in enumerate(headings)}
        cells[audit.area_title, "value"] = spread(audit.area(curve))
        if audit.plain:
            cells[audit.area_title, f"minus {audit.plain.top.name}"] = audit.lead(curve).as_cell()
        rows.append(_row(audit, curve, {("", "n"): f"{len(curve.values):,}"} | cells))
    if len(audit.floor) and FLOOR not in (row.names["pipeline"] for row in rows):
        cells = {("", "n"): f"{len(audit.floor):,}", clean: spread(audit.floor)}
        rows.append(rows[0]._replace(names={"pipeline": FLOOR}, cells=cells, setup=None))
    return rows


def _winners(audit: Audit, curve: Curve) -> Row:
    cells = {
        _rung(audit, budget): tally(trials["winner"])
        + "; masked gradient" * bool(trials["masked_gradient"].any())
        for budget, trials in curve.trials.items()
    }
    return _row(audit, curve, cells)


def _flipped(study: Study, curves: list[tuple[Audit, Curve]], folder: Path) -> TextTable:
    rows, tables, unread = [], [], 0
    for audit, curve in curves:
        nodes, missing = flipped_nodes(audit, curve, folder)
        tables.append(nodes)
        unread += missing
        for node in nodes.head(_NODES_SHOWN).to_dict("records"):
            cells = {
                ("First flipped at", audit.ladder.setting): f"{node[audit.ladder.setting]:g}",
                ("First flipped at", "in seeds"): f"{node['seeds']} of {len(curve.values)}",
                ("Class", "true"): as_text(node["true_class"]),
                ("Class", "under attack"): as_text(node["flipped_to"]),
                ("Clean", "margin"): f"{node['clean_margin']:.2f}",
            }
            names = {"pipeline": curve.top.name, "node": as_text(node["node"])}
            rows.append(Row(audit.conditions, names, cells, block=curve))
    caption = (
        f"Test nodes that were turned from right to wrong: each pipeline's first {_NODES_SHOWN}, "
        "by budget, then by the number of seeds, then by the clean logit margin."
    )
    if unread:
        caption += (
            f" It lacks {counted(unread, 'trial')} with a missing or damaged file; run the command again."
        )
    table = assemble(study, "flipped", "The nodes that flipped first", caption, rows)
    return table._replace(data=pd.concat(tables, ignore_index=True))
