"""A pool of local processes."""

import contextlib
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle
import jax

from jgraphatk.disk_cache import replace_damaged_entries
from jgraphatk.graph import Graph
from jgraphatk.sweeps.dispatch import Pool
from jgraphatk.sweeps.execute import Fields, Runner, run_sent
from jgraphatk.sweeps.jobs import Job


@contextlib.contextmanager
def process_pool(count: int, runner: Runner) -> Iterator[Pool]:
    """Processes that each have a copy of the runner. One starts with its first job, and again if it dies."""
    team: dict[int, _Worker] = {}

    def submit(index: int, graph: Graph, job: Job) -> Any:
        if index not in team or not team[index].process.is_alive():
            team[index] = _Worker(index, runner)
            stack.callback(team[index].stop)
        return threads.submit(team[index].run, graph, job)

    with ThreadPoolExecutor(count) as threads, contextlib.ExitStack() as stack:
        yield Pool(lambda: dict.fromkeys(range(count), True), submit)


class _Worker:
    """A process, and the graph that it holds."""

    def __init__(self, index: int, runner: Runner) -> None:
        context = multiprocessing.get_context("spawn")  # JAX's threads do not survive a fork.
        self.graph: Graph | None = None
        self.pipe, far_end = context.Pipe()
        self.process = context.Process(target=_serve, args=(far_end, index, runner), daemon=True)
        self.process.start()
        far_end.close()

    def run(self, graph: Graph, job: Job) -> Fields:
        try:
            self.pipe.send((cloudpickle.dumps(job), None if graph is self.graph else graph))
            self.graph = graph
            return dict(self.pipe.recv())
        except (EOFError, OSError) as error:
            self.stop()
            raise ChildProcessError from error

    def stop(self) -> None:
        self.process.kill()
        self.process.join()


def _serve(pipe: Connection, index: int, runner: Runner) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to act on.
    threading.Thread(target=_end_with_parent, daemon=True).start()
    replace_damaged_entries()
    # By default the first process would reserve most of every GPU's memory.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    devices = jax.local_devices()
    with jax.default_device(devices[index % len(devices)]), contextlib.suppress(EOFError, OSError):
        for job, sent in iter(pipe.recv, None):
            if sent is not None:
                graph = sent
            pipe.send(run_sent(job, runner, graph))


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)
