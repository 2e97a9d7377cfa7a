"""Adversarial training against fake nodes, after that of GRB (Zheng et al., NeurIPS 2021)."""

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, PRNGKeyArray

from jgraphatk.attacks.losses import cross_entropy
from jgraphatk.attacks.projections import top_k_mask
from jgraphatk.defenses import Defense
from jgraphatk.graph import GraphArrays, attach_edges
from jgraphatk.settings import InjectConfig
from jgraphatk.settings.inject import INJECTION_DEFENSES
from jgraphatk.tracing import check_given
from jgraphatk.training.nodes import Classifier, Labelled

_DEFAULTS = INJECTION_DEFENSES["adversarial"].defaults


class InjectionAdversary(struct.PyTreeNode):
    """Links `ratio` fake nodes per scored node to random ones of those, and follows the features' gradient.

    A fake node has about as many edges and non-zero features as a real one, with values at the range's ends.
    """

    ratio: float = struct.field(pytree_node=False)
    steps: int = struct.field(pytree_node=False)

    def __call__(
        self, key: PRNGKeyArray, victim: Classifier, graph: GraphArrays, nodes: Labelled
    ) -> GraphArrays:
        n, values = graph.num_nodes, graph.features.entries().values
        labels, is_target = nodes.spread(n)
        count = max(1, round(self.ratio * len(nodes.nodes)))
        degree = max(1, len(graph.adjacency.entries().values) // n - 1)
        # Each fake node draws a target from each of `degree` bands of the targets, so no link repeats.
        (targets,), band = jnp.nonzero(is_target, size=n), (is_target.sum() // degree).clip(1)
        ranks = jax.random.randint(key, (count, degree), 0, band) * degree + jnp.arange(degree)[None]
        fakes = jnp.arange(count).repeat(degree)
        edges = jnp.stack([targets[ranks.ravel()], n + fakes], 1)
        weights = jnp.float32((ranks.ravel() < is_target.sum()) & (fakes < self.ratio * is_target.sum()))

        def loss(rows: Array) -> Array:
            return cross_entropy(victim(attach_edges(graph, rows, edges, weights))[:n], labels).sum(
                where=is_target
            )

        def step(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
            slope = state[1] + jax.grad(loss)(state[0])
            ends = jnp.where(slope > 0, values.max(initial=0), values.min(initial=0))
            return ends * top_k_mask(slope * ends, max(1, len(values) // n)), slope

        blank = jnp.zeros((count, graph.num_features))
        return attach_edges(graph, jax.lax.fori_loop(0, self.steps, step, (blank, blank))[0], edges, weights)


def adversarial(
    *,
    adversary_ratio: float = _DEFAULTS["adversary_ratio"],
    adversary_steps: int = _DEFAULTS["adversary_steps"],
) -> Defense:
    """Adversarial training with self-training against fake nodes.

    A teacher labels the nodes outside the split. Each epoch then injects new fake nodes against the current
    model and takes a step on that graph. The weights with the lowest loss on attacked validation nodes are
    kept.

    Args:
      adversary_ratio: the fake nodes per attacked node.
      adversary_steps: the gradient steps on their features in each epoch.

    Returns:
      A defence that changes a classifier's training, and nothing at inference.
    """
    check_given(InjectConfig, adversary_ratio=adversary_ratio, adversary_steps=adversary_steps)
    return Defense(perturb=InjectionAdversary(adversary_ratio, adversary_steps), self_training=True)
