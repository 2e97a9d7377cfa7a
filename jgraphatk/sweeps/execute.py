"""Running one job, in whichever process. JAX is imported here and no sooner."""

from __future__ import annotations

import dataclasses
import functools
import io
import itertools
import traceback
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jgraphatk import data
from jgraphatk.data.saving import save_graph
from jgraphatk.errors import InputError, SettingError
from jgraphatk.evaluation.stages import Stages
from jgraphatk.graph import Graph
from jgraphatk.settings import TASKS, DataConfig
from jgraphatk.sweeps.jobs import Job, Outcome, Outcomes, data_config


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


def divide(batches: Sequence[Batch], workers: int) -> list[Batch]:
    """Cuts batches into runs where there are fewer of them than workers, at the price of some shared work."""
    parts = max(1, workers // len(batches))
    return [
        Batch(graph, jobs[run[0] : run[-1] + 1])
        for graph, jobs in batches
        for run in np.array_split(np.arange(len(jobs)), min(parts, len(jobs)))
    ]


def run_here(batches: Iterable[Batch], stage: Callable[[str], None]) -> Outcomes:
    """Runs the jobs one after another in this process."""
    runner = Runner(Stages(stage))
    for graph, jobs in batches:
        for job in jobs:
            yield runner.run(graph, job)


@dataclasses.dataclass(frozen=True)
class Runner:
    """Runs jobs in turn, and keeps what spares later ones work: shared stages, and refusals by config."""

    stages: Stages = dataclasses.field(default_factory=Stages)
    refusals: dict[str, str] = dataclasses.field(default_factory=dict)

    def run(self, graph: Graph, job: Job) -> Outcome:
        """Runs a trial. Whatever goes wrong in it becomes the outcome's error."""
        if cause := self.refusals.get(job.config_id):
            return Outcome(job, error=cause)
        try:
            return _finish(graph, job, self.stages)
        except InputError as error:
            cause = " ".join(str(error).split())
            if isinstance(error, SettingError):
                self.refusals[job.config_id] = cause
            return Outcome(job, error=cause)
        except Exception as error:
            first_line = str(error).strip().partition("\n")[0]
            return Outcome(
                job, error=f"{type(error).__name__}: {first_line}", traceback=traceback.format_exc()
            )


def _finish(graph: Graph, job: Job, stages: Stages) -> Outcome:
    trial = TASKS[job.config.task].trial.load()(graph, job.config, job.seed, stages)
    observations, saved = io.BytesIO(), io.BytesIO()
    np.savez_compressed(observations, **trial.observations)
    if job.save_graph:
        save_graph(saved, trial.graph, trial.arrays)
    record = {name: _plain(value) for name, value in trial.record.items()}
    record["data_notes"] = "; ".join(graph.notes)
    return Outcome(job, record, observations=observations.getvalue(), graph=saved.getvalue())


def _plain(value: Any) -> Any:
    return value.item() if hasattr(value, "item") else value
