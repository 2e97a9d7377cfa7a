"""Poisoning as one more victim: a function from a graph to the logits of a model that is trained on it."""

from __future__ import annotations

import dataclasses
from typing import Any

import flax.linen as nn
from flax import struct
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jgraphatk.attacks.problem import Problem, Victim
from jgraphatk.defenses import Defense, fit_pipeline
from jgraphatk.graph import GraphArrays, NodeSplit, hide_nodes
from jgraphatk.settings import NODE_SCHEDULE, FlipConfig, Schedule
from jgraphatk.training import Classifier, fit_nodes

_TYPICAL_EPOCHS = 200  # Of a training that stops early. A shorter one takes longer steps to get as far.


class Retraining(struct.PyTreeNode):
    """The victim of a poisoning attack, for `make_problem`. It trains anew on each graph that it is given.

    Attributes:
      key: decides the first weights and the dropout.
      model: the network.
      split: its training and validation nodes are read.
      labels: a class per node. Those of the training and validation nodes are read.
      schedule: of the training.
      unrolled_epochs: a gradient attack differentiates through a training that is cut to this length.
      defense: behind which it trains and predicts.
      inductive: whether the test nodes are hidden from its training.
    """

    key: PRNGKeyArray
    model: nn.Module = struct.field(pytree_node=False)
    split: NodeSplit
    labels: Int[Array, "n"]
    schedule: Schedule = struct.field(pytree_node=False, default=NODE_SCHEDULE)
    unrolled_epochs: int = struct.field(pytree_node=False, default=FlipConfig.unrolled_epochs)
    defense: Defense = Defense()
    inductive: bool = struct.field(pytree_node=False, default=False)

    def __call__(self, graph: GraphArrays) -> Float[Array, "n classes"]:
        """The logits on a graph after training on it."""

        def fit(key: PRNGKeyArray, seen: GraphArrays, **options: Any) -> Classifier:
            return fit_nodes(key, self.model, seen, self.split, self.schedule, labels=self.labels, **options)

        visible = hide_nodes(graph, self.split.test) if self.inductive else graph
        return fit_pipeline(self.key, fit, visible, self.defense)(graph)

    def unrolled(self) -> Retraining:
        """The same with at most `unrolled_epochs` epochs, a step size that makes up for that, and no stop.

        It has no adversary either, whose attack in each epoch would cost far more than the epoch.
        """
        most, rate = self.schedule.max_epochs, self.schedule.learning_rate
        epochs = min(self.unrolled_epochs, most)
        rate *= max(1, min(most, _TYPICAL_EPOCHS) / epochs)
        short = dataclasses.replace(self.schedule, max_epochs=epochs, patience=0, learning_rate=rate)
        return self.replace(schedule=short, defense=self.defense.replace(perturb=None))


def differentiable(problem: Problem) -> Victim:
    """The function whose gradient an attack follows."""
    return problem.victim.unrolled() if isinstance(problem.victim, Retraining) else problem.victim
