"""A trial that is yet to run, the key under which it is kept, and what running it yields."""

import dataclasses
import functools
import json
from collections.abc import Generator, Iterable, Sequence
from pathlib import Path
from typing import Any

import cloudpickle

import jgraphatk
from jgraphatk.errors import InputError
from jgraphatk.settings import DataConfig, TrialConfig
from jgraphatk.settings.data import RANDOM_SPLIT, is_file
from jgraphatk.settings.trial import LEADING_COLUMNS
from jgraphatk.sweeps.fingerprints import digest
from jgraphatk.sweeps.sources import SOURCE_HASH, hash_code, hash_files, hash_modules, pinned, reload_edited

MAX_TRIALS = 1_000_000


@dataclasses.dataclass(frozen=True)
class Job:
    """One seed of one config.

    Attributes:
      files_hash: of the files that decide the config's graph; "" if there are none.
      code_hash: of the user's code and weights that the config names or holds; "" if there is none.
      save_graph: whether the attacked graph is wanted. It is no part of the key.
      source_hash: of our own code that computes trials.
    """

    config: TrialConfig
    seed: int
    files_hash: str = ""
    code_hash: str = ""
    save_graph: bool = False
    version: str = jgraphatk.__version__
    source_hash: str = SOURCE_HASH

    @property
    def config_id(self) -> str:
        """A hash of all that decides the result, but for the seed. Only trials that share it are averaged."""
        return _config_id(self.config, self.files_hash, self.code_hash, self.version, self.source_hash)

    @property
    def trial_id(self) -> str:
        return f"{self.config_id}-{self.seed}"

    def pickled(self) -> bytes:
        """The job for another process, with any code that a script or a notebook has defined."""
        try:
            return bytes(cloudpickle.dumps(self))
        except Exception as error:
            raise InputError(f"your code cannot be sent to a worker ({error}); put it in a module") from error

    def row(self, record: dict[str, Any], error: str = "") -> dict[str, Any]:
        """The trial's row of results: what it is, then `record`, then where it came from."""
        leading = {name: getattr(self.config, name) for name in LEADING_COLUMNS}
        origin = {
            "jgraphatk_version": self.version,
            "source_hash": self.source_hash,
            "files_hash": self.files_hash,
            "code_hash": self.code_hash,
            "config_id": self.config_id,
            "trial_id": self.trial_id,
            "error": error,
        }
        settings = self.config.resolved()
        # A setting's column says what was asked for. What a trial made of it goes beside it.
        differing = {name for name in record.keys() & vars(self.config) if record[name] != settings.get(name)}
        figures = {f"realised_{name}" if name in differing else name: record[name] for name in record}
        row = leading | {"seed": self.seed, "task": self.config.task} | settings | figures | origin
        return {name: plain(value) for name, value in row.items()}


@dataclasses.dataclass(frozen=True)
class Outcome:
    """What a job yields, as plain values that cross processes and machines.

    Attributes:
      record: the trial's figures; empty if it failed.
      error: one line on why it failed; empty if it finished.
      traceback: where it failed, unless the cause was the user's input.
      observations: the content of an npz file.
      graph: the content of an npz file, if the job asked for it.
    """

    job: Job
    record: dict[str, Any] = dataclasses.field(default_factory=dict)
    error: str = ""
    traceback: str = ""
    observations: bytes = b""
    graph: bytes = b""

    @property
    def row(self) -> dict[str, Any]:
        return self.job.row(self.record, self.error)


Outcomes = Generator[Outcome, None, None]  # As they finish. Closing it stops the work.


def plan(configs: Iterable[TrialConfig], seeds: Sequence[int], save_graphs: bool = False) -> list[Job]:
    """Every seed of every config, once. The graph and then the seed vary slowest, so that work is shared."""
    configs = list(configs)
    if not 0 < (count := len(configs) * len(seeds)) <= MAX_TRIALS:
        raise InputError(f"the sweep has {count:,} trials; ask for 1 to {MAX_TRIALS:,} at a time")
    files_hash, pin = functools.cache(hash_files), functools.cache(pinned)
    modules_hash = functools.cache(lambda modules: hash_modules(modules, on_read=reload_edited))
    by_graph: dict[DataConfig, list[tuple[TrialConfig, str, str]]] = {}
    for config in configs:
        # A file that has a reserved name needs its ./ to be a file.
        paths: dict[str, Any] = {name: str(Path(value)) for name, value in _file_settings(config).items()}
        changes = {name: path for name, path in paths.items() if is_file(path) and path != RANDOM_SPLIT}
        if changes := changes | {name: pin(own) for name, own in config.own_methods.items()}:
            config = dataclasses.replace(config, **changes)
        hashes = files_hash(tuple(config.source_files())), hash_code(config, modules_hash)
        by_graph.setdefault(data_config(config), []).append((config, *hashes))
    jobs = (
        Job(config, int(seed), files, code, save_graphs)
        for members in by_graph.values()
        for seed in seeds
        for config, files, code in members
    )
    return list({job.trial_id: job for job in jobs}.values())


@functools.lru_cache(maxsize=20_000)
def data_config(config: TrialConfig) -> DataConfig:
    """The settings that decide which graph a trial reads."""
    return DataConfig(**{name: getattr(config, name) for name in DataConfig.settings()})


def plain(value: Any) -> Any:
    """A value of a record as a built-in type, which any process can read."""
    return str(value) if isinstance(value, str) else value.item() if hasattr(value, "item") else value


def _file_settings(config: TrialConfig) -> dict[str, str]:
    files, settings = config.source_files(), config.resolved("data").items()
    weights = {"weights": path} if (path := getattr(config, "weights", None)) else {}
    return weights | {
        name: path for name, path in settings if isinstance(path, str) and Path(path).expanduser() in files
    }


@functools.lru_cache(maxsize=20_000)
def _config_id(config: TrialConfig, *origin: str) -> str:
    # A file is its name and its content, wherever it lies. A rate given as 0 is one given as 0.0.
    settings = config.resolved() | {name: Path(path).name for name, path in _file_settings(config).items()}
    settings |= {name: config.type_of(name)(settings[name]) for name in settings.keys() & vars(config)}
    return digest(json.dumps([config.task, settings, origin], sort_keys=True).encode())
