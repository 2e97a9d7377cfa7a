"""Figures across setups. Within a panel, they differ only in what its axes and legend name."""

import collections
import functools
import itertools
from collections.abc import Iterator, Sequence, Set
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from jgraphatk.report.figures.drawing import (
    ATTACKED,
    BASELINE,
    CONTROL,
    INK,
    MARKERS,
    SERIES,
    Plot,
    label,
    plot,
    widened,
)
from jgraphatk.report.study import Setup, Study, as_text
from jgraphatk.settings.tasks import Measure
from jgraphatk.sweeps import format_mean_std

_WIDTH = 3.2


class _Panel(NamedTuple):
    setups: list[Setup]
    measure: Measure
    title: str


def comparisons(study: Study, audited: Set[Setup]) -> Iterator[Plot]:
    """A figure per swept setting with a line per attack, and a grid of attacks against defences.

    Where there is one attack, the lines are the pipelines. Graphs get panels of their own. Attacks get an
    axis only where no other figure sets them side by side. The figure of the audits says all about one attack
    whose setups are all `audited`.
    """
    attack, defense = study.variant("attack"), study.variant("defense")
    settings, measures = study.task.config.settings(), study.task.measures
    ran = [setup for setup in study.setups if setup.is_attacked and len(setup.trials)]
    if (is_one_attack := len(_names(ran, attack)) == 1) and audited >= set(ran):
        return
    pipeline = [name for name in ("model", *defense) if name in study.swept] * is_one_attack
    drawn: set[Setup] = set()
    for name in study.swept:
        known = settings.get(name.split(".")[0])  # A user's own setting is named after its method's field.
        if known and known.group != "data" and name not in ("attack", "defense"):
            lines = attack if known.group == "model" else pipeline or attack
            series = [other for other in lines if other != name]
            panels = _panels(study, measures, [name], series)
            drawn |= {setup for panel in panels for setup in panel.setups}
            yield from _curves(study, [name], series, panels)

    panels = [
        panel._replace(setups=attacked)
        for panel in _panels(study, [measure for measure in measures if measure.claim], defense, attack)
        if (attacked := [setup for setup in panel.setups if setup.has(panel.measure.attacked)])
    ]
    drawn |= {setup for panel in panels for setup in panel.setups}
    yield from _grids(study, attack, defense, panels)
    panels = [panel for panel in _panels(study, measures, attack, []) if not drawn >= set(panel.setups)]
    yield from _curves(study, attack, [], panels)


def _panels(study: Study, measures: Sequence[Measure], axis: list[str], series: list[str]) -> list[_Panel]:
    """A panel per measure and group. A series with one place on the axis is left out, as it could only be
    read against other series under other settings."""
    rest, panels = [name for name in study.naming if name not in (*axis, *series)], []
    for group, measure in itertools.product(study.groups(apart_from=[*axis, *series]), measures):
        placed = [setup for setup in group if any(map(setup.has, measure.columns)) and setup.pick(axis)]
        places = collections.Counter(_name(setup, series) for setup in placed)
        if setups := [setup for setup in placed if places[_name(setup, series)] > 1]:
            # The longest, because a setup with no attack has no label access to state.
            panels.append(_Panel(setups, measure, max((setup.describe(rest) for setup in setups), key=len)))
    return [panel for panel in panels if len(_names(panel.setups, axis)) > 1]


def _name(setup: Setup, settings: Sequence[str]) -> str:
    """For example "imgia, homophily_weight=2.0": the first setting's name stands on the axis."""
    parts = [as_text(setup.settings.get(name)) for name in settings[:1]] + [setup.describe(settings[1:])]
    return ", ".join(filter(None, parts))


def _names(setups: Sequence[Setup], settings: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(_name(setup, settings) for setup in setups))


def _curves(study: Study, axis: list[str], series: list[str], panels: list[_Panel]) -> Iterator[Plot]:
    if panels:
        lines = _names([setup for panel in panels for setup in panel.setups], series)
        caption = "Points are means, and bars reach one standard deviation over the seeds."
        draw = functools.partial(_curve, study, axis, series, lines)
        name, title = f"{study.name}-by-{axis[0]}", f"By {axis[0]}"
        yield plot(name, title, caption, panels, draw, (_WIDTH, 2.8), shared=True)


