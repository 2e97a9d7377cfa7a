"""What the trials of all tasks share: their result, and the defended pipelines that they train."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import flax
import jax
import numpy as np
import optax
import scipy
from jaxtyping import PRNGKeyArray

import jgraphatk
from jgraphatk.compiled import free_programs
from jgraphatk.defenses import Defense, Pipeline, fit_pipeline
from jgraphatk.errors import InputError, SettingError
from jgraphatk.evaluation.stages import Stages
from jgraphatk.graph import Graph, GraphArrays, to_arrays
from jgraphatk.keys import stream
from jgraphatk.settings import DataConfig, TrialConfig
from jgraphatk.settings.methods import NONE
from jgraphatk.settings.trial import LEADING_COLUMNS

Fitter = Callable[..., Any]  # Trains one model from a key and a purified graph; see `fit_pipeline`.

_UNNAMED = "custom"
_VERSIONS = {
    f"{part.__name__}_version": part.__version__ for part in (jgraphatk, jax, flax, optax, np, scipy)
}


@dataclasses.dataclass(frozen=True, eq=False)
class Trial:
    """The result of one seed of one config.

    Attributes:
      record: its row of results.csv.
      graph: the attacked graph; for a backdoor, the poisoned training graph.
      arrays: the splits and triggers with which other code can replay the trial.
      observations: per-node or per-pair values behind the record, for figures.
    """

    record: dict[str, Any]
    graph: Graph
    arrays: dict[str, np.ndarray]
    observations: dict[str, np.ndarray]


@dataclasses.dataclass(frozen=True)
class Context:
    """A trial under way: its random streams, its defence, and the stages that it shares with others."""

    graph: Graph
    config: Any
    seed: int
    stages: Stages
    root_key: PRNGKeyArray
    defense: Defense

    def key(self, name: str) -> PRNGKeyArray:
        """The key of a named use."""
        return stream(self.root_key, name)

    @property
    def pipeline_settings(self) -> dict[str, Any]:
        """What the pipeline's outputs on a given graph depend on."""
        return self.config.victim_settings | self.config.resolved("defense")

    @property
    def training_settings(self) -> dict[str, Any]:
        """What its models depend on. A defence that acts at inference alone is no part of that."""
        return self.pipeline_settings if self.defense.retrains else self.config.victim_settings

    def on_device(self, graph: Graph) -> GraphArrays:
        """A graph as the victim's devices hold it."""
        return to_arrays(graph, devices=self.config.devices)

    def fit(self, fit: Fitter, graph: GraphArrays) -> Pipeline:
        """The defended pipeline, trained on a graph. All of a trial's start from the same weights."""
        return fit_pipeline(self.root_key, fit, graph, self.defense)

    def clean(
        self, fit: Fitter, graph: GraphArrays, score: Callable[[Pipeline], Any]
    ) -> tuple[Pipeline, Any, Any]:
        """The pipeline without any attack, its scores, and those that it would have without its defence."""

        def scored(pipeline: Pipeline) -> tuple[Pipeline, Any]:
            return pipeline, score(pipeline)

        def undefended() -> tuple[Pipeline, Any]:
            train = functools.partial(fit_pipeline, self.root_key, fit, graph, Defense())
            return self.stages.run("clean", self.config.victim_settings, lambda: scored(train()))

        def defended() -> tuple[Pipeline, Any]:
            if self.defense.retrains:
                return scored(self.fit(fit, graph))
            return scored(undefended()[0].replace(defense=self.defense))

        if self.config.defense == NONE:
            pipeline, scores = undefended()
        else:
            pipeline, scores = self.stages.run("defended", self.pipeline_settings, defended)
        return pipeline, scores, undefended()[1]

    def finish(self, split_hash: str, trial: Trial) -> Trial:
        """The trial, with the columns that say which one it is and what computed it."""
        settings, dataset = self.config.resolved(), self.graph.name or _UNNAMED
        if dataset != self.config.dataset:  # These settings did not read this graph.
            settings = {name: settings[name] for name in settings if name not in DataConfig.settings()}
            settings["dataset"] = dataset
        leading = {name: settings[name] for name in LEADING_COLUMNS} | {"seed": self.seed}
        hashes = {"data_hash": self.graph.digest, "split_hash": split_hash}
        sizes = {"num_nodes": self.graph.num_nodes, "num_edges": len(self.graph.edges)}
        record = leading | settings | hashes | sizes | trial.record | self.stages.timings() | _VERSIONS
        return dataclasses.replace(trial, record=record | {"device": jax.devices()[0].device_kind})


@contextlib.contextmanager
def start(
    graph: Graph, config: TrialConfig, seed: int, stages: Stages | None, kind: type
) -> Iterator[Context]:
    """The context of a trial whose task takes configs of that `kind`. Inside, JAX computes as they say."""
    if not (isinstance(graph, Graph) and isinstance(config, kind)):
        raise InputError(
            f"this trial takes a Graph and a {kind.__name__}; graph's from_ functions convert other graphs"
        )
    if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**31:
        raise InputError(f"a seed is a whole number from 0 to {2**31 - 1}, not {seed!r}")
    if not isinstance(defense := config.bind("defense")(), Defense):
        raise SettingError(
            f"`defense` must name a function that returns a Defense, not a {type(defense).__name__}"
        )
    free_programs()
    stages = stages or Stages()
    stages.start_trial(kind, graph.digest, seed, *config.resolved("protocol").values())
    # Results must not depend on a user's own setting of the width of numbers.
    with jax.default_matmul_precision(config.precision), jax.enable_x64(False):
        yield Context(graph, config, seed, stages, jax.random.key(seed), defense.for_graph(graph))
