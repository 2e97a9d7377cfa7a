"""Running batches on a Dask cluster. Graphs go out and results come back over the network."""

import collections
import contextlib
import functools
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from typing import Any

import jgraphatk
from jgraphatk.errors import InputError
from jgraphatk.evaluation.trial import Stages
from jgraphatk.graph import Graph
from jgraphatk.sweeps.execute import Batch, divide, run_job
from jgraphatk.sweeps.jobs import Job, Outcome
from jgraphatk.sweeps.sources import hash_code, user_modules
from jgraphatk.sweeps.workers import WORKER_DIED

try:
    import distributed
except ImportError as error:
    raise InputError("--scheduler needs Dask; install it with pip install 'jgraphatk[dask]'") from error

POLL_SECONDS = 1.0  # How soon a worker that joins gets work.


def run_on_cluster(batches: Sequence[Batch], address: str, note: Callable[[str], None]) -> Iterator[Outcome]:
    """Yields each job's outcome as it finishes. Dask runs the job of a lost worker again on another."""
    try:
        with distributed.Client(address, set_as_default=False) as client:
            if not client.nthreads():
                note(f"waiting for a worker to join {address}")
                client.wait_for_workers(1)
            yield from _run(client, batches)
    except (OSError, ValueError, CancelledError) as error:
        raise InputError(
            f"cannot use the Dask scheduler at {address} ({error}); check that it is up, and run again"
        ) from error


def _run(client: Any, batches: Sequence[Batch]) -> Iterator[Outcome]:
    """Each job is a task. A batch's next job goes to the worker that ran its last, which has the stages."""
    waiting = collections.deque(divide(batches, sum(client.nthreads().values())))
    running: dict[Any, tuple[Batch, str | None]] = {}
    sweep_id = uuid.uuid4().hex

    @functools.cache
    def on_cluster(graph: Graph) -> Any:
        # A task, unlike scattered data, outlives the workers that hold its result.
        return client.submit(_identity, graph, pure=False)

    def submit(batch: Batch, worker: str | None) -> None:
        job = batch.jobs[0]
        place = {"workers": [worker], "allow_other_workers": True} if worker else {}
        task = functools.partial(_run_job, job, sweep_id)
        key = f"{job.config.task}-{job.trial_id}-{sweep_id}"
        running[client.submit(task, on_cluster(batch.graph), key=key, **place)] = batch, worker

    while waiting or running:
        threads = collections.Counter(client.nthreads())
        free = list((threads - collections.Counter(worker for _, worker in running.values())).elements())
        # With no worker left, one job still waits at the scheduler, so that an adaptive cluster grows.
        for worker in (free or ([] if running else [None]))[: len(waiting)]:
            submit(waiting.popleft(), worker)
        with contextlib.suppress(TimeoutError):
            next(distributed.as_completed(list(running), loop=client.loop, timeout=POLL_SECONDS))
        for future in [future for future in running if future.done()]:
            (graph, (job, *rest)), _ = running.pop(future)
            outcome, worker = _result(future, job)
            if rest:
                submit(Batch(graph, rest), worker)
            yield outcome


def _result(future: Any, job: Job) -> tuple[Outcome, str | None]:
    if future.cancelled():
        raise CancelledError("it dropped the sweep's tasks")
    try:
        outcome, worker = future.result()
    except distributed.KilledWorker:
        return Outcome(job, error=WORKER_DIED.format("on each of Dask's attempts")), None
    except Exception as error:
        return Outcome(
            job, error=f"a Dask worker could not start it ({error!r}); check its installation"
        ), None
    return outcome, worker


def _identity(graph: Graph) -> Graph:
    return graph


def _run_job(job: Job, sweep_id: str, graph: Graph) -> tuple[Outcome, str]:
    address = distributed.get_worker().address
    if (job.version, job.code_hash) != (jgraphatk.__version__, _imported_code(user_modules(job.config))):
        cause = "a Dask worker has another version of jgraphatk or of your code; update it and restart it"
        return Outcome(job, error=cause), address
    return run_job(graph, job, _stages_by_thread(sweep_id)[threading.get_ident()]), address


# Python imports a module once, so a worker goes on running the code that it first saw.
_imported_code = functools.cache(hash_code)


@functools.lru_cache(maxsize=1)
def _stages_by_thread(sweep_id: str) -> dict[int, Stages]:
    return collections.defaultdict(Stages)
