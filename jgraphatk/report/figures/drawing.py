"""What all figures share: the style, a grid of panels with one legend, and the export."""

import io
import re
import textwrap
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jgraphatk.text import code_point, printable, shorten

Panel = TypeVar("Panel")

# Okabe and Ito's palette, which colour-blind readers can tell apart.
ATTACKED, CONTROL, BASELINE, INK = "#d55e00", "#0072b2", "#8a9099", "#1c2128"
SERIES = (ATTACKED, CONTROL, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
MARKERS = "osD^vP"

STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # A $ in a user's name is a dollar sign.
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": BASELINE,
    "axes.linewidth": 0.6,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "xtick.color": BASELINE,
    "ytick.color": BASELINE,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "grid.color": "#e8eaed",
    "lines.linewidth": 1.3,
    "lines.markersize": 4,
    "legend.frameon": False,
    "legend.columnspacing": 1.2,
    "legend.handlelength": 1.8,
    "legend.handletextpad": 0.4,
    "figure.constrained_layout.wspace": 0.06,
    "figure.constrained_layout.hspace": 0.06,
    "pdf.fonttype": 42,  # Publishers refuse the default Type 3 fonts.
    "svg.hashsalt": "jgraphatk",
}

_LEAST_RANGE = 5.0  # Points. A narrower scale would make noise look like an effect.
_MAX_PANELS = 24
_WIDEST = 10.0  # Inches.
_MARGIN = 0.55  # What the labels of the y axis take from the width of a title.
_CHARACTERS_PER_INCH = 14
_LINE_HEIGHT = 0.18


class Plot(NamedTuple):
    """A finished figure, with its files' content."""

    name: str
    title: str
    caption: str
    figure: Figure
    svg: bytes
    pdf: bytes


def plot(
    name: str,
    title: str,
    caption: str,
    panels: Sequence[Panel],
    draw: Callable[[Axes, Panel], None],
    size: tuple[float, float],
    shared: bool = False,
) -> Plot:
    """Calls `draw` on axes of `size` inches for each panel, and gives them all one legend.

    With `shared`, the panels of one quantity get one scale.
    """
    if len(panels) > _MAX_PANELS:
        caption += f" Only the first {_MAX_PANELS} of {len(panels):,} panels are drawn."
    panels = panels[:_MAX_PANELS]
    columns = max(1, min(len(panels), int(_WIDEST / size[0])))
    rows = -(-len(panels) // columns)
    width = columns * size[0]
    figure = Figure(layout="constrained")
    entries: dict[str, Artist] = {}
    for index, panel in enumerate(panels):
        axes = figure.add_subplot(rows, columns, index + 1)
        draw(axes, panel)
        # Each part is shortened alone, so that a long path cannot push out the label access.
        heading = " ".join(map(label, re.split("(?<=[,:]) ", axes.get_title("left"))))
        axes.set_title(textwrap.fill(heading, int(_CHARACTERS_PER_INCH * (size[0] - _MARGIN))))
        handles, labels = axes.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))

    if shared:
        _share_scales(figure.axes)
    lines = 0
    if entries:
        room, lengths = _CHARACTERS_PER_INCH * 1.1 * width, [len(entry) + 5 for entry in entries]
        lines = 1 if sum(lengths) < room else -(-len(entries) // max(1, int(room / max(lengths))))
        figure.legend(entries.values(), entries, loc="outside lower center", ncols=-(-len(entries) // lines))
    figure.set_size_inches(width, rows * size[1] + lines * _LINE_HEIGHT)
    svg = _export(figure, "svg", Date=None)
    figure.set_layout_engine("none")  # The layout is the slow part, and holds for both formats.
    return Plot(name, title, caption, figure, svg, _export(figure, "pdf", CreationDate=None))


def label(text: object, length: int = 36) -> str:
    """A user's text, short enough for a figure and in characters that its font has."""
    font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    shown = (char if font.get_char_index(ord(char)) else code_point(char) for char in printable(text))
    return shorten("".join(shown), length)


def widened(low: float, high: float) -> tuple[float, float]:
    """A range of percentages, made at least five points wide, that ends before the first tick past 100."""
    margin = max(0.0, _LEAST_RANGE - (high - low)) / 2
    top = min(high + margin, 100 + (high - low + 2 * margin) / 25)
    return min(low - margin, top - _LEAST_RANGE), top


def _share_scales(panels: Sequence[Axes]) -> None:
    for quantity in {axes.get_ylabel() for axes in panels}:
        alike = [axes for axes in panels if axes.get_ylabel() == quantity]
        lows, highs = zip(*(axes.get_ylim() for axes in alike), strict=True)
        for axes in alike:
            axes.set_ylim(min(lows), max(highs))


def _export(figure: Figure, kind: str, **metadata: None) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format=kind, metadata=metadata)
    return file.getvalue()
