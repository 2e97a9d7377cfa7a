"""The one dispatcher, which keeps threads, local processes or a Dask cluster busy with batches."""

import collections
import contextlib
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent import futures
from typing import Any, NamedTuple

import jax

from jgraphatk.graph import Graph
from jgraphatk.settings import TASKS
from jgraphatk.settings.compiler import CORES
from jgraphatk.sweeps.execute import Fields
from jgraphatk.sweeps.jobs import Job, Outcome, Outcomes

Batch = tuple[Graph, list[Job]]  # Jobs of one graph and one seed, which share work in one slot.

POLL_SECONDS = 1.0  # How soon it is noticed that a worker has come, gone or paused.
_DIED = "its worker died, most often for lack of memory; use fewer workers or a larger machine"
_MOST_THREADS = 4  # About a quarter of a trial holds Python's lock.
# Nodes, edges and feature values. A larger graph fills the device alone, and memory counts.
_MOST_ON_CPU, _MOST_ON_ACCELERATOR = 250_000, 2_000_000


class Pool(NamedTuple):
    """Slots that each run one job at a time, and keep the stages that its batch shares.

    Attributes:
      slots: those that exist at present, and whether each can work.
      submit: starts a job in a slot.
      lost: what a job's future raises if its worker has died.
      attempts: how many workers a job may lose before it fails.
    """

    slots: Callable[[], Mapping[Any, bool]]
    submit: Callable[[Any, Graph, Job], futures.Future[Fields]]
    lost: type[Exception] = ChildProcessError
    attempts: int = 1


def dispatch(batches: Sequence[Batch], opened: contextlib.AbstractContextManager[Pool]) -> Outcomes:
    """Yields each job's outcome as it finishes. A batch stays in its slot for as long as that can work."""
    running: dict[Any, tuple[futures.Future[Fields], Graph, list[Job]]] = {}
    losses: collections.Counter[str] = collections.Counter()

    def settle(future: futures.Future[Fields], job: Job, is_paused: bool) -> Fields:
        """The job's outcome, or nothing if it is to run again."""
        if future.cancel() or isinstance(error := future.exception(), pool.lost):
            losses[job.trial_id] += not is_paused
            return {"error": _DIED} if losses[job.trial_id] >= pool.attempts else {}
        return {"error": f"a worker could not start it ({error!r})"} if error else future.result()

    with opened as pool:
        waiting = collections.deque(divide(batches, len(pool.slots())))
        while waiting or running:
            slots, ended = pool.slots(), []
            for slot in {**running, **slots}:
                if slot in running and (running[slot][0].done() or not slots.get(slot)):
                    future, graph, jobs = running.pop(slot)
                    if fields := settle(future, jobs[0], is_paused=slots.get(slot) is False):
                        ended.append(Outcome(jobs[0], **fields))
                    if rest := jobs[1:] if fields else jobs:
                        waiting.appendleft((graph, rest))
                if waiting and slots.get(slot) and slot not in running:
                    graph, jobs = waiting.popleft()
                    running[slot] = pool.submit(slot, graph, jobs[0]), graph, jobs
            yield from ended
            if running:
                futures.wait([work[0] for work in running.values()], POLL_SECONDS, futures.FIRST_COMPLETED)
            elif waiting:
                time.sleep(POLL_SECONDS)


def divide(batches: Sequence[Batch], slots: int) -> Iterator[Batch]:
    """Cuts batches into runs where there are fewer of them than slots, at the price of some shared work."""
    for graph, jobs in batches:
        parts = min(len(jobs), max(1, slots // len(batches)))
        for part in range(parts):
            yield graph, jobs[len(jobs) * part // parts : len(jobs) * (part + 1) // parts]


@contextlib.contextmanager
def thread_pool(runners: Sequence[Any]) -> Iterator[Pool]:
    """A thread for each of the objects that `run` a graph's job. On leaving, it waits for those under way."""
    with futures.ThreadPoolExecutor(len(runners)) as threads:
        yield Pool(lambda: dict.fromkeys(runners, True), lambda slot, *work: threads.submit(slot.run, *work))


def useful_threads(batches: Sequence[Batch]) -> int:
    """How many batches to run at once, so that one's host work and compilation overlap another's epochs."""
    configs = {job.config for _, jobs in batches for job in jobs}
    # Users' code may not be safe in threads, and several devices must reach their collectives in one order.
    is_ours = all(TASKS[c.task].trial.path.startswith("jgraphatk.") and not c.own_methods for c in configs)
    most = _MOST_ON_CPU if jax.default_backend() == "cpu" else _MOST_ON_ACCELERATOR
    is_small = all(graph.num_nodes + len(graph.edges) + graph.features.nnz <= most for graph, _ in batches)
    on_one_device = all(config.devices == 1 for config in configs)
    return min(_MOST_THREADS, len(batches), CORES) if is_ours and is_small and on_one_device else 1
