"""From trials to one row per config: which settings name a row, and mean ± std over its seeds.

Each function takes the rows of one task, as `read_results` gives them.
"""

import math
from collections.abc import Iterable
from typing import Any

import pandas as pd

from jgraphatk.settings import TASKS
from jgraphatk.sweeps.jobs import LEADING_COLUMNS

ORIGIN_COLUMNS = ("files_hash", "code_hash", "jgraphatk_version")


def label_columns(results: pd.DataFrame) -> list[str]:
    """The columns that tell the configs apart.

    These are the leading four, each setting that is off its default somewhere and not the same everywhere,
    and then the hashes and the version where equal settings ran on different files or code.
    """
    configs = results.drop_duplicates("config_id")
    columns = [*LEADING_COLUMNS, *(name for name in _changed(configs) if not _is_shared(configs, name))]
    for name in ORIGIN_COLUMNS:
        if configs.duplicated([*columns, name]).sum() < configs.duplicated(columns).sum():
            columns.append(name)
    return columns


def shared_settings(results: pd.DataFrame) -> dict[str, Any]:
    """The settings that are off their default and have one value wherever they apply."""
    configs = results.drop_duplicates("config_id")
    kind = TASKS[configs["task"].iloc[0]].config.type_of
    return {
        name: kind(name)(configs[name].dropna().iloc[0])
        for name in _changed(configs)
        if _is_shared(configs, name)
    }


def summarize(results: pd.DataFrame, metrics: Iterable[str]) -> pd.DataFrame:
    """One row per `config_id`: its labels, `n` finished and `failed` trials, `METRIC_mean` and `METRIC_std`.

    The standard deviation is the sample's (n − 1). A metric that a config lacks is NaN.
    """
    table = results.drop_duplicates("config_id").set_index("config_id")[label_columns(results)]
    kinds = TASKS[results["task"].iloc[0]].config
    whole = [name for name in table if name in kinds.settings() and kinds.type_of(name) is int]
    table = table.astype(dict.fromkeys(whole, "Int64"))

    config, failed = results["config_id"], results["error"] != ""
    columns = {"n": (~failed).groupby(config).sum(), "failed": failed.groupby(config).sum()}
    for metric, values in results.reindex(columns=list(dict.fromkeys(metrics))).astype(float).items():
        seeds = values.groupby(config)
        columns |= {f"{metric}_mean": seeds.mean(), f"{metric}_std": seeds.std()}
    return table.join(pd.DataFrame(columns))


def format_mean_std(mean: float, std: float, scale: float = 100, digits: int = 1) -> str:
    """For example "93.8 ± 1.2"; without the spread for one seed, and a dash for none."""
    return (
        " ± ".join(f"{scale * value:z,.{digits}f}" for value in (mean, std) if not math.isnan(value)) or "–"
    )


def _changed(configs: pd.DataFrame) -> list[str]:
    config_type = TASKS[configs["task"].iloc[0]].config
    names = {name for _, row in configs.iterrows() for name in config_type.changed(row.dropna().to_dict())}
    return [name for name in config_type.settings() if name in names and name not in LEADING_COLUMNS]


def _is_shared(configs: pd.DataFrame, name: str) -> bool:
    """A blank is another value where the setting could have been given, as with `target_class`."""
    config_type = TASKS[configs["task"].iloc[0]].config
    blank = configs[configs[name].isna()].iterrows()
    return configs[name].nunique() == 1 and not any(
        name in config_type.applicable(row.dropna().to_dict()) for _, row in blank
    )
