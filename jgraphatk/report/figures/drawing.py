"""What all figures share: the style, a grid of panels with one legend, and the export."""

import io
import textwrap
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jgraphatk.report.escaping import code_point, printable, shorten

Panel = TypeVar("Panel")

# Okabe and Ito's palette, which colour-blind readers can tell apart.
ATTACKED, CONTROL, BASELINE, INK = "#d55e00", "#0072b2", "#8a9099", "#1c2128"
SERIES = (ATTACKED, CONTROL, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")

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
    "pdf.fonttype": 42,  # Publishers refuse the default Type 3 fonts.
    "svg.hashsalt": "jgraphatk",
}

MAX_PANELS = 24
PANEL = (3.2, 2.6)  # Inches: one column of a two-column paper.
_WIDEST = 10.0
_CHARACTERS_PER_INCH = 13
_LINE_HEIGHT = 0.18


class Plot(NamedTuple):
    """A finished figure, `inches` wide."""

    name: str
    title: str
    caption: str
    inches: float
    svg: bytes
    pdf: bytes


def plot(
    name: str,
    title: str,
    caption: str,
    panels: Sequence[Panel],
    draw: Callable[[Axes, Panel], None],
    size: tuple[float, float] = PANEL,
    limit: int = MAX_PANELS,
    abreast: int = 3,
) -> Plot:
    """Calls `draw` on one set of axes per panel, and gathers their labelled artists into one legend."""
    if len(panels) > limit:
        caption += f" Only the first {limit} of {len(panels):,} panels are drawn."
    panels = panels[:limit]
    columns = max(1, min(len(panels), abreast, int(_WIDEST / size[0])))
    rows = -(-len(panels) // columns)
    width = columns * size[0]
    figure = Figure(layout="constrained")
    entries: dict[str, Artist] = {}
    for index, panel in enumerate(panels):
        axes = figure.add_subplot(rows, columns, index + 1)
        draw(axes, panel)
        heading = axes.get_title("left")
        axes.set_title(textwrap.fill(label(heading, 160), int(_CHARACTERS_PER_INCH * size[0]) - 3))
        handles, labels = axes.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))

    lines = 0
    if entries:
        per_line = max(1, int(_CHARACTERS_PER_INCH * 1.15 * width) // (max(map(len, entries)) + 6))
        lines = -(-len(entries) // per_line)
        figure.legend(entries.values(), entries, loc="outside lower center", ncols=-(-len(entries) // lines))
    figure.set_size_inches(width, rows * size[1] + lines * _LINE_HEIGHT)
    svg = _export(figure, "svg", Date=None)
    figure.set_layout_engine("none")  # The layout is the slow part, and holds for both formats.
    return Plot(name, title, caption, width, svg, _export(figure, "pdf", CreationDate=None))


def label(text: object, length: int = 40) -> str:
    """A user's text, short enough for a figure and in characters that its font has."""
    font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    shown = (char if font.get_char_index(ord(char)) else code_point(char) for char in printable(text))
    return shorten("".join(shown), length)


def _export(figure: Figure, kind: str, **metadata: None) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format=kind, metadata=metadata)
    return file.getvalue()
