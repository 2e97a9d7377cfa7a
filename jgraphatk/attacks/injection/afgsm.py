"""AFGSM, the approximate fast gradient sign method (Wang et al., ECML-PKDD 2020)."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jgraphatk.attacks.injection.features import features_per_fake
from jgraphatk.attacks.injection.interface import Problem
from jgraphatk.attacks.injection.mask import slots_per_fake
from jgraphatk.attacks.injection.projections import top_k_mask
from jgraphatk.attacks.injection.sequential import Fake, one_by_one, share_edges
from jgraphatk.attacks.injection.targets import contest, exposure
from jgraphatk.graph import GraphArrays, Injection
from jgraphatk.keys import bulk_key
from jgraphatk.sparse import Operator

_WIDEST = 4  # A fake node's degree is at most this many times the mean.


def sign_features(problem: Problem, direction: Float[Array, "d"]) -> Float[Array, "d"]:
    """The row that goes furthest along `direction`: at most k columns, each at an end of the range.

    Columns are taken in falling order of gain, each only if it occurs, in some real row, together with
    each one taken before. Where rows may be over half full, that rule is left out.
    """
    budget, count = problem.budget, features_per_fake(problem.budget)
    ends = jnp.where(direction > 0, budget.high, budget.low)
    gains = direction * ends
    if 2 * count > problem.num_features:
        return ends * top_k_mask(gains, count)
    features = problem.graph.features
    occurs = features.with_values(jnp.abs(features.entries().values))
    transposed = occurs.T

    def take(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        taken, allowed = state
        best = jax.nn.one_hot(jnp.where(allowed, gains, 0).argmax(), len(gains)) * allowed
        beside_best = (transposed @ (occurs @ best[:, None]))[:, 0] > 0
        return taken + best, allowed & beside_best & (best == 0)

    return ends * jax.lax.fori_loop(0, count, take, (jnp.zeros_like(gains), gains > 0))[0]


def link_gains(
    adjacency: Operator, pulls: Float[Array, "nodes"], own_pull: Array, target: Array, degree: Array
) -> Float[Array, "nodes"]:
    """g_j = (x_j·w)/√(b·d̃_j) + Ã_tj·(x_f·w)/d̃_j: what a link to j adds to the target's loss, to scale.

    Args:
      pulls: x_j·w for each node.
      own_pull: x_f·w, for the fake node.
      degree: b, the fake node's.
    """
    looped = adjacency.with_diagonal(1.0)
    degrees, beside_target = looped.row_sums(), looped.take_rows(target[None])[0]
    return pulls * jax.lax.rsqrt(degree * degrees) + beside_target * own_pull / degrees


@jax.jit
def afgsm(key: PRNGKeyArray, problem: Problem) -> Injection:
    """Spends each fake node, in closed form, on the target that is most exposed in the linear model Â²XW."""
    budget, n, classes = problem.budget, problem.num_nodes, problem.num_classes
    weights = jnp.matmul(*problem.surrogate_weights())
    width = min(budget.max_degree, _WIDEST * slots_per_fake(budget))
    degrees = share_edges(jax.random.uniform(bulk_key(key), (budget.nodes, width)), budget)

    def next_fake(index: Array, graph: GraphArrays, first_users: Array) -> tuple[Fake, Array]:
        adjacency, projected = graph.adjacency.normalized(), graph.features @ weights
        standings = contest(problem, adjacency @ (adjacency @ projected))
        target = jnp.where(problem.is_target, exposure(problem, graph.adjacency, standings), -1).argmax()
        holder, rival = standings.holder[target], standings.rival[target]
        direction = weights[:, rival] - weights[:, holder]

        # A row depends on the two classes alone, and finding it takes 2k passes over the features.
        first_users = first_users.at[holder, rival].min(index)
        earlier = first_users[holder, rival]
        row = jax.lax.cond(
            earlier < index,
            lambda: graph.features.take_rows(n + earlier[None])[0],
            lambda: sign_features(problem, direction),
        )

        pulls = projected[:, rival] - projected[:, holder]
        gains = link_gains(graph.adjacency, pulls, row @ direction, target, jnp.maximum(degrees[index], 1))
        nodes = jnp.arange(len(gains))
        has_room = (nodes < n) | ((nodes < n + index) & (graph.adjacency.row_sums() < budget.max_degree))
        best, neighbours = jax.lax.top_k(jnp.where(has_room, gains, 0).at[target].set(jnp.inf), width)
        return Fake(row, neighbours, (best > 0) & (jnp.arange(width) < degrees[index])), first_users

    return one_by_one(problem, width, next_fake, jnp.full((classes, classes), budget.nodes, jnp.int32))
