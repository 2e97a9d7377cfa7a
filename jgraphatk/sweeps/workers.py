"""A pool of local processes."""

import contextlib
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from typing import Any

import jax

from jgraphatk.disk_cache import replace_damaged_entries
from jgraphatk.graph import Graph
from jgraphatk.sweeps.dispatch import Pool, thread_pool
from jgraphatk.sweeps.execute import Fields, Runner
from jgraphatk.sweeps.jobs import Job

_SPAWN = multiprocessing.get_context("spawn")  # JAX's threads do not survive a fork.


@contextlib.contextmanager
def process_pool(count: int, runner: Runner) -> Iterator[Pool]:
    """Processes that each have a copy of the runner, and a thread here that waits for them."""
    team = [_Worker(index, runner) for index in range(count)]
    with thread_pool(team) as pool:
        try:
            yield pool
        finally:
            for worker in team:
                worker.process.kill()


class _Worker:
    """A process, and the graph that it holds. If it dies, the next job starts another."""

    def __init__(self, index: int, runner: Runner) -> None:
        self.index, self.runner = index, runner
        self.start()

    def start(self) -> None:
        self.graph: Graph | None = None
        self.pipe, far_end = _SPAWN.Pipe()
        self.process = _SPAWN.Process(target=_serve, args=(far_end, self.index, self.runner), daemon=True)
        self.process.start()
        far_end.close()

    def run(self, graph: Graph, job: Job) -> Fields:
        if not self.process.is_alive():
            self.start()
        try:
            self.pipe.send((job.pickled(), None if graph is self.graph else graph))
            self.graph = graph
            return dict(self.pipe.recv())
        except (EOFError, OSError) as error:
            self.process.kill()
            self.process.join()
            raise ChildProcessError from error


def _serve(pipe: Any, index: int, runner: Runner) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to act on.
    threading.Thread(target=_end_with_parent, daemon=True).start()
    replace_damaged_entries()
    # By default the first process would reserve most of every GPU's memory.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    devices = jax.local_devices()
    graph: Any = None
    with jax.default_device(devices[index % len(devices)]), contextlib.suppress(EOFError, OSError):
        for job, sent in iter(pipe.recv, None):
            pipe.send(runner.run(graph := sent or graph, job))


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)
