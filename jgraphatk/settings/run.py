"""The settings of a command that leave each trial's result as it is: where, how many and on what."""

import dataclasses

from jgraphatk.errors import InputError
from jgraphatk.settings import TASKS
from jgraphatk.settings.config import Config, setting


@dataclasses.dataclass(frozen=True, kw_only=True)
class InputConfig(Config):
    """For commands that read a graph."""

    data_dir: str | None = setting(None, "the named data sets' folder (default: $JGRAPHATK_DATA_DIR)", "data")


@dataclasses.dataclass(frozen=True, kw_only=True)
class InfoConfig(InputConfig):
    """For `info`."""

    json: bool = setting(False, "print one JSON object for each graph", "run")


@dataclasses.dataclass(frozen=True, kw_only=True)
class OutputConfig(Config):
    """For commands that use a result folder."""

    out: str = setting("out", "the result folder", "run")


@dataclasses.dataclass(frozen=True, kw_only=True)
class RunConfig(InputConfig, OutputConfig):
    """The arguments of `sweeps.sweep`."""

    seeds: int = setting(10, "how many seeds to run", "run", low=1, high=100_000)
    first_seed: int = setting(0, "the first of them", "run", low=0, high=1e9)
    save_graphs: bool = setting(False, "write each attacked graph to OUT/graphs", "run")
    workers: int | None = setting(
        None,
        "run trials on this many local processes",
        "run",
        low=1,
        high=1024,
        when=lambda values: values["scheduler"] is None,
    )
    scheduler: str | None = setting(None, "run trials on the Dask cluster at this address", "run")

    @property
    def seed_range(self) -> range:
        return range(self.first_seed, self.first_seed + self.seeds)


@dataclasses.dataclass(frozen=True, kw_only=True)
class AuditConfig(RunConfig):
    """The arguments of `audit` that are no settings of its task."""

    task: str = setting(
        "inject",
        "the kind of attack, whose flags apply",
        "attack",
        choices=[name for name, task in TASKS.items() if task.ladder],
    )
    seeds: int = setting(3, "how many seeds to run", "run", low=1, high=100_000)


@dataclasses.dataclass(frozen=True, kw_only=True)
class HostsConfig(Config):
    """The arguments of `jax.distributed.initialize`, for one graph on the devices of several hosts."""

    coordinator: str | None = setting(None, "HOST:PORT of process 0", "hosts")
    num_processes: int | None = setting(None, "how many processes run this command", "hosts", low=1)
    process_id: int | None = setting(None, "which of them this is", "hosts", low=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if len({getattr(self, name) is None for name in HostsConfig.settings()}) > 1:
            raise InputError("`coordinator`, `num_processes` and `process_id` go together; give all three")
        if (self.process_id or 0) >= (self.num_processes or 1):
            raise InputError(f"`process_id` counts from 0; it must be below {self.num_processes}")
