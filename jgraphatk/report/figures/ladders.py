"""The figure of a study's audits: every pipeline's worst case against the budget, on one pair of axes."""

import functools
from collections.abc import Iterator, Sequence

from matplotlib.axes import Axes

from jgraphatk.report.audits import Audit
from jgraphatk.report.figures.drawing import BASELINE, INK, MARKERS, SERIES, Plot, label, plot, widened
from jgraphatk.report.study import LABEL_ACCESS, Study


def ladders(study: Study, panels: Sequence[Audit]) -> Iterator[Plot]:
    """One figure with a panel per audit, if there is any."""
    if panels:
        names = [curve.top.name for audit in panels for curve in audit.curves if curve is not audit.plain]
        caption = "The worst attack within each budget. Bars reach one standard deviation over the seeds."
        if any(len(audit.floor) for audit in panels):
            caption += " The shaded area gives the first pipeline's RAUC."
        draw = functools.partial(_panel, list(dict.fromkeys(names)))
        size = (4.4, 2.9) if len(panels) == 1 else (3.2, 2.8)
        yield plot(
            f"{study.name}-audit",
            "The worst case against the budget",
            caption,
            panels,
            draw,
            size,
            shared=True,
        )


def _panel(names: list[str], axes: Axes, audit: Audit) -> None:
    budgets = [0, *audit.ladder.rungs]
    for curve in audit.curves:
        line = 0 if curve is audit.plain else names.index(curve.top.name)
        color = INK if curve is audit.plain and names else SERIES[line % len(SERIES)]
        means, stds = 100 * curve.values.mean(), 100 * curve.values.std()
        marker, name = MARKERS[line % len(MARKERS)], f" {label(curve.top.name)}"  # A name may start with _.
        axes.errorbar(budgets, means, stds, elinewidth=0.7, color=color, linestyle="none")
        axes.plot(budgets, means, "--" if color == INK else "-", color=color, marker=marker, label=name)
        if curve is audit.curves[0] and len(audit.floor):
            floor = 100 * audit.floor.mean()
            axes.fill_between(budgets, means, floor, means > floor, interpolate=True, fc=color, alpha=0.1)
    if len(audit.floor):
        axes.axhline(100 * audit.floor.mean(), color=BASELINE, linestyle=":", label="MLP")
    title = next(iter(audit.curves[0].top.attacks)).describe(["dataset", LABEL_ACCESS, *audit.conditions])
    axes.set(title=title, xlabel=f"{audit.ladder.setting}: {audit.ladder.title}")
    axes.set(ylabel=f"{audit.measure.title} (%)", ylim=widened(*axes.get_ylim()))
    axes.locator_params("x", nbins=5)
    axes.grid(axis="y")
