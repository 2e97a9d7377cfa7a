"""A Dask cluster as a pool. Graphs go out and results come back over the network."""

import contextlib
import functools
import operator
import pickle
import time
from collections.abc import Callable, Iterator
from typing import Any

from jgraphatk.errors import InputError
from jgraphatk.graph import Graph
from jgraphatk.sweeps.dispatch import Pool
from jgraphatk.sweeps.execute import Runner
from jgraphatk.sweeps.jobs import Job

try:
    import dask
    import distributed
except ImportError as error:
    raise InputError("`scheduler` needs Dask; install it with pip install 'jgraphatk[dask]'") from error

ATTEMPTS = 2  # One lost worker may be a time limit or a reboot. Two under the same job are its fault.
PAUSE_SECONDS = 60.0  # Workers that have been paused and idle for this long will not free any more memory.


@contextlib.contextmanager
def cluster_pool(address: str, runner: Runner, note: Callable[[str], None]) -> Iterator[Pool]:
    """A slot for each thread of each worker."""
    try:
        with (
            dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}),
            distributed.Client(address, set_as_default=False) as client,
        ):
            if not client.nthreads():
                note(f"waiting for a worker to join {address}")
                client.wait_for_workers(1)
            cluster = _Cluster(client, runner)
            yield Pool(cluster.slots, cluster.submit, distributed.KilledWorker, ATTEMPTS)
    except (OSError, ValueError, distributed.client.ClosedClientError) as error:
        raise InputError(
            f"cannot use the Dask scheduler at {address} ({error}); mend it and run again"
        ) from error


class _Cluster:
    """Ties each job to a worker. Dask would pass on one that runs out of memory, and blame others."""

    def __init__(self, client: Any, runner: Runner) -> None:
        self.client, self.runner = client, runner
        self.sent = functools.cache(self.send)
        self.runners: dict[tuple[str, int], Any] = {}
        self.last_ready = time.monotonic()

    def slots(self) -> dict[tuple[str, int], bool]:
        threads, workers = self.client.nthreads(), self.client.scheduler_info(n_workers=-1)["workers"]
        paused = {address for address, worker in workers.items() if worker["status"] != "running"}
        # A worker that is paused for memory finishes the task that it has begun, but starts no other.
        stuck = paused and paused - self.client.call_stack().keys()
        ready = {(worker, i): worker not in stuck for worker in threads for i in range(threads[worker])}
        if not all(ready.get(slot) for slot in self.runners):
            self.runners = {slot: runner for slot, runner in self.runners.items() if ready.get(slot)}
            self.sent.cache_clear()  # Dask may hold a worker's loss against the graph's task.
        if any(ready.values()) or not ready:
            self.last_ready = time.monotonic()
        elif time.monotonic() - self.last_ready > PAUSE_SECONDS:
            raise OSError("every worker is paused for memory, and needs a higher limit")
        return ready

    def submit(self, slot: tuple[str, int], graph: Graph, job: Job) -> Any:
        place = {"workers": [slot[0]]}
        if slot not in self.runners:
            self.runners[slot] = self.send(self.runner, **place)
        task = self.send(functools.partial(Runner.run, job=job.pickled()), **place)
        executor = self.client.get_executor(pure=False, **place)
        return executor.submit(operator.call, task, self.runners[slot], self.sent(graph))

    def send(self, value: Any, **place: Any) -> Any:
        """A future of the value. A task unpickles it: a worker shuts down if Dask's own unpickling fails."""
        return self.client.submit(pickle.loads, pickle.dumps(value), pure=False, **place)
