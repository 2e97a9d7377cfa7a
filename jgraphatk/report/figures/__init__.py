"""The figures of a study, each as SVG for the page and as PDF for a paper."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib.style

from jgraphatk.report.audits import Audit
from jgraphatk.report.figures import bounds, comparisons, ladders, samples
from jgraphatk.report.figures.drawing import STYLE, Plot
from jgraphatk.report.study import Study


def plots(study: Study, folder: Path, audits: Sequence[Audit] = ()) -> tuple[list[Plot], list[str]]:
    """Every figure that the study's trials allow, and notes on what is missing from them."""
    trials, notes = samples.read_samples(study, folder)
    curves = [curve for audit in audits if audit.is_deliberate for curve in audit.curves]
    audited = {setup for curve in curves for setup in curve.setups}
    # From matplotlib's defaults, so that a user's text.usetex cannot hand their names to LaTeX.
    with matplotlib.style.context(STYLE, after_reset=True):
        across = [*ladders.ladders(study, audits), *comparisons.comparisons(study, audited)]
        return [*bounds.bounds(study, folder), *across, *samples.samples(study, trials)], notes