def _curve(
    study: Study, axis: list[str], series: list[str], lines: list[str], axes: Axes, panel: _Panel
) -> None:
    numeric = all(type(setup.settings[axis[0]]) in (int, float) for setup in panel.setups)
    places = (_number_axis if numeric else _word_axis)(axes, axis, panel.setups)
    present = _names(panel.setups, series)
    columns = enumerate(panel.measure.columns[:3])
    roles = {role: metric for role, metric in columns if any(setup.has(metric) for setup in places)}

    def style(line: int | None, role: int) -> dict[str, Any]:
        """Colour tells the attacks apart or, where there is only one, its controls."""
        own = INK if line is None else SERIES[line % len(SERIES)]
        return {
            "color": own if len(lines) > 1 else (ATTACKED, CONTROL, BASELINE)[role],
            "linestyle": ("-", "--", ":")[role] if numeric else "none",
            "linewidth": 0.9 if role else 1.4,
            "marker": (MARKERS[(line or 0) % len(MARKERS)], "o", "x")[role],
            "markerfacecolor": "white" if role else None,
        }

    for order, name in enumerate(present):
        setups = sorted((setup for setup in places if _name(setup, series) == name), key=places.__getitem__)
        for role, metric in roles.items():
            # On an axis of words the attacks stand side by side, each followed by its own controls.
            shift = 0 if numeric else 0.8 * ((order + 0.5 + 0.2 * (role - 1)) / len(present) - 0.5)
            means, stds = 100 * np.array([(setup.mean(metric), setup.std(metric)) for setup in setups]).T
            x = [places[setup] + shift for setup in setups]
            axes.errorbar(x, means, stds, elinewidth=0.7, zorder=5 - role, **style(lines.index(name), role))

    for line, name in enumerate(lines if len(lines) > 1 else []):
        axes.plot([], label=f" {label(name)}", **style(line, 0))  # The space keeps a name that starts with _.
    for role in roles:
        if role or len(lines) == 1:
            axes.plot([], label=study.task.wording.roles[role], **style(None, role))
    only = f"{panel.setups[0].describe(series)}: " if len(lines) == 1 and series else ""
    axes.set(title=only + panel.title, xlabel=axis[0], ylabel=f"{panel.measure.title} (%)")
    axes.set_ylim(widened(*axes.get_ylim()))
    axes.grid(axis="y")


def _number_axis(axes: Axes, names: list[str], setups: Sequence[Setup]) -> dict[Setup, float]:
    places = {setup: setup.settings[names[0]] for setup in setups}
    values = sorted(set(places.values()))
    least = min(abs(value) for value in values if value)
    if values[0] >= 0 and values[-1] >= 8 * least:
        axes.set_xscale("symlog", linthresh=least, linscale=0.5)
        axes.xaxis.set_minor_locator(NullLocator())
    ticks = values[:: -(-len(values) // 7)]
    axes.set_xticks(ticks, [f"{value:g}" for value in ticks])
    return places


def _word_axis(axes: Axes, names: list[str], setups: Sequence[Setup]) -> dict[Setup, float]:
    words = _names(setups, names)
    _word_ticks(axes, words, room=38)
    axes.set_xlim(-0.5, len(words) - 0.5)
    return {setup: words.index(_name(setup, names)) for setup in setups}


def _word_ticks(axes: Axes, words: Sequence[str], room: int) -> None:
    """Slants the words if they need more than `room` characters side by side."""
    shown = list(map(_tick, words))
    crowded = len(words) * max(len(line) + 1 for word in shown for line in word.splitlines()) > room
    slant: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    axes.set_xticks(range(len(words)), shown, **slant)


def _tick(name: str) -> str:
    return "\n".join(label(part, 26) for part in name.split(", ", 2))


def _grids(study: Study, attack: list[str], defense: list[str], panels: list[_Panel]) -> Iterator[Plot]:
    if panels:
        rows, columns = (max(len(_names(panel.setups, by)) for panel in panels) for by in (attack, defense))
        caption = (
            "Mean ± standard deviation in %; within a panel, darker is better for the attacker. Beneath are "
            f"the controls under the same defence: {' / '.join(study.task.wording.roles[1:3])}."
        )
        draw = functools.partial(_grid, attack, defense)
        size = max(_WIDTH, 1.4 + 0.85 * columns), 1.3 + 0.42 * rows
        name = f"{study.name}-attack-against-defense"
        yield plot(name, "Attack against defence", caption, panels, draw, size)


def _grid(attack: list[str], defense: list[str], axes: Axes, panel: _Panel) -> None:
    rows, columns, measure = _names(panel.setups, attack), _names(panel.setups, defense), panel.measure
    harm = np.full((len(rows), len(columns)), np.nan)
    for setup in panel.setups:
        row, column = rows.index(_name(setup, attack)), columns.index(_name(setup, defense))
        harm[row, column] = 100 * measure.harm * setup.mean(measure.attacked)
        figure = format_mean_std(setup.mean(measure.attacked), setup.std(measure.attacked))
        controls = " / ".join(format_mean_std(setup.mean(metric), np.nan) for metric in measure.columns[1:3])
        axes.text(column, row, figure, ha="center", va="bottom", weight="bold", size=7.5)
        axes.text(column, row + 0.08, controls, ha="center", va="top", size=7)
    low, high = widened(np.nanmin(harm), np.nanmax(harm))
    edges = np.arange(len(columns) + 1) - 0.5, np.arange(len(rows) + 1) - 0.5
    # The darker half of the colour map is left unused, so that black text stays legible.
    axes.pcolormesh(*edges, harm, cmap="Oranges", vmin=low, vmax=2 * high - low, ec="white")
    _word_ticks(axes, columns, room=14 * len(columns))
    axes.set_yticks(range(len(rows)), list(map(_tick, rows)))
    axes.set(title=f"{measure.title}: {panel.title}", xlabel="defence", frame_on=False)
    axes.tick_params(length=0)
    axes.invert_yaxis()
