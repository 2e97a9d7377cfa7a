"""Running one job, in whichever process. JAX is imported here and no sooner."""

import dataclasses
import functools
import io
import itertools
import pickle
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

import jgraphatk
from jgraphatk import data
from jgraphatk.compiled import free_programs
from jgraphatk.data.saving import save_graph
from jgraphatk.errors import InputError, SettingError
from jgraphatk.evaluation.stages import Stages
from jgraphatk.graph import Graph
from jgraphatk.models.build import cached_network
from jgraphatk.settings import TASKS, DataConfig, TrialConfig
from jgraphatk.sweeps.jobs import Job, data_config, plain
from jgraphatk.sweeps.sources import SOURCE_HASH, hash_code, hash_modules

Fields = dict[str, Any]  # Those of an `Outcome` but for its job, which need not travel back.


class Batch(NamedTuple):
    """Jobs of one graph and one seed, which share work when one process runs them in turn."""

    graph: Graph
    jobs: list[Job]


def load_batches(
    jobs: Sequence[Job], data_dir: str | Path | None, note: Callable[[str], None]
) -> list[Batch]:
    """Reads every graph once and before any trial, so that a bad file costs no training."""

    @functools.cache
    def load(config: DataConfig) -> Graph:
        graph = data.load(data_dir=data_dir, **dataclasses.asdict(config))
        if graph.notes:
            note(f"{config.dataset}: {'; '.join(graph.notes)}")
        return graph

    runs = itertools.groupby(jobs, lambda job: (data_config(job.config), job.seed))
    return [Batch(load(config), list(members)) for (config, _), members in runs]


class Runner:
    """Runs jobs in turn, and keeps what spares later ones work: shared stages, and refusals by config.

    Args:
      code: the hashes of all the user's code in the sweep.
      stage: is told when a stage begins.
    """

    def __init__(self, code: frozenset[str], stage: Callable[[str], None] = lambda name: None) -> None:
        self.code, self.stages = code, Stages(stage)
        self.refusals: dict[str, str] = {}
        self.configs: dict[str, TrialConfig] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """It is sent without what it keeps. A Dask worker that spills it to disk thereby frees all that."""
        return Runner, (self.code,)

    def run(self, graph: Graph, job: Job) -> Fields:
        """Runs a trial. Whatever goes wrong in it becomes the outcome's error."""
        if cause := self.refusals.get(job.config_id):
            return {"error": cause}
        if self.code:
            _forget_other_code(self.code)
        try:
            return self._finish(graph, job)
        except InputError as error:
            cause = " ".join(str(error).split())
            if isinstance(error, SettingError):
                self.refusals[job.config_id] = cause
            return {"error": cause}
        except Exception as error:
            first_line = str(error).strip().partition("\n")[0]
            return {"error": f"{type(error).__name__}: {first_line}", "traceback": traceback.format_exc()}

    def _finish(self, graph: Graph, job: Job) -> Fields:
        free_programs()
        # Each job brings new copies of a notebook's functions to a worker, and JAX would compile each.
        config = self.configs.setdefault(job.config_id, job.config)
        trial = TASKS[config.task].trial.load()(graph, config, job.seed, self.stages)
        observations, saved = io.BytesIO(), io.BytesIO()
        np.savez_compressed(observations, **trial.observations)
        if job.save_graph:
            save_graph(saved, trial.graph, trial.arrays)
        record = {name: plain(value) for name, value in trial.record.items()}
        record["data_notes"] = "; ".join(graph.notes)
        return {"record": record, "observations": observations.getvalue(), "graph": saved.getvalue()}


def run_sent(pickled_job: bytes, runner: Runner, graph: Graph) -> Fields:
    """Runs a job that another process has planned, if this one has the same code."""
    try:
        job = pickle.loads(pickled_job)
    except Exception as error:
        return {"error": f"a worker could not load it ({error!r}); check its installation"}
    here = jgraphatk.__version__, SOURCE_HASH, hash_code(job.config, _imported_code)
    if (job.version, job.source_hash, job.code_hash) != here:
        return {
            "error": "a worker has another version of jgraphatk or of your code; update it and restart it"
        }
    return runner.run(graph, job)


# Python imports a module once, so a worker goes on running the code that it first saw.
_imported_code = functools.cache(hash_modules)


@functools.lru_cache(maxsize=1)
def _forget_other_code(code: frozenset[str]) -> None:
    """A compiled program holds the globals that its function read, and the user may have changed them."""
    jax.clear_caches()
    cached_network.cache_clear()
