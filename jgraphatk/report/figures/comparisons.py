"""Figures across setups. Within a panel, they differ only in what its axes and legend name."""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from jgraphatk.report.figures.drawing import (
    ATTACKED,
    BASELINE,
    CONTROL,
    INK,
    PANEL,
    SERIES,
    Plot,
    label,
    plot,
)
from jgraphatk.report.study import Setup, Study
from jgraphatk.report.tasks import AUC, REPORTED, Measure
from jgraphatk.sweeps import format_mean_std

_MARKERS = "osD^vP"
_LINES = ("-", "--", ":")
_LEAST_RANGE = 5.0  # Points. A narrower scale would make noise look like an effect.


class _Panel(NamedTuple):
    setups: list[Setup]
    measure: Measure
    title: str


def curves(study: Study) -> Iterator[Plot]:
    """One figure per swept setting but the data and the defence, with a line per attack and its controls."""
    attack, settings = study.variant("attack"), study.config.settings()
    for name in study.swept:
        if name not in settings or settings[name].group == "data" or name == "defense":
            continue
        axis = attack if name == "attack" else [name]
        series = [other for other in attack if other not in axis]
        panels = _panels(study, REPORTED[study.task].measures, axis, series)
        if panels:
            lines = _names([setup for panel in panels for setup in panel.setups], series)
            caption = "Points are means and bars one standard deviation over the seeds."
            draw = functools.partial(_curve, study, axis, series, lines)
            yield plot(f"{study.task}-by-{name}", f"By {name}", caption, panels, draw, (PANEL[0], 2.9))


def attack_against_defense(study: Study) -> Iterator[Plot]:
    """A grid of every attack under every defence."""
    attack, defense = study.variant("attack"), study.variant("defense")
    measures = [measure for measure in REPORTED[study.task].measures if measure is not AUC]
    panels = [
        panel._replace(setups=attacked)
        for panel in _panels(study, measures, defense, attack)
        if (attacked := [setup for setup in panel.setups if setup.has(panel.measure.attacked)])
    ]
    if panels:
        rows, columns = (
            max(len(_names(panel.setups, names)) for panel in panels) for names in (attack, defense)
        )
        caption = (
            "Mean ± standard deviation in %; darker is better for the attacker, within a panel. "
            f"In brackets is the control under the same defence: the {REPORTED[study.task].roles[1]}."
        )
        draw = functools.partial(_grid, attack, defense)
        size = max(PANEL[0], 1.5 + 0.85 * columns), 1.4 + 0.42 * rows
        yield plot(
            f"{study.task}-attack-against-defense", "Attack against defence", caption, panels, draw, size
        )


def _panels(study: Study, measures: Sequence[Measure], axis: list[str], series: list[str]) -> list[_Panel]:
    """A panel per measure and group of setups that take several places on the axis."""
    rest = [name for name in study.naming if name not in (*axis, *series)]
    return [
        _Panel(setups, measure, group[0].describe(rest))
        for group in study.groups(apart_from=[*axis, *series])
        for measure in measures
        for setups in [[setup for setup in group if measure.applies_to(setup) and setup.pick(axis)]]
        if len(_names(setups, axis)) > 1
    ]


def _names(setups: Sequence[Setup], settings: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(setup.describe(settings) for setup in setups))


