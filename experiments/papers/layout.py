"""From an exhibit and its trials to a Markdown table and a picture."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib.style
import pandas as pd
from matplotlib.axes import Axes

from experiments.papers.exhibits import Exhibit, Scope
from experiments.papers.rows import command, reported
from jgraphatk.report.figures.drawing import SERIES, STYLE, Plot, plot, widened
from jgraphatk.sweeps import format_mean_std

_PANEL_INCHES = (3.2, 2.5)


class _Cell(NamedTuple):
    row: tuple[Any, ...]
    column: str
    metric: str
    mean: float
    std: float
    count: int  # type: ignore[assignment]
    paper: float | None

    def __str__(self) -> str:
        is_count = self.metric.startswith("injected")
        ours = f"{self.mean:,.0f}" if is_count and self.count else format_mean_std(self.mean, self.std)
        return ours if self.paper is None else f"{ours} ({self.paper:.1f})"


def pipe_table(header: Sequence[str], rows: Iterable[Sequence[Any]], labels: int = 1) -> str:
    """A Markdown table whose first `labels` columns are set left, and the others right."""
    alignment = [":--"] * labels + ["--:"] * (len(header) - labels)
    return "".join(f"| {' | '.join(map(str, row))} |\n" for row in (header, alignment, *rows))


def picture(drawn: Plot, path: Path) -> str:
    """Saves a figure as PNG and PDF, and returns the Markdown that shows it."""
    drawn.figure.savefig(path.with_suffix(".png"), dpi=110)
    path.with_suffix(".pdf").write_bytes(drawn.pdf)
    return f"![{drawn.title}]({path.name}.png)\n"


def lay_out(exhibit: Exhibit, scope: Scope, trials: pd.DataFrame, stem: str) -> str:
    """The exhibit as Markdown. A cell whose trials have not been run holds a dash."""
    cells = list(_cells(exhibit, scope, trials))
    text = {(cell.row, cell.column): str(cell) for cell in cells}
    rows, columns = (list(dict.fromkeys(keys)) for keys in zip(*text, strict=True))

    def counts(row: tuple[Any, ...]) -> str:
        return ", ".join(dict.fromkeys(str(cell.count) for cell in cells if cell.row == row and cell.count))

    body = [[*row, counts(row) or 0, *(text.get((row, column), "") for column in columns)] for row in rows]
    table = pipe_table([*exhibit.rows, "n", *columns], body, len(exhibit.rows))
    if not exhibit.drawn or not (cells := [cell for cell in cells if cell.count]):
        return table
    panels = [[cell for cell in cells if cell.column == column] for column in columns]
    with matplotlib.style.context(STYLE, after_reset=True):
        drawn = plot(
            stem, exhibit.title, "", list(filter(None, panels)), _Curves(exhibit, cells), _PANEL_INCHES
        )
        image = picture(drawn, scope.out / stem)
    return f"{image}\n<details><summary>The figures</summary>\n\n{table}\n</details>\n"


def _cells(exhibit: Exhibit, scope: Scope, trials: pd.DataFrame) -> Iterator[_Cell]:
    by_command, papers = dict(iter(trials.groupby("command"))), reported()
    for config in exhibit.configs(scope):
        settings = config.resolved()
        name = command(config.task, settings)
        for heading, metric in exhibit.metrics.items():
            values = by_command[name].eval(metric).dropna() if name in by_command else pd.Series(dtype=float)
            words = [str(settings.get(setting, "")) for setting in exhibit.columns]
            column = " ".join(
                filter(None, [*words, heading if len(exhibit.metrics) > 1 or not words else ""])
            )
            row = tuple(settings.get(setting, "") for setting in exhibit.rows)
            yield _Cell(
                row, column, metric, values.mean(), values.std(), len(values), papers.get((name, metric))
            )


class _Curves:
    """Draws one column: a line for each value of the leading row settings, over the last one."""

    def __init__(self, exhibit: Exhibit, cells: Sequence[_Cell]) -> None:
        *self.leading, self.axis = exhibit.rows
        self.units = {metric: name for name, metric in exhibit.metrics.items()}
        self.lines = list(dict.fromkeys(cell.row[:-1] for cell in cells))
        self.places = list(dict.fromkeys(cell.row[-1] for cell in cells))

    def __call__(self, axes: Axes, cells: Sequence[_Cell]) -> None:
        numeric = not isinstance(self.places[0], str)
        for index, line in enumerate(self.lines):
            own = [cell for cell in cells if cell.row[:-1] == line]
            shift = 0.6 * ((index + 0.5) / len(self.lines) - 0.5)
            axes.errorbar(
                [cell.row[-1] if numeric else self.places.index(cell.row[-1]) + shift for cell in own],
                [100 * cell.mean for cell in own],
                [100 * cell.std for cell in own],
                label=" ".join(
                    value if isinstance(value, str) else f"{name}={value:g}"
                    for name, value in zip(self.leading, line, strict=True)
                ),
                color=SERIES[index % len(SERIES)],
                marker="os"[index // len(SERIES) % 2],
                linestyle="-" if numeric else "none",
                elinewidth=0.7,
            )
        if not numeric:
            slant: dict[str, Any] = {"rotation": 35, "ha": "right"} if len(self.places) > 4 else {}
            axes.set_xticks(range(len(self.places)), self.places, **slant)
            axes.set_xlim(-0.5, len(self.places) - 0.5)
        axes.set_ylim(widened(*axes.get_ylim()))
        axes.set(title=cells[0].column, xlabel=self.axis, ylabel=f"{self.units[cells[0].metric]} (%)")
        axes.grid(axis="y")
