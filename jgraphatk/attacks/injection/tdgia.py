"""TDGIA, the topological defective graph injection attack (Zou et al., KDD 2021)."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jgraphatk.attacks.injection.ascent import Fakes, StepSizes, ascend
from jgraphatk.attacks.injection.features import Features
from jgraphatk.attacks.injection.fixed_links import response
from jgraphatk.attacks.injection.interface import Problem
from jgraphatk.attacks.injection.losses import cross_entropy, harm
from jgraphatk.attacks.injection.mask import Mask, slots_per_fake
from jgraphatk.attacks.injection.targets import best_among, defectiveness
from jgraphatk.graph import Budget, Injection
from jgraphatk.keys import bulk_key
from jgraphatk.settings.inject import INJECTION_ATTACKS
from jgraphatk.training.loop import descend

_BATCHES = 5
_ENOUGH = 4.0  # r: the cross-entropy past which a node is left alone.
_OPTIMIZER = optax.adam(1.0)
_SPARSE_SIZES = StepSizes(links=None)


def smooth_loss(logits: Float[Array, "... classes"], labels: Int[Array, "..."]) -> Float[Array, "..."]:
    """−max(0, r − CE)², which stops paying for a node once it is clearly wrong."""
    return -(jax.nn.relu(_ENOUGH - cross_entropy(logits, labels)) ** 2)


def deal_targets(
    key: PRNGKeyArray, problem: Problem, scores: Float[Array, "n"], fakes: int
) -> Int[Array, "fakes b"]:
    """Shares the best-scoring targets among a batch, so that each fake node gets a mix of their classes.

    No target is dealt twice unless they are too few.
    """
    width = slots_per_fake(problem.budget)
    best = best_among(scores, problem.is_target, fakes * width)
    count = jnp.clip(problem.is_target.sum(), width, len(best))
    order = jax.random.permutation(key, len(best))
    nodes, is_kept = best[order], order < count
    labels = problem.labels[nodes]
    members = jax.nn.one_hot(labels, problem.num_classes) * is_kept[:, None]
    # Always drawing from the class with the least share used is sorting by the share used before each node.
    share_before = ((members.cumsum(0) - 1) * members).sum(1) / members.sum(0)[labels]
    dealt = nodes[jnp.argsort(jnp.where(is_kept, share_before, 1))]
    return dealt[jnp.arange(fakes * width).reshape(fakes, width) % count]


def smooth_ascent(
    objective: Callable[[Array], Array], rows: Float[Array, "m d"], budget: Budget, steps: int
) -> Float[Array, "m d"]:
    """Maximises `objective` over the box by Adam on u, where x = centre + radius·sin u."""
    centre, radius = (budget.high + budget.low) / 2, (budget.high - budget.low) / 2

    def step(_: Array, state: tuple[Array, optax.OptState]) -> tuple[Array, optax.OptState]:
        return descend(
            _OPTIMIZER, *state, jax.grad(lambda u: -objective(centre + radius * jnp.sin(u)))(state[0])
        )

    angles = jnp.arcsin(jnp.clip((rows - centre) / radius, -1, 1))
    angles, _ = jax.lax.fori_loop(0, steps, step, (angles, _OPTIMIZER.init(angles)))
    return centre + radius * jnp.sin(angles)


@jax.jit
def tdgia(
    key: PRNGKeyArray,
    problem: Problem,
    *,
    attack_steps: int = INJECTION_ATTACKS["tdgia"].defaults["attack_steps"],
) -> Injection:
    """Injects five batches: each links to the most defective targets, then all features are optimised again.

    Args:
      attack_steps: gradient steps after each batch.
    """
    feature_key, batch_key = jax.random.split(bulk_key(key))
    budget, m = problem.budget, problem.budget.nodes
    size = -(-m // _BATCHES)
    # Turned round for a wanted class, the smooth loss would be flat for the nodes that are far from it.
    loss = smooth_loss if problem.target_class is None else cross_entropy
    planned = Mask.of_neighbours(jnp.zeros((m, slots_per_fake(budget)), jnp.int32), problem)
    sines = jnp.sin(jax.random.normal(feature_key, (m, problem.num_features)))
    start = Features.starting_at(budget.low + (budget.high - budget.low) * (1 + sines) / 2, problem)

    def inject_batch(batch: Array, fakes: Fakes) -> Fakes:
        deal_key, ascent_key = jax.random.split(jax.random.fold_in(batch_key, batch))
        graph = fakes.mask.attach(problem.graph, fakes.features.rounded(budget).array)
        scores = defectiveness(problem, problem.victim(graph), graph.adjacency.row_sums())
        dealt = deal_targets(deal_key, problem, scores, size)[jnp.arange(m) % size]
        is_new = (jnp.arange(m) // size == batch)[:, None]
        mask = optax.tree.where(is_new, planned.replace(candidates=dealt), fakes.mask)
        features = optax.tree.where(is_new, start.projected(budget), fakes.features)
        logits_for = response(problem, mask)

        def objective(rows: Array) -> Array:
            return harm(problem, logits_for(rows), loss)

        if features.gates is None:
            rows = smooth_ascent(objective, features.array, budget, attack_steps)
            return Fakes(mask, features.replace(values=rows))
        return ascend(
            ascent_key,
            lambda fakes: objective(fakes.features.array),
            Fakes(mask, features),
            budget,
            attack_steps,
            _SPARSE_SIZES,
        )

    unlinked = Fakes(planned.replace(weights=jnp.zeros_like(planned.weights)), start)
    return jax.lax.fori_loop(0, -(-m // size), inject_batch, unlinked).injection(budget)
