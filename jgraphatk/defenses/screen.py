"""Screening: cutting off the nodes that the default detector flags. Ours."""

from typing import Any

import jax
from jaxtyping import Array, PRNGKeyArray

from jgraphatk.defenses.defense import Defense
from jgraphatk.defenses.detectors import suspicion
from jgraphatk.defenses.purifier import Purifier, reweighted
from jgraphatk.graph import GraphArrays
from jgraphatk.models.straight_through import straight_through
from jgraphatk.settings.defenses import DEFENSES, DefenseConfig
from jgraphatk.sparse.norms import flat_entries
from jgraphatk.tracing import check_given


class CutOffSuspects(Purifier):
    """Deletes the edges of the nodes whose `suspicion`, with any `model`, is above the threshold."""

    threshold: float
    model: Any = None

    cure = "raise `screen_threshold`"
    is_costly = True

    def purify(self, key: PRNGKeyArray, graph: GraphArrays) -> GraphArrays:
        # The scores come from a call of their own, to share the detectors' compilation.
        return self._cut_off(graph, suspicion(graph, self.model))

    @jax.jit
    def _cut_off(self, graph: GraphArrays, scores: Array) -> GraphArrays:
        # A score has no bound, so its stand-in needs a tail that still has a slope far from the threshold.
        kept = straight_through(scores <= self.threshold, jax.nn.soft_sign(self.threshold - scores) / 2)
        rows, columns, _ = flat_entries(graph.adjacency)
        return reweighted(graph, kept[rows] * kept[columns])


def screen(*, screen_threshold: float = DEFENSES["screen"].defaults["screen_threshold"]) -> Defense:
    """Cuts off the nodes that the default detector flags. A graph without features is judged by its edges.

    Args:
      screen_threshold: a node whose `suspicion` is higher loses all its edges.

    Returns:
      A defence that acts before training and at inference, with a straight-through gradient to the scores.
    """
    check_given(DefenseConfig, screen_threshold=screen_threshold)
    return Defense(training=CutOffSuspects(screen_threshold), inference=CutOffSuspects(screen_threshold))
