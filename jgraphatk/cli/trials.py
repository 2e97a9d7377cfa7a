"""The commands that fill a result folder and draw it: `backdoor`, `inject` and `report`."""

import contextlib
import sys
from collections.abc import Sequence

import pandas as pd

from jgraphatk.cli.process import interruptible
from jgraphatk.cli.progress import ShownProgress
from jgraphatk.cli.tables import format_results
from jgraphatk.errors import InputError
from jgraphatk.settings import TrialConfig
from jgraphatk.settings.run import HostsConfig, OutputConfig, RunConfig
from jgraphatk.sweeps.jobs import plan
from jgraphatk.sweeps.run import complete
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

    with contextlib.closing(ShownProgress()) as progress:

        def on_interrupt() -> None:
            progress.close()
            print("jgraphatk: interrupted; the same command goes on from here", file=sys.stderr, flush=True)
            store.write_table()

        results = interruptible(
            lambda: complete(store, jobs, missing, run, progress, threaded=True), on_interrupt
        )
    if (results["error"] == "").any():
        print(f"{format_results(results)}\n\nEvery trial: {store.table_path}")
    _raise_failures(results, store)


def report(output: OutputConfig) -> None:
    """Writes the page, and prints its path."""
    from jgraphatk.report import write_report

    print(write_report(Store(output.out).folder))


def _raise_failures(results: pd.DataFrame, store: Store) -> None:
    causes = results["error"][results["error"] != ""].value_counts()
    if len(causes):
        others = f"; {len(causes) - 1} other causes" if len(causes) > 1 else ""
        raise InputError(
            f"{causes.index[0]} ({causes.sum()} of {len(results)} trials failed{others}: "
            f"see {store.folder / 'failures'})"
        )
