"""TDGIA, the topological defective graph injection attack (Zou et al., KDD 2021)."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jgraphatk.attacks.driver import Run, minimize
from jgraphatk.attacks.injection.ascent import Fakes, ascend, response
from jgraphatk.attacks.injection.features import Features
from jgraphatk.attacks.injection.interface import attack
from jgraphatk.attacks.injection.mask import Mask
from jgraphatk.attacks.injection.targets import pick, ranking
from jgraphatk.attacks.losses import cross_entropy, harm
from jgraphatk.attacks.problem import Problem
from jgraphatk.graph import Budget, GraphArrays, Injection, for_scoring

_BATCHES = 5
_ENOUGH = 4.0  # r: the cross-entropy past which a node is left alone.


def smooth_loss(logits: Float[Array, "... classes"], labels: Int[Array, "..."]) -> Float[Array, "..."]:
    """−max(0, r − CE)², which stops paying for a node once it is clearly wrong."""
    return -(jax.nn.relu(_ENOUGH - cross_entropy(logits, labels)) ** 2)


def defectiveness(problem: Problem, logits: Array, degrees: Float[Array, "n+m"]) -> Float[Array, "n"]:
    """s = (p_y + 2)·(0.9/d̃ + 0.1/√(d̃·b)), at most 3: high for sure nodes of low degree.

    Here d̃ = degree + 1, and b is a fake node's number of edges.
    """
    n, b = problem.num_nodes, problem.budget.edges_per_node
    confidence, looped = pick(jax.nn.softmax(logits[:n]), problem.labels), degrees[:n] + 1
    return (confidence + 2) * (0.9 / looped + 0.1 * jax.lax.rsqrt(looped * b))


def deal_targets(key: PRNGKeyArray, problem: Problem, scores: Array, fakes: int, allowed: Array) -> Array:
    """Shares the best-scoring allowed targets among a batch, so that each fake node gets a mix of classes.

    No target is dealt twice unless they are too few.
    """
    width = problem.budget.edges_per_node
    best = ranking(scores, problem.is_target, allowed)[: fakes * width]
    count = jnp.clip((problem.is_target & allowed).sum(), width, len(best))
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


def smooth_ascent(objective: Callable[[Array], Array], angles: Array, budget: Budget, steps: int) -> Run:
    """Maximises `objective` over the box by Adam on u, from `angles`, with x = centre + radius·sin u.

    The run's state is the last x.
    """
    end = minimize(lambda at, _: -objective(_in_box(at["u"], budget)), {"u": angles}, optax.adam(1.0), steps)
    return end._replace(state=_in_box(end.state.params["u"], budget))


@attack
def tdgia(key: PRNGKeyArray, problem: Problem, *, attack_steps: int = 100) -> Injection:
    """TDGIA (Zou et al. 2021): five batches, each linked to the targets that are then most defective.

    A batch's features minimise Σ max(0, 4 − cross-entropy)² over the targets, while earlier batches stay
    fixed. Dense rows are optimised as in the paper, and sparse ones by projected gradient steps.

    Args:
      key: for the attack's random draws.
      problem: the victim, the graph, the targets and the budget.
      attack_steps: gradient steps for each batch. Dense rows then get a fifth as many, all together.

    Returns:
      The fake nodes and their edges. Its `losses` are those of each step, batch after batch.
    """
    budget, m = problem.budget, problem.budget.nodes
    size, is_dense = -(-m // _BATCHES), not budget.binary and budget.features_per_node >= problem.num_features
    # Turned round for a target class, the smooth loss would be flat for the nodes that are far from it.
    loss = smooth_loss if problem.target_class is None else cross_entropy

    def dense_rows(graph: GraphArrays, mask: Mask, angles: Array, steps: int) -> Run:
        logits_for = response(problem.replace(graph=graph), mask)
        return smooth_ascent(lambda rows: harm(problem, logits_for(rows), loss), angles, budget, steps)

    def batch_rows(key: PRNGKeyArray, graph: GraphArrays, mask: Mask) -> Run:
        angles = jax.random.normal(key, (size, problem.num_features))
        if is_dense:
            return dense_rows(graph, mask, angles, attack_steps)
        start = Fakes(mask, Features.starting_at(_in_box(angles, budget), problem).projected(budget))
        end = ascend(key, problem.replace(graph=graph), start, attack_steps, loss, link_step=0)
        return end._replace(state=end.best.features.rounded(budget).array)

    def inject_batch(state: tuple[Mask, Array], batch: Array) -> tuple[tuple[Mask, Array], Array]:
        deal_key, feature_key = jax.random.split(jax.random.fold_in(key, batch))
        (mask, rows), members = state, batch * size + jnp.arange(size)
        is_earlier = jnp.arange(m)[:, None] < members[0]
        graph = mask.replace(weights=mask.weights * is_earlier).attach(for_scoring(problem.graph), rows)
        scores = defectiveness(problem, problem.victim(graph), graph.adjacency.row_sums())
        dealt = problem.per_side(functools.partial(deal_targets, deal_key, problem, scores, size), members)
        # The last batch may reach past m. Those members get no edges and are dropped.
        links = Mask(mask.weights.at[members].get(mode="fill", fill_value=0), dealt, graph.num_nodes)
        end = batch_rows(feature_key, graph, links)
        mask = mask.replace(candidates=mask.reals.at[members].set(dealt, mode="drop"))
        return (mask, rows.at[members].set(end.state, mode="drop")), end.losses

    mask = Mask.of_neighbours(jnp.zeros((m, budget.edges_per_node), int), problem)
    start = mask, jnp.zeros((m, problem.num_features))
    (mask, rows), losses = jax.lax.scan(inject_batch, start, jnp.arange(-(-m // size)))
    if is_dense:
        # Just inside the box, since the sine has no slope at its ends.
        angles = jnp.arcsin(0.99 * (2 * (rows - budget.low) / (budget.high - budget.low) - 1))
        end = dense_rows(problem.graph, mask, angles, attack_steps // _BATCHES)
        rows, losses = end.state, jnp.append(losses, end.losses)
    return Injection(rows.clip(budget.low, budget.high), *mask.edges(budget), losses=losses.ravel())
