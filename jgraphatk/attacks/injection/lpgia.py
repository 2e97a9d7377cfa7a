"""LPGIA, node injection based on label propagation (Zhu et al., arXiv 2405.18824)."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jgraphatk.attacks.injection.interface import attack
from jgraphatk.attacks.injection.sequential import Fake, one_by_one, share_edges
from jgraphatk.attacks.injection.targets import pick, read_margins
from jgraphatk.attacks.problem import Problem
from jgraphatk.attacks.projections import top_k_mask
from jgraphatk.graph import GraphArrays, Injection
from jgraphatk.sparse import Operator

_ALPHA = 0.9
_ROUNDS = 50
_WARM_ROUNDS = 5  # After one more fake node, propagation goes on from where it was.
_SHORTLIST = 10

Scores = Float[Array, "n classes"]
Classes = Int[Array, "n"]


def propagate(adjacency: Operator, source: Scores, start: Scores, rounds: int) -> Scores:
    """Repeats Z ← α·ÂZ + (1 − α)·P₀."""
    normalized = adjacency.normalized()
    return jax.lax.fori_loop(0, rounds, lambda _, z: _ALPHA * (normalized @ z) + (1 - _ALPHA) * source, start)


def node_scores(adjacency: Operator, labels: Classes, goals: Classes, classes: int) -> Float[Array, "n"]:
    """s = ½[a/(d(d + 1)) + f − g], from a node's d neighbours.

    a of them have its label, a share f have its target class in `goals`, and a share g that class as label.
    """
    degrees = adjacency.row_sums().clip(min=1)
    by_label, by_goal = (adjacency @ jax.nn.one_hot(each, classes) for each in (labels, goals))
    lost_homophily = pick(by_label, labels) / (degrees + 1)
    return (lost_homophily + pick(by_goal, goals) - pick(by_label, goals)) / (2 * degrees)


def grow_cluster(votes: Scores, scores: Array, goals: Classes, tiers: Array, width: int) -> Array:
    """One fake node's neighbours, from the best-scoring node on, all with that node's target class c.

    With q the cluster's summed `votes`, the next node is the best-scoring of the ten that give the highest
    q_c − max q. A node is open to choice only if none of a lower tier is left.
    """
    first = jnp.where(tiers == tiers.min(), scores, -jnp.inf).argmax()
    wanted = goals[first]

    def add(state: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], Array]:
        total, tiers = state
        totals = total[None] + votes
        gains = jnp.where(tiers == tiers.min(), totals[:, wanted] - totals.max(1), -jnp.inf)
        best, shortlist = jax.lax.top_k(gains, min(_SHORTLIST, len(gains)))
        node = shortlist[jnp.where(best > -jnp.inf, scores[shortlist], -jnp.inf).argmax()]
        return (totals[node], tiers.at[node].set(jnp.inf)), node

    start = votes[first], (tiers + (goals != wanted) / 2).at[first].set(jnp.inf)
    return jnp.append(first, jax.lax.scan(add, start, length=width - 1)[1])


def class_values(problem: Problem) -> Float[Array, "d classes"]:
    """x̄: each column's mean non-zero value within each class, or 0 if it has none there."""
    features, members = problem.graph.features.T, jax.nn.one_hot(problem.labels, problem.num_classes)
    counts = features.with_values((features.entries().values != 0).astype(jnp.float32)) @ members
    return (features @ members) / counts.clip(min=1)


@attack
def lpgia(key: PRNGKeyArray, problem: Problem) -> Injection:
    """LPGIA (Zhu et al. 2024): injection by label propagation, without gradients.

    The victim's probabilities are smoothed by Z ← α·ÂZ + (1 − α)·P₀. Each fake node joins a cluster of
    targets that lean to the same wrong class, and takes the features that most favour that class.

    Args:
      key: for the attack's random draws.
      problem: the victim, the graph, the targets and the budget. It needs a `surrogate`.

    Returns:
      The fake nodes and their edges. Its `losses` are minus the harm to the victim before each node.
    """
    budget, n, classes = problem.budget, problem.num_nodes, problem.num_classes
    weights, values = jnp.matmul(*problem.surrogate_weights()), class_values(problem)
    clean = problem.graph.adjacency
    source = jax.nn.softmax(problem.victim(problem.graph))
    smoothed = propagate(clean, source, source, _ROUNDS)
    goals = read_margins(problem, smoothed).target_class
    scores = node_scores(clean, problem.labels, goals, classes)
    is_won = read_margins(problem, source).margin < 0

    degree_key, tie_key = jax.random.split(key)
    width = min(budget.max_degree, n, 2 * (budget.edges // budget.nodes + 1))
    sampled = jax.random.choice(degree_key, clean.row_sums(), (budget.nodes, 1)).clip(max=width)
    ties = jax.random.uniform(tie_key, (budget.nodes, width))
    degrees = share_edges(sampled - jnp.arange(width)[None] + ties, problem)

    def next_fake(index: Array, graph: GraphArrays, smoothed: Array) -> tuple[Fake, Array, Array]:
        logits = problem.victim(graph)
        smoothed = propagate(graph.adjacency, jax.nn.softmax(logits), smoothed, _WARM_ROUNDS)
        now = graph.adjacency.row_sums()[:n]
        votes = smoothed[:n] / (smoothed[:n].sum(1) * jnp.sqrt(now + 1))[:, None]
        # Targets come first, the least used of them first, and of those the ones that still stand.
        tiers = 2 * (now - clean.row_sums() + budget.nodes * ~problem.is_target) + is_won
        tiers = jnp.where(problem.can_link(index, jnp.arange(n)), tiers, jnp.inf)
        cluster = grow_cluster(votes, scores, goals, tiers, width)
        is_linked = jnp.arange(width) < degrees[index]

        wanted, leading = goals[cluster[0]], (is_linked @ votes[cluster]).argmax()
        gains = (weights[:, wanted] - (leading != wanted) * weights[:, leading]) * values[:, wanted]
        row = values[:, wanted] * top_k_mask(gains, budget.features_per_node) * (gains > 0)
        return Fake(row.clip(budget.low, budget.high), cluster, is_linked), smoothed, logits

    isolated = jnp.full((budget.nodes, classes), 1 / classes)
    return one_by_one(problem, width, next_fake, jnp.concatenate([smoothed, isolated]))
