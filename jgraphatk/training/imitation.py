"""A GCN that imitates another model, and lends its gradient where that model has none."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, PRNGKeyArray

from jgraphatk.graph import GraphArrays, for_scoring
from jgraphatk.models import gcn
from jgraphatk.settings import Schedule
from jgraphatk.training.loop import fit
from jgraphatk.training.nodes import WEIGHT_DECAY, Classifier, NodeObjective
from jgraphatk.training.trainer import State, Trainer, Variables, adam

_SCHEDULE = Schedule(max_epochs=300, patience=0, learning_rate=0.01)


class _Lesson(struct.PyTreeNode):
    graph: GraphArrays
    logits: Float[Array, "n classes"]


class _Imitation(NodeObjective):
    """Squared errors, which hold the logits' gaps also where a softmax is saturated."""

    def loss(self, key: PRNGKeyArray, state: State, data: Any) -> tuple[Array, State]:
        return self.validate(state.variables, data), state

    def validate(self, variables: Variables, data: Any) -> Array:
        return jnp.var(self.model.apply(variables, data.graph) - data.logits, 1).mean()


def imitate(key: PRNGKeyArray, graph: GraphArrays, logits: Float[Array, "n classes"]) -> Classifier:
    """A two-layer GCN that is trained to give these logits on that graph, up to a constant per node."""
    model = gcn(logits.shape[1])
    trainer = Trainer(_Imitation(model), adam(_SCHEDULE.learning_rate, WEIGHT_DECAY))
    return Classifier(model, fit(key, trainer, _Lesson(for_scoring(graph), logits), _SCHEDULE).variables)
