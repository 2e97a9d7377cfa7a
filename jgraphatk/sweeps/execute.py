"""Running one job, in whichever process. JAX is imported here and no sooner."""

import functools
import io
import pickle
import traceback
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jgraphatk.data.saving import save_graph
from jgraphatk.errors import InputError, SettingError
from jgraphatk.evaluation.stages import Stages
from jgraphatk.graph import Graph
from jgraphatk.models.build import cached_network
from jgraphatk.settings import TASKS, TrialConfig
from jgraphatk.sweeps.jobs import Job, plain
from jgraphatk.sweeps.sources import SOURCE_HASH, hash_code, hash_modules

Fields = dict[str, Any]  # Those of an `Outcome` but for its job, which need not travel back.

# Python imports a module once, so a worker goes on running the code that it first saw.
_imported_code = functools.cache(hash_modules)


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

    def run(self, graph: Graph, job: Job | bytes) -> Fields:
        """Runs a trial, or a pickled one from another process. What goes wrong becomes its error."""
        try:
            return self._finish(graph, _received(job) if isinstance(job, bytes) else job)
        except InputError as error:
            return {"error": " ".join(str(error).split())}
        except Exception as error:
            first_line = str(error).strip().partition("\n")[0]
            return {"error": f"{type(error).__name__}: {first_line}", "traceback": traceback.format_exc()}

    def _finish(self, graph: Graph, job: Job) -> Fields:
        if cause := self.refusals.get(job.config_id):
            raise SettingError(cause)
        if self.code:
            _forget_other_code(self.code)
        # Each job brings new copies of a notebook's functions to a worker, and JAX would compile each.
        config = self.configs.setdefault(job.config_id, job.config)
        try:
            trial = TASKS[config.task].trial.load()(graph, config, job.seed, self.stages)
        except SettingError as error:
            self.refusals[job.config_id] = str(error)
            raise
        observations, saved = io.BytesIO(), io.BytesIO()
        np.savez_compressed(observations, **trial.observations)
        if job.save_graph:
            save_graph(saved, trial.graph, trial.arrays)
        record = {name: plain(value) for name, value in trial.record.items()}
        record["data_notes"] = "; ".join(graph.notes)
        return {"record": record, "observations": observations.getvalue(), "graph": saved.getvalue()}


def _received(pickled: bytes) -> Job:
    job: Job = pickle.loads(pickled)
    if (job.source_hash, job.code_hash) != (SOURCE_HASH, hash_code(job.config, _imported_code)):
        raise InputError("a worker has another version of jgraphatk or of your code; update and restart it")
    return job


@functools.lru_cache(maxsize=1)
def _forget_other_code(code: frozenset[str]) -> None:
    """A compiled program holds the globals that its function read, and the user may have changed them."""
    jax.clear_caches()
    cached_network.cache_clear()
