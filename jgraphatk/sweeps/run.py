"""A sweep: do the trials that a result folder lacks, and keep each as it finishes."""

import contextlib
import dataclasses
import itertools
import time
from collections.abc import Iterable, Sequence, Set
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from jgraphatk.errors import InputError
from jgraphatk.settings import TrialConfig
from jgraphatk.settings.run import RunConfig
from jgraphatk.sweeps.fingerprints import digest
from jgraphatk.sweeps.jobs import Job, Outcome, Outcomes, data_config, plan
from jgraphatk.sweeps.store import Store, as_table

if TYPE_CHECKING:
    from jgraphatk.graph import Graph

TABLE_SECONDS = 10.0  # How stale results.csv may grow during a sweep. The trials' own files never are.


class Progress:
    """What a sweep tells while it runs. This one ignores it; override what you want to show."""

    def note(self, text: str) -> None:
        """Something that the user should know, such as what was changed in a graph as it was read."""

    def start(self, missing: int, total: int) -> None:
        """`missing` of the sweep's `total` trials are about to run."""

    def stage(self, name: str) -> None:
        """A trial in this process has begun a stage."""

    def finish(self, outcome: Outcome) -> None:
        """A trial has finished or failed, and is on disk."""


def sweep(
    configs: TrialConfig | Iterable[TrialConfig], *, progress: Progress | None = None, **settings: Any
) -> pd.DataFrame:
    """Runs each config on each seed, skipping the trials that the result folder holds already.

    A trial that fails has its cause in the `error` column, and is tried again by the next sweep.

    Args:
      configs: a config, or any number of them, of one task or of several; see `grid`.
      progress: told of each trial.
      **settings: as the command's flags. `out` is the result folder. `seeds` and `first_seed` choose the
        seeds. `save_graphs` keeps the attacked graphs. `data_dir` holds the named data sets. `workers` runs
        trials on that many local processes, and `scheduler` on the Dask cluster at that address.

    Returns:
      This sweep's rows, in the order of its trials. `read_results` gives all of the folder's.

    Raises:
      InputError: if a setting, a graph or the folder cannot be used.

    Example:
      >>> import tempfile
      >>> from jgraphatk.settings import InjectConfig
      >>> config = InjectConfig(dataset="synthetic:200", attack="none", max_epochs=2)
      >>> with tempfile.TemporaryDirectory() as out:
      ...     sweep([config], out=out, seeds=2)["seed"].tolist()
      [0, 1]
    """
    settings |= {name: str(value) for name, value in settings.items() if isinstance(value, Path)}
    run, configs = RunConfig(**settings), list(configs) if isinstance(configs, Iterable) else [configs]
    if strays := [config for config in configs if not isinstance(config, TrialConfig)]:
        raise InputError(f"`configs` must hold configs, as `grid` makes them, and not {strays[0]!r}")
    jobs = plan(configs, run.seed_range, run.save_graphs)
    store = Store(run.out)
    return complete(store, jobs, [job for job in jobs if not store.has(job)], run, progress or Progress())


def complete(
    store: Store,
    jobs: Sequence[Job],
    missing: Sequence[Job],
    run: RunConfig,
    progress: Progress,
    threaded: bool = False,
    graph: "Graph | None" = None,
    vital: Set[str] = frozenset(),
) -> pd.DataFrame:
    """Runs the `missing` ones of `jobs` into the store, and returns the rows of all. See `execute`.

    Args:
      vital: the ids of some trials. If all of them fail, the rest are not run and have no rows.
    """
    failed = {}
    with contextlib.closing(execute(missing, run, progress, threaded, graph)) as outcomes:
        if missing:
            store.create()
        progress.start(len(missing), len(jobs))
        table_written = time.monotonic()
        for outcome in outcomes:
            store.save(outcome)
            if outcome.error:
                failed[outcome.job.trial_id] = outcome.row
            if time.monotonic() - table_written > TABLE_SECONDS:
                store.write_table()
                table_written = time.monotonic()
            progress.finish(outcome)
            if vital and vital <= failed.keys():
                break
    store.write_table()
    return as_table(filter(None, (failed.get(job.trial_id) or store.row(job.trial_id) for job in jobs)))


def raise_failures(results: pd.DataFrame, store: Store) -> None:
    """Raises `InputError` with the commonest cause, if any of the trials has failed."""
    causes = results["error"][results["error"] != ""].value_counts()
    if len(causes):
        others = f"; {len(causes) - 1} other causes" if len(causes) > 1 else ""
        raise InputError(
            f"{causes.index[0]} ({causes.sum()} of {len(results)} trials failed{others}: "
            f"see {store.folder / 'failures'})"
        )


def on_graph(jobs: Sequence[Job], graph: "Graph | None") -> list[Job]:
    """The jobs, keyed by the content of a graph in memory if there is one."""
    if graph is None:
        return list(jobs)
    content = digest([graph.digest, digest(graph.node_names().tobytes()), graph.class_names])
    return [dataclasses.replace(job, files_hash=content) for job in jobs]


def execute(
    jobs: Sequence[Job],
    run: RunConfig,
    progress: Progress,
    threaded: bool = False,
    graph: "Graph | None" = None,
) -> Outcomes:
    """Reads the graphs at once, so that a bad file costs no training, and runs the jobs on demand.

    Args:
      threaded: seeds may run side by side. Threads lose a caller's JAX contexts, so only the command asks.
      graph: takes the place of the one that the configs name.
    """
    if not jobs:
        return (Outcome(job) for job in jobs)
    # These import JAX, which a finished sweep does without; the last also needs an optional extra.
    from jgraphatk import data
    from jgraphatk.sweeps.dispatch import dispatch, thread_pool, useful_threads
    from jgraphatk.sweeps.execute import Runner
    from jgraphatk.sweeps.workers import process_pool

    graphs = {}
    for config in dict.fromkeys(data_config(job.config) for job in jobs):
        graphs[config] = graph or data.load(data_dir=run.data_dir, **vars(config))
        if notes := graphs[config].notes:
            progress.note(f"{config.dataset}: {'; '.join(notes)}")
    runs = itertools.groupby(jobs, lambda job: (data_config(job.config), job.seed))
    batches = [(graphs[config], list(members)) for (config, _), members in runs]

    runner = Runner(code := frozenset(job.code_hash for job in jobs if job.code_hash), progress.stage)
    if run.scheduler:
        from jgraphatk.sweeps.cluster import cluster_pool

        return dispatch(batches, cluster_pool(run.scheduler, runner, progress.note))
    if run.workers:
        return dispatch(batches, process_pool(min(run.workers, len(jobs)), runner))
    if threaded and (threads := useful_threads(batches)) > 1:
        return dispatch(batches, thread_pool([Runner(code, progress.stage) for _ in range(threads)]))
    return (Outcome(job, **runner.run(seen, job)) for seen, members in batches for job in members)
