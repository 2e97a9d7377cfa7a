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
from jgraphatk.attacks.injection.targets import best_among, pick
from jgraphatk.graph import Budget, GraphArrays, Injection
from jgraphatk.keys import bulk_key
from jgraphatk.settings.inject import INJECTION_ATTACKS
from jgraphatk.training.trainer import descend

_BATCHES = 5
_ENOUGH = 4.0  # r: the cross-entropy past which a node is left alone.
_OPTIMIZER = optax.adam(1.0)
_SPARSE_SIZES = StepSizes(links=None)


def smooth_loss(logits: Float[Array, "... classes"], labels: Int[Array, "..."]) -> Float[Array, "..."]:
    """−max(0, r − CE)², which stops paying for a node once it is clearly wrong."""
    return -(jax.nn.relu(_ENOUGH - cross_entropy(logits, labels)) ** 2)


def defectiveness(
    problem: Problem, logits: Float[Array, "n+m classes"], degrees: Float[Array, "n+m"]
) -> Float[Array, "n"]:
    """s = (p_y + 2)·(0.9/d̃ + 0.1/√(d̃·b)), at most 3: high for sure nodes of low degree.

    Here d̃ = degree + 1, and b is a fake node's number of edges.
    """
    n, b = problem.num_nodes, slots_per_fake(problem.budget)
    confidence, looped = pick(jax.nn.softmax(logits[:n]), problem.labels), degrees[:n] + 1
    return (confidence + 2) * (0.9 / looped + 0.1 * jax.lax.rsqrt(looped * b))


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


def _in_box(angles: Float[Array, "m d"], budget: Budget) -> Float[Array, "m d"]:
    return budget.low + (budget.high - budget.low) * (1 + jnp.sin(angles)) / 2


def smooth_ascent(
    objective: Callable[[Array], Array], angles: Float[Array, "m d"], budget: Budget, steps: int
) -> Float[Array, "m d"]:
    """Maximises `objective` over the box by Adam on u, from `angles`, with x = centre + radius·sin u."""
    slope = jax.grad(lambda angles: -objective(_in_box(angles, budget)))

    def step(_: Array, state: tuple[Array, optax.OptState]) -> tuple[Array, optax.OptState]:
        return descend(_OPTIMIZER, *state, slope(state[0]))

    return _in_box(jax.lax.fori_loop(0, steps, step, (angles, _OPTIMIZER.init(angles)))[0], budget)


def _objective(problem: Problem, graph: GraphArrays, mask: Mask) -> Callable[[Array], Array]:
    """The harm done by the features of the fake nodes that `mask` joins to `graph`."""
    logits_for = response(problem.replace(graph=graph), mask)
    # Turned round for a wanted class, the smooth loss would be flat for the nodes that are far from it.
    loss = smooth_loss if problem.target_class is None else cross_entropy
    return lambda rows: harm(problem, logits_for(rows), loss)


def _batch_features(key: PRNGKeyArray, problem: Problem, graph: GraphArrays, mask: Mask, steps: int) -> Array:
    budget, objective = problem.budget, _objective(problem, graph, mask)
    angles = jax.random.normal(key, (len(mask.weights), problem.num_features))
    start = Features.starting_at(_in_box(angles, budget), problem).projected(budget)
    if start.gates is None:
        return smooth_ascent(objective, angles, budget, steps)
    fakes = Fakes(mask, start)
    fakes = ascend(key, lambda fakes: objective(fakes.features.array), fakes, budget, steps, _SPARSE_SIZES)
    return fakes.features.rounded(budget).array


@jax.jit
def tdgia(
    key: PRNGKeyArray,
    problem: Problem,
    *,
    attack_steps: int = INJECTION_ATTACKS["tdgia"].defaults["attack_steps"],
) -> Injection:
    """Injects five batches. Each links to the targets that are now most defective, then learns its features.

    Args:
      attack_steps: gradient steps for each batch. Dense rows then get a fifth as many, all together.
    """
    budget, m = problem.budget, problem.budget.nodes
    size = -(-m // _BATCHES)
    plan = Mask.of_neighbours(jnp.zeros((m, slots_per_fake(budget)), jnp.int32), problem)

    def inject_batch(batch: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        deal_key, feature_key = jax.random.split(jax.random.fold_in(bulk_key(key), batch))
        (neighbours, rows), members = state, batch * size + jnp.arange(size)
        is_earlier = jnp.arange(m)[:, None] < members[0]
        graph = Mask(plan.weights * is_earlier, neighbours, problem.num_nodes).attach(problem.graph, rows)
        scores = defectiveness(problem, problem.victim(graph), graph.adjacency.row_sums())
        dealt = deal_targets(deal_key, problem, scores, size)
        # The last batch may reach past m. Those members get no edges and are dropped.
        mask = Mask(plan.weights.at[members].get(mode="fill", fill_value=0), dealt, graph.num_rows)
        new_rows = _batch_features(feature_key, problem, graph, mask, attack_steps)
        return neighbours.at[members].set(dealt, mode="drop"), rows.at[members].set(new_rows, mode="drop")

    start = plan.candidates, jnp.zeros((m, problem.num_features))
    neighbours, rows = jax.lax.fori_loop(0, -(-m // size), inject_batch, start)
    mask = plan.replace(candidates=neighbours)
    if Features.starting_at(rows, problem).gates is None:
        # Just inside the box, since the sine has no slope at its ends.
        angles = jnp.arcsin(0.99 * (2 * (rows - budget.low) / (budget.high - budget.low) - 1))
        objective = _objective(problem, problem.graph, mask)
        rows = smooth_ascent(objective, angles, budget, attack_steps // _BATCHES)
    return Injection(rows.clip(budget.low, budget.high), *mask.edges(budget))
