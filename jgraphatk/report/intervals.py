"""Differences between two figures of the same seeds."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jgraphatk.errors import InputError
from jgraphatk.sweeps import label_columns
from jgraphatk.text import did_you_mean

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


def compare(
    results: pd.DataFrame, metric: str, first: Mapping[str, Any], second: Mapping[str, Any]
) -> Paired:
    """The difference between any two setups of a sweep, paired by seed.

    Args:
      results: rows of one task, from `sweep` or `read_results`.
      metric: the column to compare.
      first: values of as many columns as it takes to single out one setup.
      second: the same for the setup that is subtracted.

    Returns:
      The `mean` difference, the `low` and `high` ends of its 95% interval, and the number of `seeds`.

    Raises:
      InputError: unless each names one setup, and the two share seeds and their splits.

    Example:
      >>> from jgraphatk.settings import InjectConfig
      >>> from jgraphatk.sweeps.jobs import Job
      >>> runs = {"gcn": [0.70, 0.74, 0.72], "gat": [0.75, 0.80, 0.79]}
      >>> rows = [
      ...     Job(InjectConfig(model=model), seed).row({"accuracy_attacked": runs[model][seed]})
      ...     for model in runs for seed in range(3)
      ... ]
      >>> compare(pd.DataFrame(rows), "accuracy_attacked", {"model": "gat"}, {"model": "gcn"}).as_cell()
      '+6.0 [+3.5, +8.5]'
    """
    for name in (metric, *first, *second):
        if name not in results:
            raise InputError(f"the results have no column {name}{did_you_mean(name, list(results))}")
    sides = []
    for wanted in first, second:
        rows = results[(results[list(wanted)] == pd.Series(wanted)).all(axis=1) & results[metric].notna()]
        if rows.empty:
            raise InputError(f"no finished trial with {metric} matches {dict(wanted)}")
        if rows["config_id"].nunique() > 1:
            differing = [name for name in label_columns(rows) if rows[name].nunique(dropna=False) > 1]
            raise InputError(f"{dict(wanted)} matches several setups; add {', '.join(differing)}")
        sides.append(rows.set_index("seed"))
    splits = pd.concat([side.reindex(columns=["split_hash"]) for side in sides], axis=1, join="inner")
    if splits.empty or (splits.astype(object).nunique(axis=1, dropna=False) > 1).any():
        raise InputError("the two setups must share their graph, their split and at least one seed")
    return paired(sides[0][metric], sides[1][metric])


def _points(fraction: float) -> str:
    return f"{100 * fraction:+z.1f}".replace("-", "−")
