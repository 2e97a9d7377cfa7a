"""Clocks. `effort` is the number of seconds that should lie behind one figure."""

import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

_SAMPLES = 5
_MAX_STEPS = 4096


class Timing(NamedTuple):
    """The median seconds, and those of the first call, which includes any compilation."""

    seconds: float
    first_seconds: float | None = None


def clock(work: Callable[..., object], *arguments: object) -> float:
    """The seconds that one call takes. It must wait for its own result."""
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def per_call(work: Callable[[], object], effort: float) -> Timing:
    """The median of five or more calls after a warm-up; of fewer where those would take 3 × `effort`."""
    first, samples = clock(work), [clock(work)]
    while sum(samples) < (effort if len(samples) >= _SAMPLES else 3 * effort):
        samples.append(clock(work))
    return Timing(statistics.median(samples), first)


def per_step(run: Callable[[int], object], effort: float, steps: int = 2) -> Timing:
    """The cost of a step inside a compiled loop: the median of (run(E + 1) − run(1)) / E after a warm-up.

    E grows from `steps` until they outweigh a share of `effort` and the fixed cost, whose noise they must
    drown. The number of steps must not cause a new compilation.
    """
    first = clock(run, 1)

    def clocks() -> tuple[float, float]:
        longer, fixed = clock(run, steps + 1), clock(run, 1)
        return longer - fixed, fixed

    extra, fixed = clocks()
    while extra < max(effort / _SAMPLES, fixed) and steps < _MAX_STEPS:
        steps *= 3
        extra, fixed = clocks()
    return Timing(statistics.median([extra, clocks()[0], clocks()[0]]) / steps, first)
