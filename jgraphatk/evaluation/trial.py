"""What the two tasks' trials share: their result, and the defended pipeline that they train."""

from __future__ import annotations

import abc
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, Generic, TypeVar

import flax
import jax
import numpy as np
import optax
import scipy
from jaxtyping import PRNGKeyArray

import jgraphatk
from jgraphatk.defenses import Defense
from jgraphatk.evaluation.stages import Stages
from jgraphatk.graph import Graph, LinkSplit, NodeSplit
from jgraphatk.keys import stream
from jgraphatk.settings import TrialConfig

Config = TypeVar("Config", bound=TrialConfig)
Split = TypeVar("Split", LinkSplit, NodeSplit)
Model = TypeVar("Model")
Scores = TypeVar("Scores")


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
class Run(abc.ABC, Generic[Config, Split, Model, Scores]):
    """A trial under way. A task says how to split, train and score, and what it does with the models.

    Attributes:
      graph: the clean graph over which messages pass.
    """

    key: PRNGKeyArray
    graph: Graph
    split: Split
    config: Config
    defense: Defense
    stages: Stages

    @classmethod
    def execute(cls, graph: Graph, config: Config, seed: int, stages: Stages | None) -> Trial:
        """The finished trial, with the columns that say which one it is and what computed it."""
        stages = stages or Stages()
        stages.start_trial(config.task, graph.digest, seed)
        with jax.default_matmul_precision(config.precision):
            key = jax.random.key(seed)
            visible, split = stages.run("split", {}, lambda: cls.divide(stream(key, "split"), graph))
            trial = cls(key, visible, split, config, config.bind("defense")(), stages).trial()
        leading = {name: getattr(config, name) for name in ("dataset", "model", "attack", "defense")}
        hashes = {"data_hash": graph.digest, "split_hash": split.digest}
        record = leading | {"seed": seed} | config.resolved() | hashes | trial.record
        return dataclasses.replace(trial, record=record | stages.timings() | _environment())

    @staticmethod
    @abc.abstractmethod
    def divide(key: PRNGKeyArray, graph: Graph) -> tuple[Graph, Split]:
        """The graph that models see, and the split."""

    @abc.abstractmethod
    def fit_one(self, key: PRNGKeyArray, graph: Graph, split: Split) -> Model:
        """The victim, trained with messages over `graph`."""

    @abc.abstractmethod
    def clean_scores(self, members: Sequence[Model]) -> Scores:
        """What the defended pipeline makes of the clean graph."""

    @abc.abstractmethod
    def trial(self) -> Trial:
        """The attack, its controls and their figures."""

    @property
    def undefended(self) -> Run[Config, Split, Model, Scores]:
        """The same run without its defence."""
        return dataclasses.replace(self, defense=Defense())

    @property
    def pipeline_settings(self) -> dict[str, Any]:
        """What the pipeline's outputs on a given graph depend on."""
        defended = self.config.resolved("defense") if self.defense != Defense() else {}
        return self.config.victim_settings | defended

    @property
    def training_settings(self) -> dict[str, Any]:
        """What its models depend on. A defence that acts at inference alone is no part of that."""
        return (self if self.defense.retrains else self.undefended).pipeline_settings

    def clean(self) -> tuple[Sequence[Model], Scores]:
        """The pipeline's models and scores without any attack."""
        is_defended = self.defense != Defense()

        def work() -> tuple[Sequence[Model], Scores]:
            reuse = is_defended and not self.defense.retrains
            members = self.undefended.clean()[0] if reuse else self.fit(self.graph, self.split)
            return members, self.clean_scores(members)

        return self.stages.run("defended" if is_defended else "clean", self.pipeline_settings, work)

    def fit(self, graph: Graph, split: Split) -> Sequence[Model]:
        """The defence's models, each trained on its own purified graph."""
        keys = zip(self.member_keys("victim"), self.member_keys("training"), strict=True)
        return [self.fit_one(key, self.defense.training(purifying, graph), split) for key, purifying in keys]

    def at_inference(self, graph: Graph) -> Iterator[Graph]:
        """The graph as each of the defence's models sees it."""
        return (self.defense.inference(key, graph) for key in self.member_keys("inference"))

    def member_keys(self, name: str) -> list[PRNGKeyArray]:
        """A key of the named stream for each of the defence's models."""
        return [stream(self.key, f"{name} {member}") for member in range(self.defense.members)]


def _environment() -> dict[str, str]:
    libraries = jgraphatk, jax, flax, optax, np, scipy
    versions = {f"{library.__name__}_version": library.__version__ for library in libraries}
    return versions | {"device": jax.devices()[0].device_kind}
