"""The figure of a study's certificates: the two bounds on the accuracy under attack, against the budget."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from jgraphatk.errors import InputError
from jgraphatk.report.certificates import CERTIFIED
from jgraphatk.report.figures.drawing import ATTACKED, BASELINE, CONTROL, Plot, plot
from jgraphatk.report.study import Setup, Study
from jgraphatk.settings.certify import BUDGETS
from jgraphatk.sweeps import read_observations

_CAPTION = (
    "The true accuracy under the worst possible attack lies between the certified line and the attacks' "
    "points. Both are means over the seeds."
)


class _Panel(NamedTuple):
    title: str
    budget: str
    setups: list[Setup]
    seeds: list[dict[str, np.ndarray]]


def bounds(study: Study, folder: Path) -> Iterator[Plot]:
    """One figure with a panel for each smoothed model and kind of budget, if any was certified."""
    panels = []
    for budget in BUDGETS:
        for group in study.groups([budget, "attack"]):
            if setups := [
                each for each in group if each.has(CERTIFIED) and each.text("certified_budget") == budget
            ]:
                fullest, seeds = max(setups, key=lambda setup: len(setup.trials)), []
                for trial_id in fullest.trials["trial_id"]:
                    with contextlib.suppress(InputError):
                        seeds.append(read_observations(folder, trial_id))
                names = (name for name in study.naming if name not in (budget, "attack", "defense"))
                panels += [_Panel(fullest.describe(names), budget, setups, seeds)] * bool(seeds)
    if panels:
        yield plot(
            f"{study.name}-bounds", "The two bounds on the accuracy", _CAPTION, panels, _draw, (4.4, 2.9)
        )


def _draw(axes: Axes, panel: _Panel) -> None:
    title, budget, setups, seeds = panel
    reach = max(
        *(setup.settings[budget] for setup in setups), *(seed["radii"].max(initial=0) + 1 for seed in seeds)
    )
    budgets = np.unique(np.linspace(0, 1.05 * reach + 1, 400).astype(int))
    shares = [(seed["radii"][:, None] >= budgets).sum(0) / seed["test_nodes"] for seed in seeds]
    confidence = setups[0].text("confidence_per_node")
    axes.step(
        budgets, 100 * np.mean(shares, 0), where="pre", color=CONTROL, label=f"certified at {confidence}"
    )
    if attacked := [setup for setup in setups if setup.has("accuracy_attacked")]:
        points = sorted((setup.settings[budget], 100 * setup.mean("accuracy_attacked")) for setup in attacked)
        axes.plot(*zip(*points, strict=True), "o", color=ATTACKED, label="worst attack")
    axes.axhline(100 * setups[0].mean("accuracy_mlp"), color=BASELINE, linestyle=":", label="MLP")
    axes.axhline(100 * setups[0].mean("accuracy_clean"), color=BASELINE, linestyle="--", label="plain, clean")
    axes.set(title=title, xlabel=BUDGETS[budget], ylabel="Test accuracy (%)", ylim=(-2, 100))
    axes.locator_params("x", integer=True)
    axes.grid(axis="y")
