"""The commands that fill a result folder and draw it: each task's, `audit` and `report`."""

import contextlib
import sys
from collections.abc import Callable, Sequence

import pandas as pd

from jgraphatk.cli.process import interruptible
from jgraphatk.cli.progress import ShownProgress
from jgraphatk.cli.tables import format_audit, format_results
from jgraphatk.settings import TrialConfig
from jgraphatk.settings.run import AuditConfig, HostsConfig, OutputConfig, RunConfig
from jgraphatk.sweeps.jobs import plan
from jgraphatk.sweeps.run import Progress, complete, raise_failures
from jgraphatk.sweeps.store import Store


def trials(configs: Sequence[TrialConfig], run: RunConfig, hosts: HostsConfig) -> None:
    """Runs what the folder lacks, and prints the table of all that was asked for."""
    jobs, store = plan(configs, run.seed_range, run.save_graphs), Store(run.out)
    missing = [job for job in jobs if not store.has(job)]
    if hosts.coordinator:
        from jgraphatk.cli.hosts import follow, join

        missing = join(hosts, run, jobs, missing)
        if hosts.process_id:
            follow(missing, run)
            return

    results = _watched(store, lambda progress: complete(store, jobs, missing, run, progress, threaded=True))
    if (results["error"] == "").any():
        print(f"{format_results(results)}\n\nEvery trial: {store.table_path}")
    raise_failures(results, store)


def audit(configs: Sequence[TrialConfig], run: AuditConfig) -> None:
    """Runs what the folder lacks, writes the report, and prints the findings with their tables."""
    from jgraphatk.audit import conclude, run_audit

    store = Store(run.out)
    results = _watched(store, lambda progress: run_audit(configs, run, progress, threaded=True))
    print(format_audit(conclude(results, store)))
    raise_failures(results, store)


def report(output: OutputConfig) -> None:
    """Writes the page, and prints its path."""
    from jgraphatk.report import write_report

    print(write_report(Store(output.out).folder))


def _watched(store: Store, work: Callable[[Progress], pd.DataFrame]) -> pd.DataFrame:
    """Shows the work's progress, and lets Ctrl-C end it."""
    with contextlib.closing(ShownProgress()) as progress:

        def on_interrupt() -> None:
            progress.close()
            print("jgraphatk: interrupted; the same command goes on from here", file=sys.stderr, flush=True)
            store.write_table()

        return interruptible(lambda: work(progress), on_interrupt)
