"""From trials to one row per config: which settings name a row, and mean ± std over its seeds.

Each function takes the rows of one task, as `read_results` gives them.
"""

import math
import re
from collections.abc import Iterable
from typing import Any

import pandas as pd

from jgraphatk.errors import InputError
from jgraphatk.settings import TASKS
from jgraphatk.settings.config import Config
from jgraphatk.settings.tasks import Task
from jgraphatk.settings.trial import LEADING_COLUMNS
from jgraphatk.sweeps.jobs import plain

ORIGIN_COLUMNS = ("files_hash", "code_hash", "jgraphatk_version", "source_hash")


def task_of(results: pd.DataFrame) -> Task:
    """The entry of the rows' task."""
    names = list(results["task"].unique())
    if len(names) != 1 or names[0] not in TASKS:
        raise InputError(f"expected the rows of one task of {list(TASKS)}, but they are of {names}")
    return TASKS[names[0]]


def own_columns(names: Iterable[str], method: str = r"\w+") -> list[str]:
    """Those that are settings of users' own methods, as `attack.strength` is; of one method, or of any."""
    return [name for name in names if re.fullmatch(rf"{method}\.\w+", name)]


def as_setting(config: type[Config], name: str, value: Any) -> Any:
    """A cell as the setting's value. A column with blanks holds its whole numbers as floats."""
    if name in config.settings():
        return config.type_of(name)(value)
    return int(value) if isinstance(value, float) and value.is_integer() else plain(value)


def label_columns(results: pd.DataFrame) -> list[str]:
    """The columns that tell the configs apart.

    These are the leading four, each setting that is off its default somewhere and not the same everywhere,
    and each hash or version that differs where no name shows it, whatever else differs.
    """
    configs = results.drop_duplicates("config_id")
    changed = [name for name in _changed(configs) if not _is_shared(configs, name)]
    return [*LEADING_COLUMNS, *changed, *(name for name in ORIGIN_COLUMNS if _was_edited(configs, name))]


def shared_settings(results: pd.DataFrame) -> dict[str, Any]:
    """The settings that are off their default and have one value wherever they apply."""
    configs, config = results.drop_duplicates("config_id"), task_of(results).config
    shared = (name for name in _changed(configs) if _is_shared(configs, name))
    return {name: as_setting(config, name, configs[name].dropna().iloc[0]) for name in shared}


def summarize(results: pd.DataFrame, metrics: Iterable[str]) -> pd.DataFrame:
    """Averages trials over their seeds, and over nothing else.

    Args:
      results: rows of one task, from `sweep` or `read_results`.
      metrics: the names of numeric columns.

    Returns:
      One row per `config_id`, with the settings that tell the configs apart, the numbers `n` of finished and
      `failed` of failed trials, and each metric's `METRIC_mean` and `METRIC_std`. The standard deviation is
      the sample's (n − 1), and a metric that a config lacks is NaN. Where configs ran on different files,
      code or versions, the hash or version is a column too.

    Raises:
      InputError: if the rows are not those of one task.

    Example:
      >>> from jgraphatk.settings import InjectConfig
      >>> from jgraphatk.sweeps.jobs import Job
      >>> rows = [Job(InjectConfig(), seed).row({"accuracy_clean": 0.5 + seed / 4}) for seed in range(3)]
      >>> table = summarize(pd.DataFrame(rows), ["accuracy_clean"])
      >>> table[["attack", "n", "accuracy_clean_mean", "accuracy_clean_std"]].values.tolist()
      [['imgia', 3, 0.75, 0.25]]
    """
    table = results.drop_duplicates("config_id").set_index("config_id")[label_columns(results)]
    kinds = task_of(results).config
    whole = [name for name in table if name in kinds.settings() and kinds.type_of(name) is int]
    table = table.astype(dict.fromkeys(whole, "Int64"))

    config, failed = results["config_id"], results["error"] != ""
    columns = {"n": (~failed).groupby(config).sum(), "failed": failed.groupby(config).sum()}
    metrics = [metrics] if isinstance(metrics, str) else list(dict.fromkeys(metrics))
    for metric, values in results.reindex(columns=metrics).astype(float).items():
        seeds = values.groupby(config)
        columns |= {f"{metric}_mean": seeds.mean(), f"{metric}_std": seeds.std()}
    return table.join(pd.DataFrame(columns))


def format_mean_std(mean: float, std: float, scale: float = 100, digits: int = 1) -> str:
    """For example "93.8 ± 1.2"; without the spread for one seed, and a dash for none."""
    known = [value for value in (mean, std) if not math.isnan(value)]
    return " ± ".join(f"{scale * value:z,.{digits}f}" for value in known) or "–"


def _was_edited(configs: pd.DataFrame, origin: str) -> bool:
    """Whether one source has two hashes. Two data sets or two users' modules differ by name already."""
    methods = [name for name, known in task_of(configs).config.settings().items() if known.methods]
    hashes: dict[str, set[str]] = {}
    rows = configs.reindex(columns=["dataset", "weights", origin, *methods]).astype(object).fillna("")
    for row in rows.to_dict("records"):
        # What a script or a notebook defines is hashed on its own, and not with its module.
        own = [link for name in methods for link in row[name].split("+") if ":" in link]
        modules = [link if link.startswith("__main__:") else re.split("[.:]", link)[0] for link in own]
        modules = [f"{row['weights']} {modules}"] if row["weights"] else modules  # One hash covers both.
        for source in {"files_hash": [row["dataset"]], "code_hash": modules}.get(origin, ["jgraphatk"]):
            hashes.setdefault(source, set()).add(row[origin])
    return any(len(found) > 1 for found in hashes.values())


def _changed(configs: pd.DataFrame) -> list[str]:
    config_type = task_of(configs).config
    rows = (row.dropna().to_dict() for _, row in configs.iterrows())
    # What a method implies counts too, or a poisoning attack would stand unlabelled among those that evade.
    names = {
        name for row in rows for name in config_type.changed(row) | config_type.implied(row) if name in row
    }
    ours = [name for name in config_type.settings() if name in names and name not in LEADING_COLUMNS]
    return ours + own_columns(configs.dropna(axis=1, how="all"))


def _is_shared(configs: pd.DataFrame, name: str) -> bool:
    """A blank is another value where the setting could have been given, as with `target_class`."""
    applicable, blank = task_of(configs).config.applicable, configs[configs[name].isna()].iterrows()
    return configs[name].nunique() == 1 and not any(
        ":" in str(row.get(name.split(".")[0])) if "." in name else name in applicable(row.dropna().to_dict())
        for _, row in blank
    )
