"""The result folder. Each trial has its own files, so that nothing is ever appended to or locked.

format.json                 the version of this layout
trials/ID.json              a finished trial's row; written last
trials/ID.npz               its observations
failures/ID.json, ID.txt    a failed trial's row and traceback
graphs/NAME-ID.npz          its attacked graph, on request
results.csv                 all rows; derived from the files above, but a finished row never leaves it
"""

import contextlib
import json
import logging
import re
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jgraphatk.errors import InputError
from jgraphatk.settings.trial import LEADING_COLUMNS
from jgraphatk.sweeps.files import write_atomically, write_csv
from jgraphatk.sweeps.jobs import Job, Outcome
from jgraphatk.text import listing, printable

FORMAT = 1

_ORDER = ("task", *LEADING_COLUMNS, "config_id", "seed")


class Store:
    """A result folder, which need not exist yet."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser()
        self.table_path = self.folder / "results.csv"
        self._format_path = self.folder / "format.json"
        # The table is looked for first: another run writes it only after the format.
        has_table = self.table_path.exists()
        if not self._format_path.exists():
            if has_table:
                raise InputError(f"{self.table_path} was not written by jgraphatk; choose another `out`")
        elif not (found := _read_json(self._format_path).get("format")):
            raise InputError(f"cannot read {self._format_path}; restore it, or choose another `out`")
        elif found != FORMAT:
            raise InputError(
                f"{self.folder} has format {found} and this version reads {FORMAT}; choose another `out`"
            )

    def create(self) -> None:
        """Makes the folder, which also shows that it can be written before any trial is spent on it."""
        write_atomically(self._format_path, json.dumps({"format": FORMAT}).encode())
        # A table that is up to date is thereby known to be ours, also in a folder without a ledger.
        self.write_table()

    def has(self, job: Job) -> bool:
        """Whether the trial has finished, and all that the job asks for is whole."""
        archives = [self._path("trials", job.trial_id, "npz"), *[self.graph_path(job)] * job.save_graph]
        return bool(self.row(job.trial_id)) and all(map(_is_whole, archives))

    def save(self, outcome: Outcome) -> None:
        """Keeps an outcome. A trial that has finished before keeps those of its files that are whole."""
        trial_id, row = outcome.job.trial_id, json.dumps(outcome.row, indent=1).encode()
        if outcome.error:
            if traceback := outcome.traceback.encode(errors="replace"):
                write_atomically(self._path("failures", trial_id, "txt"), traceback)
            write_atomically(self._path("failures", trial_id), row)
            return
        if outcome.graph and not _is_whole(path := self.graph_path(outcome.job)):
            write_atomically(path, outcome.graph)
        is_new = not self.row(trial_id)
        if not _is_whole(path := self._path("trials", trial_id, "npz")) or is_new:
            write_atomically(path, outcome.observations)
        if is_new:
            write_atomically(self._path("trials", trial_id), row)

    def graph_path(self, job: Job) -> Path:
        """Named for people by the leading settings, and made unique by the trial's id."""
        words = [Path(getattr(job.config, name)).stem for name in LEADING_COLUMNS]
        name = "-".join(re.sub(r"\W", "_", word, flags=re.ASCII)[:32] for word in words)
        return self._path("graphs", f"{name}-{job.trial_id}", "npz")

    def row(self, trial_id: str, kind: str = "trials") -> dict[str, Any]:
        """A trial's row. It is empty if the file is missing, damaged or a copy of another trial's."""
        row = _read_json(self._path(kind, trial_id))
        return row if row.get("trial_id") == trial_id and row.keys() >= {*_ORDER, "error"} else {}

    def rows(self) -> list[dict[str, Any]]:
        """Every trial's row, in an order that does not depend on when each ran."""
        # A failure is never deleted; a later success hides it.
        rows = {path.stem: row for path in self.files() if (row := self.row(path.stem, path.parent.name))}
        return sorted(rows.values(), key=lambda row: [row[name] for name in _ORDER])

    def files(self) -> list[Path]:
        """The files that may hold rows, failures first."""
        kinds = ("failures", "trials")
        return [path for kind in kinds for path in sorted((self.folder / kind).glob("[!.]*.json"))]

    def write_table(self) -> None:
        """Brings results.csv up to date. Of runs that race, the last to write sees every trial or repeats."""
        written = None
        while (files := self.files()) != written:
            rows = self.rows()
            finished = {row["trial_id"] for row in rows if not row["error"]}
            rows += [row for row in self._tabled_rows() if row["trial_id"] not in finished]
            if by_id := {row["trial_id"]: row for row in rows}:
                write_csv(self.table_path, as_table(by_id.values(), dtype=object))
            written = files

    def _tabled_rows(self) -> list[dict[str, str]]:
        """The finished trials of results.csv, as text. An unreadable table is kept whole when written."""
        with contextlib.suppress(OSError, ValueError, KeyError):
            table = pd.read_csv(self.table_path, dtype=str, na_filter=False)
            return table[(table["error"] == "") & (table["trial_id"] != "")].to_dict("records")
        return []

    def _path(self, kind: str, name: str, suffix: str = "json") -> Path:
        return self.folder / kind / f"{name}.{suffix}"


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
    """Reads a result folder, which may still be filling.

    A trial's file that is damaged, or a copy under another name, is left out with a warning in the log.

    Args:
      folder: the `out` of a sweep or a command.

    Returns:
      One row per trial. Besides the settings and figures there are `task`, `trial_id`, `config_id` (shared by
      trials that differ only in their seed) and `error` (empty for a trial that finished).

    Raises:
      InputError: if the folder holds no trials.
    """
    store = Store(folder)
    names, rows = {path.stem for path in store.files()}, store.rows()
    if not rows:
        raise InputError(f"{folder} holds no trials; run a sweep or a command with this `out` first")
    if left_out := sorted(names - {row["trial_id"] for row in rows}):
        logging.getLogger(__name__).warning("left out as damaged or copied: %s", printable(listing(left_out)))
    return as_table(rows)


def read_observations(folder: str | Path, trial_id: str) -> dict[str, np.ndarray]:
    """Reads the per-node or per-pair values behind a finished trial's row.

    Args:
      folder: the `out` of a sweep or a command.
      trial_id: from the trial's row.

    Returns:
      The arrays by name.

    Raises:
      InputError: if their file is missing or damaged. Running the sweep again restores it.
    """
    if not _is_whole(path := Path(folder).expanduser() / "trials" / f"{trial_id}.npz"):
        raise InputError(f"{path} is missing or damaged; run the command that made it again")
    with np.load(path, allow_pickle=False) as file:
        return dict(file)


def _is_whole(archive: Path) -> bool:
    # Damage shows as almost any exception, depending on the byte that it hits.
    with contextlib.suppress(Exception), zipfile.ZipFile(archive) as file:
        return file.testzip() is None
    return False


def _read_json(path: Path) -> dict[str, Any]:
    with contextlib.suppress(OSError, TypeError, ValueError):
        return dict(json.loads(path.read_bytes()))
    return {}
