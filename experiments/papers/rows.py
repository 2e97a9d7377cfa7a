"""Trials as small rows that can be committed, each named by the command that repeats it."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from jgraphatk.settings import TASKS

_FOLDER = Path(__file__).parent.parent / "results"
_FIGURES = (
    r"^(auc_|bpd|asr|poison_gain|accuracy_(?!majority)|target_success|homophily_[srf]|detect_|injected_"
    r"|defense_cost|certified_(singly|collectively))"
)
_KEY = ["command", "seed"]


def command(task: str, settings: Mapping[str, Any]) -> str:
    """The arguments of `jgraphatk` that run these settings."""
    config = TASKS[task].config
    flags = (f"--{name}={config.type_of(name)(value)}" for name, value in config.changed(settings).items())
    return " ".join([task, *flags])


def compact(results: pd.DataFrame) -> pd.DataFrame:
    """The finished trials of a sweep, with their commands, seeds and figures alone."""
    finished = results[results["error"] == ""]
    commands = [command(row["task"], row.dropna().to_dict()) for _, row in finished.iterrows()]
    return finished[["seed"]].assign(command=commands)[_KEY].join(finished.filter(regex=_FIGURES).round(4))


def merge(tables: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """All rows in a fixed order. Of two for one trial, the later stays."""
    return pd.concat(tables).drop_duplicates(_KEY, keep="last").sort_values(_KEY, ignore_index=True)


def empty() -> pd.DataFrame:
    """No rows."""
    return pd.DataFrame(columns=_KEY)


def recorded() -> pd.DataFrame:
    """The committed rows."""
    paths = (_FOLDER / f"{task}.csv" for task in TASKS)
    return merge([empty(), *(pd.read_csv(path) for path in paths if path.exists())])


def record(rows: pd.DataFrame) -> None:
    """Adds to the committed rows."""
    rows = merge([recorded(), rows])
    for task, part in rows.groupby(rows["command"].str.split().str[0]):
        part.dropna(axis=1, how="all").to_csv(_FOLDER / f"{task}.csv", index=False, float_format="%g")


def reported() -> dict[tuple[str, str], float]:
    """The papers' own figures in percent, by command and metric."""
    return dict(pd.read_csv(_FOLDER / "papers.csv", index_col=["command", "metric"])["mean"].items())
