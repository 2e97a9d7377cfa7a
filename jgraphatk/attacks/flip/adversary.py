"""Adversarial training against edge flips (Gosch et al., NeurIPS 2023)."""

import jax.numpy as jnp
from flax import struct
from jaxtyping import PRNGKeyArray

from jgraphatk.attacks.driver import run
from jgraphatk.attacks.flip.candidates import rounded
from jgraphatk.attacks.flip.prbcd import block_ascent
from jgraphatk.attacks.problem import Problem
from jgraphatk.defenses import Defense
from jgraphatk.graph import Budget, GraphArrays
from jgraphatk.keys import bulk_key
from jgraphatk.settings import FlipConfig
from jgraphatk.settings.flip import FLIP_DEFENSES
from jgraphatk.tracing import check_given
from jgraphatk.training.nodes import Classifier, Labelled

_DEFAULTS = FLIP_DEFENSES["adversarial"].defaults
_BLOCK_PER_FLIP = 16


class FlipAdversary(struct.PyTreeNode):
    """Flips `ratio` × the edges that touch the scored nodes, by a few steps of PR-BCD."""

    ratio: float = struct.field(pytree_node=False)
    steps: int = struct.field(pytree_node=False)

    def __call__(
        self, key: PRNGKeyArray, victim: Classifier, graph: GraphArrays, nodes: Labelled
    ) -> GraphArrays:
        rows, columns, weights = graph.adjacency.entries()
        # The count of flips is traced, so that all splits share a compilation. This bounds it.
        most = max(1, round(self.ratio * (len(rows) - graph.num_nodes) / 2))
        problem = Problem.in_training(victim, graph, nodes, Budget(0, 0, 0, 0, edge_flips=most))
        touching = weights.sum(where=problem.is_target[rows] | problem.is_target[columns]) / 2
        total = jnp.round(self.ratio * touching).clip(1, most)
        block = _BLOCK_PER_FLIP * most
        step, start, _ = block_ascent(bulk_key(key), problem, total, self.steps, "tanh_margin", block)
        return rounded(problem, run(step, start, self.steps).state, total).packed(most).applied(problem)


def adversarial(
    *,
    adversary_ratio: float = _DEFAULTS["adversary_ratio"],
    adversary_steps: int = _DEFAULTS["adversary_steps"],
) -> Defense:
    """Adversarial training with self-training against edge flips (Gosch et al. 2023).

    A teacher labels the nodes outside the split. Each epoch then attacks the current model afresh and takes a
    step on the attacked graph. The weights with the lowest loss on attacked validation nodes are kept.

    Args:
      adversary_ratio: the flips per edge that touches an attacked node.
      adversary_steps: the steps of PR-BCD in each epoch.

    Returns:
      A defence that changes a classifier's training, and nothing at inference.
    """
    check_given(FlipConfig, adversary_ratio=adversary_ratio, adversary_steps=adversary_steps)
    return Defense(perturb=FlipAdversary(adversary_ratio, adversary_steps), self_training=True)