def _curve(
    study: Study, axis: list[str], series: list[str], lines: list[str], axes: Axes, panel: _Panel
) -> None:
    roles, present = REPORTED[study.task].roles, _names(panel.setups, series)
    numeric = study.config.type_of(axis[0]) in (int, float)
    places = _number_axis(axes, axis[0], panel.setups) if numeric else _word_axis(axes, axis, panel.setups)
    for order, name in enumerate(present):
        setups = sorted(
            (setup for setup in panel.setups if setup.describe(series) == name), key=places.__getitem__
        )
        index = lines.index(name)
        for role, metric in enumerate(panel.measure.columns):
            if not any(setup.has(metric) for setup in setups):
                continue
            # On a word axis the points stand side by side, as nothing lies between two words.
            shift = 0 if numeric else 0.6 * ((3 * order + role + 0.5) / (3 * len(present)) - 0.5)
            color = SERIES[index % len(SERIES)] if len(lines) > 1 else (ATTACKED, CONTROL, BASELINE)[role]
            style = {
                "linestyle": _LINES[role] if numeric else "none",
                "marker": (_MARKERS[index % len(_MARKERS)], "o", "x")[role],
                "markerfacecolor": "white" if role else None,
                "linewidth": 0.9 if role else 1.4,
            }
            means, stds = (
                100 * np.array([of(setup, metric) for setup in setups]) for of in (Setup.mean, Setup.std)
            )
            x = np.array([places[setup] for setup in setups]) + shift
            axes.errorbar(x, means, stds, color=color, elinewidth=0.7, zorder=5 - role, **style)
            if len(lines) == 1:
                axes.plot([], color=color, label=roles[role], **style)
            elif role:
                axes.plot([], color=INK, label=roles[role], **style)
            else:  # The space keeps a name that starts with _ in the legend.
                axes.plot([], color=color, label=f" {label(name)}", **style)
    only = f"{label(present[0])}: " if len(lines) == 1 and series else ""
    axes.set(title=only + panel.title, ylabel=f"{panel.measure.title} (%)", ylim=_widened(*axes.get_ylim()))
    axes.grid(axis="y")


def _number_axis(axes: Axes, name: str, setups: Sequence[Setup]) -> dict[Setup, float]:
    places = {setup: setup.settings[name] for setup in setups}
    values = sorted(set(places.values()))
    least = min(abs(value) for value in values if value)
    if values[0] >= 0 and values[-1] >= 15 * least:
        axes.set_xscale("symlog", linthresh=least, linscale=0.5)
        axes.xaxis.set_minor_locator(NullLocator())
    ticks = values[:: -(-len(values) // 7)]
    axes.set_xticks(ticks, [f"{value:g}" for value in ticks])
    axes.set_xlabel(name)
    return places


def _word_axis(axes: Axes, names: list[str], setups: Sequence[Setup]) -> dict[Setup, float]:
    words = _names(setups, names)
    _word_ticks(axes, [word.removeprefix(f"{names[0]}=") for word in words], room=36)
    axes.set(xlim=(-0.5, len(words) - 0.5), xlabel=names[0])
    return {setup: words.index(setup.describe(names)) for setup in setups}


def _word_ticks(axes: Axes, words: Sequence[str], room: int) -> None:
    shown = [label(word, 34).replace(", ", "\n") for word in words]
    crowded = len(words) * max(len(line) + 1 for word in shown for line in word.splitlines()) > room
    slant = {"rotation": 30, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    axes.set_xticks(range(len(words)), shown, **slant)


def _grid(attack: list[str], defense: list[str], axes: Axes, panel: _Panel) -> None:
    rows, columns, measure = _names(panel.setups, attack), _names(panel.setups, defense), panel.measure
    harm = np.full((len(rows), len(columns)), np.nan)
    for setup in panel.setups:
        row, column = rows.index(setup.describe(attack)), columns.index(setup.describe(defense))
        harm[row, column] = 100 * measure.harm * setup.mean(measure.attacked)
        figure = format_mean_std(setup.mean(measure.attacked), setup.std(measure.attacked))
        axes.text(
            column, row, f"{figure}\n({100 * setup.mean(measure.control):.1f})", ha="center", va="center"
        )
    low, high = _widened(np.nanmin(harm), np.nanmax(harm))
    edges = np.arange(len(columns) + 1) - 0.5, np.arange(len(rows) + 1) - 0.5
    # The darkest part of the colour map is left unused, so that black text stays legible.
    axes.pcolormesh(*edges, harm, cmap="Oranges", vmin=low, vmax=high + 0.7 * (high - low), ec="white")
    _word_ticks(axes, columns, room=13 * len(columns))
    axes.set_yticks(range(len(rows)), [label(name, 34).replace(", ", "\n") for name in rows])
    axes.set(title=f"{measure.title}: {panel.title}", frame_on=False)
    axes.tick_params(length=0)
    axes.invert_yaxis()


def _widened(low: float, high: float) -> tuple[float, float]:
    margin = max(0.0, _LEAST_RANGE - (high - low)) / 2
    return low - margin, high + margin
