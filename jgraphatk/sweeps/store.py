"""The result folder. Each trial has its own files, so that nothing is ever appended to or locked.

format.json                 the version of this layout
trials/ID.json              a finished trial's row; written last, so its presence marks the trial as done
trials/ID.npz               its observations
failures/ID.json, ID.txt    a failed trial's row and traceback
graphs/NAME-ID.npz          its attacked graph, on request
results.csv                 all rows; derived from the files above
"""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jgraphatk.errors import InputError
from jgraphatk.sweeps.files import write_atomically, write_csv
from jgraphatk.sweeps.jobs import LEADING_COLUMNS, Job, Outcome

FORMAT = 1


class Store:
    """A result folder, which need not exist yet."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser()
        self.table_path = self.folder / "results.csv"
        self._format_path = self.folder / "format.json"
        # The table is looked for first: another run writes it only after the format.
        has_table = self.table_path.exists()
        if not self.exists():
            if has_table:
                raise InputError(f"{self.table_path} was not written by jgraphatk; choose another --out")
        elif (found := _read_json(self._format_path).get("format")) != FORMAT:
            raise InputError(
                f"{self.folder} has format {found} and this version reads {FORMAT}; choose another --out"
            )

    def exists(self) -> bool:
        return self._format_path.exists()

    def create(self) -> None:
        """Makes the folder, which also shows that it can be written before any trial is spent on it."""
        write_atomically(self._format_path, json.dumps({"format": FORMAT}).encode())

    def has(self, job: Job) -> bool:
        """Whether the trial has finished and left all that the job asks for."""
        return self._finished_path(job.trial_id).exists() and (
            not job.save_graph or self.graph_path(job).exists()
        )

    def save(self, outcome: Outcome) -> None:
        """Keeps an outcome. A trial that has finished before keeps its first row."""
        finished, failed = self._finished_path(outcome.job.trial_id), self._failed_path(outcome.job.trial_id)
        row = json.dumps(outcome.row, indent=1).encode()
        if outcome.error:
            if outcome.traceback:
                write_atomically(failed.with_suffix(".txt"), outcome.traceback.encode(errors="replace"))
            write_atomically(failed, row)
            return
        if outcome.graph:
            write_atomically(self.graph_path(outcome.job), outcome.graph)
        if not finished.exists():
            write_atomically(finished.with_suffix(".npz"), outcome.observations)
            write_atomically(finished, row)

    def graph_path(self, job: Job) -> Path:
        """Named for people by the leading settings, and made unique by the trial's id."""
        words = [Path(getattr(job.config, name)).stem for name in LEADING_COLUMNS]
        name = "-".join(re.sub(r"\W", "_", word, flags=re.ASCII)[:32] for word in words)
        return self.folder / "graphs" / f"{name}-{job.trial_id}.npz"

    def row(self, trial_id: str) -> dict[str, Any]:
        """A finished trial's row."""
        return _read_json(self._finished_path(trial_id))

    def rows(self) -> list[dict[str, Any]]:
        """Every trial's row, in an order that does not depend on when each ran."""
        return self._read(self._listing())

    def write_table(self) -> None:
        """Brings results.csv up to date. Of runs that race, the last to write sees every trial or repeats."""
        written = None
        while (listing := self._listing()) != written:
            if listing:
                write_csv(self.table_path, as_table(self._read(listing), dtype=object))
            written = listing

    def _listing(self) -> dict[str, Path]:
        # A failure is never deleted; a later success hides it.
        kinds = ("failures", "trials")
        return {path.stem: path for kind in kinds for path in (self.folder / kind).glob("[!.]*.json")}

    def _read(self, listing: dict[str, Path]) -> list[dict[str, Any]]:
        order = ("task", *LEADING_COLUMNS, "config_id", "seed")
        return sorted(map(_read_json, listing.values()), key=lambda row: [row[name] for name in order])

    def _finished_path(self, trial_id: str) -> Path:
        return self.folder / "trials" / f"{trial_id}.json"

    def _failed_path(self, trial_id: str) -> Path:
        return self.folder / "failures" / f"{trial_id}.json"


def as_table(rows: Iterable[dict[str, Any]], dtype: type | None = None) -> pd.DataFrame:
    """Rows as a table, with the columns that only some have placed among the others as in those rows."""
    rows = list(rows)
    columns: list[str] = []
    for names in dict.fromkeys(tuple(row) for row in rows):
        for position in reversed(range(len(names))):
            if names[position] not in columns:
                following = columns.index(names[position + 1]) if position + 1 < len(names) else len(columns)
                columns.insert(following, names[position])
    return pd.DataFrame(rows, columns=columns, dtype=dtype)


def read_results(folder: str | Path) -> pd.DataFrame:
    """One row per trial of a result folder, which may still be filling.

    Besides the settings and figures there are `task`, `trial_id`, `config_id` (shared by trials that differ
    only in their seed) and `error` (empty for a trial that finished).
    """
    if not (rows := Store(folder).rows()):
        raise InputError(f"{folder} holds no trials; run jgraphatk backdoor or inject with this --out first")
    return as_table(rows)


def read_observations(folder: str | Path, trial_id: str) -> dict[str, np.ndarray]:
    """The per-node or per-pair values behind a finished trial's row."""
    try:
        with np.load(Path(folder).expanduser() / "trials" / f"{trial_id}.npz", allow_pickle=False) as file:
            return dict(file)
    except FileNotFoundError as error:
        raise InputError(f"{folder} has no observations of trial {trial_id}; run that trial again") from error


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise InputError(f"cannot read {path} ({error}); remove it and run again") from error
