"""Running the batches of small graphs side by side in this process, as one alone leaves cores idle."""

import collections
import contextlib
import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import jax

from jgraphatk.settings import TASKS
from jgraphatk.settings.compiler import CORES
from jgraphatk.sweeps.execute import Batch, run_here
from jgraphatk.sweeps.jobs import Outcome, Outcomes
from jgraphatk.sweeps.sources import user_modules

_MOST_THREADS = 4  # About a quarter of a trial holds Python's lock.
_MOST_ENTRIES = 250_000  # Edges and feature values. A larger graph fills the cores, and memory counts.


def useful_threads(batches: Sequence[Batch]) -> int:
    """How many of the batches to run at once. Users' code is never assumed to be safe in threads."""
    configs = {job.config for batch in batches for job in batch.jobs}
    is_ours = all(TASKS[c.task].trial.path.startswith("jgraphatk.") and not user_modules(c) for c in configs)
    is_small = all(len(graph.edges) + graph.features.nnz <= _MOST_ENTRIES for graph, _ in batches)
    # Trials on several devices must reach their collectives in one order.
    on_one_cpu = jax.default_backend() == "cpu" and all(config.devices == 1 for config in configs)
    return min(_MOST_THREADS, len(batches), CORES) if is_ours and is_small and on_one_cpu else 1


def run_on_threads(batches: Sequence[Batch], threads: int, stage: Callable[[str], None]) -> Outcomes:
    """Yields each job's outcome as it finishes. Once closed, it waits only for the trials under way."""
    waiting, closed = collections.deque(batches), threading.Event()
    news: queue.SimpleQueue[Outcome | Future[None]] = queue.SimpleQueue()

    def claimed() -> Iterator[Batch]:
        with contextlib.suppress(IndexError):
            while True:
                yield waiting.popleft()

    def serve() -> None:
        for outcome in run_here(claimed(), stage):
            news.put(outcome)
            if closed.is_set():
                return

    with ThreadPoolExecutor(threads) as pool:
        for _ in range(threads):
            pool.submit(serve).add_done_callback(news.put)
        try:
            while threads:
                if isinstance(item := news.get(), Outcome):
                    yield item
                else:
                    item.result()
                    threads -= 1
        finally:
            closed.set()
