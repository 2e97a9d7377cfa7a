"""Running batches on a Dask cluster. Graphs go out and results come back over the network."""

import collections
import contextlib
import functools
import operator
import pickle
import queue
import threading
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from typing import Any

import jgraphatk
from jgraphatk.errors import InputError
from jgraphatk.graph import Graph
from jgraphatk.sweeps.execute import Batch, Runner, divide
from jgraphatk.sweeps.jobs import Job, Outcome, Outcomes
from jgraphatk.sweeps.sources import hash_code, user_modules
from jgraphatk.sweeps.workers import WORKER_DIED

try:
    import dask
    import distributed
except ImportError as error:
    raise InputError("--scheduler needs Dask; install it with pip install 'jgraphatk[dask]'") from error

ATTEMPTS = 2  # One lost worker may be a time limit or a reboot. Two under the same job are its fault.
POLL_SECONDS = 1.0  # How soon it is noticed that a worker has come or gone.
FETCH_SECONDS = 120.0  # After this, a finished job's result counts as lost with its worker.


def run_on_cluster(batches: Sequence[Batch], address: str, note: Callable[[str], None]) -> Outcomes:
    """Yields each job's outcome as it finishes. The job of a lost worker runs once more on another."""
    try:
        with distributed.Client(address, set_as_default=False) as client:
            if not client.nthreads():
                note(f"waiting for a worker to join {address}")
                client.wait_for_workers(1)
            yield from _Dispatcher(client, batches).outcomes()
    except (OSError, ValueError, distributed.client.ClosedClientError) as error:
        raise InputError(
            f"cannot use the Dask scheduler at {address} ({error}); check that it is up, and run again"
        ) from error


class _Dispatcher:
    """Gives each worker thread a batch, one job at a time.

    A job is a task that is tied to its worker, which holds the stages that the batch shares. Left to itself,
    Dask would take a job that runs out of memory from worker to worker, and blame the tasks beside it.
    """

    def __init__(self, client: Any, batches: Sequence[Batch]) -> None:
        self.client = client
        self.sweep_id = uuid.uuid4().hex
        self.waiting = collections.deque(divide(batches, sum(client.nthreads().values())))
        self.running: dict[Any, tuple[Batch, str]] = {}
        self.ended: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self.losses: collections.Counter[Job] = collections.Counter()
        self.sent_graph = functools.cache(self.send)

    def outcomes(self) -> Outcomes:
        while self.waiting or self.running:
            threads = collections.Counter(self.client.nthreads())
            for future, (_, worker) in list(self.running.items()):
                if worker not in threads:
                    yield from self.settle(future, None)
            busy = collections.Counter(worker for _, worker in self.running.values())
            for worker in list((threads - busy).elements())[: len(self.waiting)]:
                self.submit(self.waiting.popleft(), worker)
            with contextlib.suppress(queue.Empty):
                if (future := self.ended.get(timeout=POLL_SECONDS)) in self.running:
                    yield from self.settle(future, self.fetch(future))

    def submit(self, batch: Batch, worker: str) -> None:
        job = batch.jobs[0]
        task = self.send(functools.partial(_run_job, job, self.sweep_id), workers=[worker])
        key = f"{job.config.task}-{job.trial_id}-{uuid.uuid4().hex}"
        future = self.client.submit(
            operator.call, task, self.sent_graph(batch.graph), key=key, workers=[worker]
        )
        self.running[future] = batch, worker
        future.add_done_callback(self.ended.put)

    def send(self, value: Any, **place: Any) -> Any:
        """A future of the value. A task unpickles it: a worker shuts down if Dask's own unpickling fails."""
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
            return self.client.submit(pickle.loads, pickle.dumps(value), pure=False, **place)

    def fetch(self, future: Any) -> Outcome | None:
        """A task's outcome, or None if it was lost."""
        try:
            outcome: Outcome = future.result(FETCH_SECONDS)
        except (CancelledError, OSError, distributed.KilledWorker):
            return None
        except Exception as error:
            batch, _ = self.running[future]
            return Outcome(
                batch.jobs[0], error=f"a Dask worker could not start it ({error!r}); check its installation"
            )
        return outcome

    def settle(self, future: Any, outcome: Outcome | None) -> Outcomes:
        """Moves a batch on from its first job, or puts it back to try that job again."""
        batch, worker = self.running.pop(future)
        job, *rest = batch.jobs
        if outcome:
            if rest:
                self.submit(Batch(batch.graph, rest), worker)
            yield outcome
            return
        future.cancel()
        self.sent_graph.cache_clear()  # Dask may hold the loss against the graph's task.
        self.losses[job] += 1
        if self.losses[job] < ATTEMPTS:
            self.waiting.appendleft(batch)
            return
        if rest:
            self.waiting.appendleft(Batch(batch.graph, rest))
        yield Outcome(job, error=WORKER_DIED.format(f"on each of {ATTEMPTS} attempts"))


def _run_job(job: Job, sweep_id: str, graph: Graph) -> Outcome:
    if (job.version, job.code_hash) != (jgraphatk.__version__, _imported_code(user_modules(job.config))):
        cause = "a Dask worker has another version of jgraphatk or of your code; update it and restart it"
        return Outcome(job, error=cause)
    return _runners_by_thread(sweep_id)[threading.get_ident()].run(graph, job)


# Python imports a module once, so a worker goes on running the code that it first saw.
_imported_code = functools.cache(hash_code)


@functools.lru_cache(maxsize=1)
def _runners_by_thread(sweep_id: str) -> dict[int, Runner]:
    return collections.defaultdict(Runner)
