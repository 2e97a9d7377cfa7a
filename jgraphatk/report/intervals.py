"""Differences between two figures of the same seeds."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

CONFIDENCE = 0.95
_ROUNDING = 1e-12  # Equal rates that were summed in another order must not read as an effect.


class Paired(NamedTuple):
    """A mean difference with its confidence interval. One seed gives no interval, and none no mean."""

    mean: float
    low: float
    high: float
    seeds: int

    @property
    def sign(self) -> int:
        """+1 or −1 if the whole interval lies on that side of zero, and otherwise 0."""
        return (self.low > _ROUNDING) - (self.high < -_ROUNDING)

    def as_cell(self) -> str:
        """For example "+5.2 [+3.1, +7.3]", in percentage points."""
        if self.seeds < 2:
            return _points(self.mean) if self.seeds else "–"
        return f"{_points(self.mean)} [{_points(self.low)}, {_points(self.high)}]"

    def in_words(self) -> str:
        """For example "+5.2 points (95% interval +3.1 to +7.3)"."""
        if self.seeds < 2:
            return f"{_points(self.mean)} points (one seed, so no interval)"
        bounds = f"{CONFIDENCE:.0%} interval {_points(self.low)} to {_points(self.high)}"
        return f"{_points(self.mean)} points ({bounds}{'' if self.sign else ', which includes zero'})"


def paired(first: pd.Series, second: pd.Series) -> Paired:
    """Student's interval d̄ ± t·s/√n for d = first − second, over the seeds (the index) that have both.

    Both are rates, so the interval is cut off at ±1.
    """
    from scipy.special import stdtrit  # Slow to import, and the printed tables have no intervals.

    differences = (first - second).dropna()
    mean, seeds = float(differences.mean()), len(differences)
    margin = float(stdtrit(seeds - 1, (1 + CONFIDENCE) / 2) * differences.sem()) if seeds > 1 else math.nan
    low, high = np.clip([mean - margin, mean + margin], -1, 1).tolist()
    return Paired(mean, low, high, seeds)


def _points(fraction: float) -> str:
    return f"{100 * fraction:+z.1f}".replace("-", "−")
