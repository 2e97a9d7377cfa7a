"""AFGSM, the approximate fast gradient sign method (Wang et al., ECML-PKDD 2020)."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jgraphatk.attacks.injection.features import best_rows
from jgraphatk.attacks.injection.interface import attack
from jgraphatk.attacks.injection.sequential import Fake, one_by_one, share_edges
from jgraphatk.attacks.injection.targets import read_margins, vulnerability
from jgraphatk.attacks.problem import Problem
from jgraphatk.graph import GraphArrays, Injection
from jgraphatk.sparse import Operator

_WIDEST = 4  # A fake node's degree is at most this many times the mean.


def sign_features(problem: Problem, direction: Float[Array, "d"]) -> Float[Array, "d"]:
    """The row that goes furthest along `direction`: at most k columns, each at an end of the range.

    Columns are taken in falling order of gain, each only if it occurs, in some real row, together with
    each one taken before. Where rows may be over half full, that rule is left out.
    """
    budget, count = problem.budget, problem.budget.features_per_node
    if 2 * count > problem.num_features:
        return best_rows(direction, budget)
    ends = jnp.where(direction > 0, budget.high, budget.low)
    gains, features = direction * ends, problem.graph.features
    occurs = features.with_values(jnp.abs(features.entries().values))
    transposed = occurs.T

    def take(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        taken, allowed = state
        best = jax.nn.one_hot(jnp.where(allowed, gains, 0).argmax(), len(gains)) * allowed
        beside_best = transposed @ (occurs @ best) > 0
        return taken + best, allowed & beside_best & (best == 0)

    return ends * jax.lax.fori_loop(0, count, take, (jnp.zeros_like(gains), gains > 0))[0]


def link_gains(adjacency: Operator, pulls: Array, own_pull: Array, target: Array, degree: Array) -> Array:
    """g_j = (x_j·w)/√(b·d̃_j) + Ã_tj·(x_f·w)/d̃_j: what a link to j adds to the target's loss, to scale.

    Args:
      pulls: x_j·w for each node.
      own_pull: x_f·w, for the fake node.
      degree: b, the fake node's.
    """
    looped = adjacency.with_diagonal(1.0)
    degrees, beside_target = looped.row_sums(), looped.take_rows(target[None])[0]
    return pulls * jax.lax.rsqrt(degree * degrees) + beside_target * own_pull / degrees


@attack
def afgsm(key: PRNGKeyArray, problem: Problem) -> Injection:
    """AFGSM (Wang et al. 2020): each fake node in closed form, against the linear model Â²XW with W = W₁W₂.

    With w = W[:, target class] − W[:, source class], a row follows the sign of w, and the links go to the
    nodes of highest `link_gains`. The paper has one target; here each fake node takes the most vulnerable.

    Args:
      key: for the attack's random draws.
      problem: the victim, the graph, the targets and the budget. It needs a `surrogate`.

    Returns:
      The fake nodes, which may be linked to each other. Its `losses` are minus the harm to the linear
      model before each node.
    """
    budget, n, classes = problem.budget, problem.num_nodes, problem.num_classes
    weights, nodes = jnp.matmul(*problem.surrogate_weights()), jnp.arange(n + budget.nodes)
    width = min(budget.max_degree, n, _WIDEST * budget.edges_per_node)
    degrees = share_edges(jax.random.uniform(key, (budget.nodes, width)), problem)

    def next_fake(index: Array, graph: GraphArrays, first_users: Array) -> tuple[Fake, Array, Array]:
        adjacency, projected = graph.adjacency.normalized(), graph.features @ weights
        logits, allowed = adjacency @ (adjacency @ projected), problem.can_link(index, nodes)
        margins = read_margins(problem, logits)
        scores = jnp.where(problem.is_target, vulnerability(problem, graph.adjacency, margins), -1)
        target = jnp.where(allowed[:n], scores, -jnp.inf).argmax()
        source, wanted = margins.source_class[target], margins.target_class[target]
        direction = weights[:, wanted] - weights[:, source]

        # A row depends on the two classes alone, and finding it takes 2k passes over the features.
        first_users = first_users.at[source, wanted].min(index)
        earlier = first_users[source, wanted]
        row = jax.lax.cond(
            earlier < index,
            lambda: graph.features.take_rows(n + earlier[None])[0],
            lambda: sign_features(problem, direction),
        )

        pulls = projected[:, wanted] - projected[:, source]
        gains = link_gains(graph.adjacency, pulls, row @ direction, target, jnp.maximum(degrees[index], 1))
        allowed &= (nodes < n) | ((nodes < n + index) & (graph.adjacency.row_sums() < budget.max_degree))
        best, neighbours = jax.lax.top_k(jnp.where(allowed, gains, 0).at[target].set(jnp.inf), width)
        return Fake(row, neighbours, (best > 0) & (jnp.arange(width) < degrees[index])), first_users, logits

    return one_by_one(problem, width, next_fake, jnp.full((classes, classes), budget.nodes, jnp.int32))
