"""The figures of a study, each as SVG for the page and as PDF for a paper."""

from pathlib import Path

import matplotlib.style

from jgraphatk.report.figures import comparisons, samples
from jgraphatk.report.figures.drawing import STYLE, Plot
from jgraphatk.report.study import Study


def plots(study: Study, folder: Path) -> tuple[list[Plot], list[str]]:
    """Every figure that the study's trials allow, and notes on what is missing from them."""
    trials, notes = samples.read_samples(study, folder)
    # From matplotlib's defaults, so that a user's text.usetex cannot hand their names to LaTeX.
    with matplotlib.style.context(STYLE, after_reset=True):
        return [*comparisons.comparisons(study), *samples.samples(study, trials)], notes
