"""The tables that set pipelines and attacks beside each other."""

import itertools
from collections.abc import Iterator, Mapping

import pandas as pd

from jgraphatk.report.intervals import paired
from jgraphatk.report.study import Study
from jgraphatk.report.tables import BLANK, PAIRED, SPREAD, Heading, Row, TextTable, assemble, spread
from jgraphatk.report.victims import Arena, Victim, arenas, masked_trials, tally
from jgraphatk.settings.tasks import WORST

_MOST_PAIRS = 200
_WORST_CASE = "Worst case"

Figures = dict[Heading, pd.Series]  # Each by seed.


def worst_case_table(study: Study) -> TextTable:
    """Pipelines against attacks. It is empty if there is nothing to set side by side."""
    is_raced = any(setup.settings["attack"] == WORST for setup in study.setups)
    is_wanted = is_raced or any(
        sum(len(each.attacks) for each in arena.victims) > 1 for arena in arenas(study)
    )
    rows = [
        _worst_case(arena, victim)
        for arena in arenas(study) * is_wanted
        for victim in arena.victims
        if victim.attacks or victim.sample.has(arena.measure.clean)
    ]
    caption = (
        f"{_titles(study)}. The worst case takes the most harmful attack in each seed. Where no attack was "
        f"adapted to a pipeline, it may be much weaker than it looks. {SPREAD}"
    )
    return assemble(study, "worst-case", "Pipelines against attacks", caption, rows)


def defense_table(study: Study) -> TextTable:
    """What each defence changes in the worst case, and what it costs."""
    rows = []
    for arena in arenas(study):
        for victim in arena.victims:
            if victim.sample.is_defended and len(victim.sample.trials):
                cells = {("", "n"): f"{len(victim.sample.trials):,}"}
                for measure in study.task.measures:
                    effects = arena.defense_effects(study, victim, measure) if measure.claim else ()
                    told = "; ".join(change.as_cell() + remark for change, remark in effects)
                    cells[_WORST_CASE, measure.title] = told or BLANK
                cells[_WORST_CASE, "adapted"] = _adapted(victim)
                cells["With no attack", "Clean score"] = victim.sample.defense_price.as_cell()
                rows.append(Row(arena.conditions, {"pipeline": victim.name}, cells, victim.sample))
    caption = f"Defended minus undefended, each under the worst attack that was run on it. {PAIRED}"
    return assemble(study, "defenses", "What each defence changes", caption, rows)


def pair_tables(study: Study) -> list[TextTable]:
    """The differences between every two pipelines, and every two attacks, but for models at chance."""
    tables = []
    for kind, sides in (("pipeline", _by_pipeline), ("attack", _by_attack)):
        every = (row for arena in arenas(study) for row in _pairs(arena, kind, sides(study, arena)))
        rows = list(itertools.islice(every, _MOST_PAIRS + 1))
        caption = f"{_titles(study)}. {PAIRED}"
        if len(rows) > _MOST_PAIRS:
            caption += f" These are the first {_MOST_PAIRS} pairs; jgraphatk.report.compare gives any other."
        tables.append(assemble(study, f"{kind}-pairs", f"Every two {kind}s", caption, rows[:_MOST_PAIRS]))
    return tables


def _titles(study: Study) -> str:
    """The measure of most arenas. A row's conditions, such as a target class, say if it has the other."""
    return " or ".join(dict.fromkeys(arena.measure.title for arena in arenas(study)))


def _adapted(victim: Victim) -> str:
    if not victim.attacks:
        return BLANK
    return ("yes" if victim.is_adapted else "no") + ", masked gradient" * bool(masked_trials(victim.attacks))


def _figures(arena: Arena, victim: Victim) -> Figures:
    """Its figure with no attack, in the worst case, and under each attack."""
    measure, worst = arena.measure, victim.worst(arena.measure)
    clean = worst["baseline"] if len(worst) else victim.sample.values(measure.clean)
    figures = {("No attack", "value"): clean, (_WORST_CASE, "value"): worst["value"]}
    return figures | {
        ("Attack", name): each.values(measure.attacked) for each, name in victim.attacks.items()
    }


def _worst_case(arena: Arena, victim: Victim) -> Row:
    figures = _figures(arena, victim)
    seeds = len(next(iter(figures.values())))
    cells = {("", "n"): f"{seeds:,}"}
    for heading, values in figures.items():
        cells[heading] = spread(values) + f" (n = {len(values)})" * (len(values) not in (0, seeds))
    cells |= {("Attack", name): "failed" for setup, name in victim.attacks.items() if setup.trials.empty}
    cells[_WORST_CASE, "mostly by"] = tally(victim.worst(arena.measure)["winner"], most=1) or BLANK
    cells[_WORST_CASE, "adapted"] = _adapted(victim)
    return Row(arena.conditions, {"pipeline": victim.name}, cells, victim.sample)


def _comparable(study: Study, arena: Arena) -> list[Victim]:
    return [victim for victim in arena.victims if not victim.sample.is_at(study.task.chance)]


def _by_pipeline(study: Study, arena: Arena) -> dict[str, Figures]:
    return {victim.name: _figures(arena, victim) for victim in _comparable(study, arena)}


def _by_attack(study: Study, arena: Arena) -> dict[str, Figures]:
    sides: dict[str, Figures] = {}
    for victim in _comparable(study, arena):
        for setup, name in victim.attacks.items():
            sides.setdefault(name, {})["Pipeline", victim.name] = setup.values(arena.measure.attacked)
    return sides


def _pairs(arena: Arena, kind: str, sides: Mapping[str, Figures]) -> Iterator[Row]:
    for (second, base), (first, figures) in itertools.combinations(sides.items(), 2):
        changes = {heading: paired(figures[heading], base[heading]) for heading in figures if heading in base}
        if seeds := max((change.seeds for change in changes.values()), default=0):
            cells = {
                heading: change.as_cell() + f" (n = {change.seeds})" * (0 < change.seeds < seeds)
                for heading, change in changes.items()
            }
            yield Row(arena.conditions, {kind: first, "minus": second}, {("", "n"): f"{seeds:,}"} | cells)
