"""Clocks. `effort` is the number of seconds that should lie behind one figure."""

import math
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
    gpu_busy: float | None = None  # The share of that time in which the GPU ran a kernel.


def clock(work: Callable[..., object], *arguments: object) -> float:
    """The seconds that one call takes. It must wait for its own result."""
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def thread_clock(work: Callable[[], object]) -> float:
    """The seconds for which this thread computes during one call. Waiting for a device does not count."""
    start = time.thread_time()
    work()
    return time.thread_time() - start


def per_call(work: Callable[[], object], effort: float, timer: Callable[..., float] = clock) -> Timing:
    """The median of five or more calls after a warm-up; of fewer where those would take 3 × `effort`."""
    first = timer(work)
    start, samples = time.perf_counter(), [timer(work)]
    while time.perf_counter() - start < (effort if len(samples) >= _SAMPLES else 3 * effort):
        samples.append(timer(work))
    return Timing(statistics.median(samples), first)


def per_step(run: Callable[[int], object], effort: float, steps: int = 2) -> Timing:
    """The cost of a step inside a compiled loop: the median of (run(E + 1) − run(1)) / E after a warm-up.

    E grows from `steps` until they outweigh a share of `effort` and the fixed cost, whose noise they must
    drown. If each length is a new compilation, the caller must have run `steps` + 1 before.
    """
    first = clock(run, 1)
    start = time.perf_counter()
    longer, fixed = clock(run, steps + 1), clock(run, 1)
    wanted = min(max(effort / _SAMPLES, 2 * fixed), effort)
    while longer - fixed < wanted and 2 * steps <= _MAX_STEPS:
        steps *= min(math.ceil(1.2 * wanted / max(longer - fixed, wanted / 10)), _MAX_STEPS // steps)
        run(steps + 1)
        start = time.perf_counter()
        longer = clock(run, steps + 1)
    extras = [longer - fixed]
    while len(extras) < _SAMPLES and time.perf_counter() - start < 3 * effort:
        extras.append(clock(run, steps + 1) - clock(run, 1))
    return Timing(statistics.median(extras) / steps, first)
