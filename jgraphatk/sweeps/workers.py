"""Running batches on local processes."""

import collections
import contextlib
import multiprocessing
import os
import signal
import threading
from collections.abc import Sequence
from multiprocessing.connection import Connection, wait

import jax

from jgraphatk.sweeps.execute import Batch, divide, run_here
from jgraphatk.sweeps.jobs import Outcome, Outcomes

WORKER_DIED = "its worker died ({}), most often for lack of memory; use fewer workers or a larger machine"


def run_on_workers(batches: Sequence[Batch], workers: int) -> Outcomes:
    """Yields each job's outcome as it finishes. One that kills its worker fails; a new worker goes on."""
    waiting = collections.deque(divide(batches, workers))
    team = [_Worker(index) for index in range(min(workers, len(waiting)))]
    try:
        while True:
            for worker in team:
                if waiting and not worker.batch:
                    worker.give(waiting.popleft())
            busy = {worker.pipe: worker for worker in team if worker.batch}
            if not busy:
                return
            ready = wait(list(busy))
            yield from (worker.take() for pipe, worker in busy.items() if pipe in ready)
    finally:
        for worker in team:
            worker.stop()


class _Worker:
    """A process, and what is left of the batch that it works on."""

    def __init__(self, index: int) -> None:
        self.index = index
        self.batch: Batch | None = None
        self._start()

    def give(self, batch: Batch) -> None:
        self.batch = batch
        try:
            self.pipe.send(batch)
        except OSError:
            return  # The process is dead, which `take` finds out and reports.

    def take(self) -> Outcome:
        assert self.batch
        graph, (job, *rest) = self.batch
        self.batch = Batch(graph, rest) if rest else None
        try:
            outcome: Outcome = self.pipe.recv()
        except (EOFError, OSError):
            self.stop()
            outcome = Outcome(job, error=WORKER_DIED.format(f"exit status {self.process.exitcode}"))
            self._start()
            if self.batch:
                self.give(self.batch)
        return outcome

    def stop(self) -> None:
        self.process.kill()
        self.process.join()
        self.pipe.close()

    def _start(self) -> None:
        # JAX's threads do not survive a fork.
        context = multiprocessing.get_context("spawn")
        self.pipe, far_end = context.Pipe()
        self.process = context.Process(target=_serve, args=(far_end, self.index), daemon=True)
        self.process.start()
        far_end.close()


def _serve(pipe: Connection, index: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to act on.
    threading.Thread(target=_end_with_parent, daemon=True).start()
    # By default the first process would reserve most of every GPU's memory.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    devices = jax.local_devices()
    with jax.default_device(devices[index % len(devices)]), contextlib.suppress(EOFError, OSError):
        for outcome in run_here(iter(pipe.recv, None), lambda stage: None):
            pipe.send(outcome)


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)
