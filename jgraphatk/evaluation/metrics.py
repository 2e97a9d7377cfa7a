"""Ranking metrics on logits. They are in NumPy because importing scikit-learn outlasts a whole trial."""

import numpy as np
from jaxtyping import Array, Float

from jgraphatk.errors import DivergedError

Scores = Float[np.ndarray, "_"]


def finite(scores: Array | np.ndarray) -> np.ndarray:
    """The scores on the host, if all are finite: a comparison with NaN would read as a failed attack."""
    if not np.isfinite(np.asarray(scores)).all():
        raise DivergedError(
            "the model gave a score that is not finite; lower `learning_rate` or scale the features"
        )
    return np.asarray(scores)


def roc_auc(positive: Scores, negative: Scores) -> float:
    """The chance that a positive outscores a negative, with ties counting half."""
    ordered = np.sort(negative)
    beaten = np.searchsorted(ordered, positive, "left") + np.searchsorted(ordered, positive, "right")
    return float(beaten.mean() / (2 * len(negative)))


def average_precision(positive: Scores, negative: Scores) -> float:
    """The mean over positives of the precision at that positive's score."""
    hits, misses = (len(side) - np.searchsorted(np.sort(side), positive) for side in (positive, negative))
    return float(np.mean(hits / (hits + misses)))


def wasserstein(first: Scores, second: Scores) -> float:
    """The Wasserstein-1 distance of two samples: the area between their distribution functions."""
    points = np.sort(np.concatenate([first, second]))
    below = [np.searchsorted(np.sort(side), points[:-1], "right") / len(side) for side in (first, second)]
    return float(np.abs(below[0] - below[1]) @ np.diff(points))


def share(flags: np.ndarray) -> float:
    """The share of true flags, or NaN if there are none to count."""
    return float(flags.mean()) if len(flags) else float("nan")
