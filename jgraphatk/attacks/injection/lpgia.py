"""LPGIA, node injection based on label propagation (Zhu et al., arXiv 2405.18824)."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jgraphatk.attacks.injection.features import features_per_fake
from jgraphatk.attacks.injection.interface import Problem
from jgraphatk.attacks.injection.projections import top_k_mask
from jgraphatk.attacks.injection.sequential import Fake, one_by_one, share_edges
from jgraphatk.attacks.injection.targets import contest, pick
from jgraphatk.graph import GraphArrays, Injection
from jgraphatk.keys import bulk_key
from jgraphatk.sparse import Operator

_SPREAD = 0.9  # α
_ROUNDS = 50
_WARM_ROUNDS = 5  # After one more fake node, propagation goes on from where it was.
_SHORTLIST = 10


def propagate(
    adjacency: Operator,
    source: Float[Array, "n classes"],
    start: Float[Array, "n classes"],
    rounds: Array | int,
) -> Float[Array, "n classes"]:
    """Repeats Z ← α·ÂZ + (1 − α)·P₀."""
    normalized = adjacency.normalized()
    return jax.lax.fori_loop(
        0, rounds, lambda _, z: _SPREAD * (normalized @ z) + (1 - _SPREAD) * source, start
    )


def node_scores(
    adjacency: Operator, labels: Int[Array, "n"], rivals: Int[Array, "n"], classes: int
) -> Float[Array, "n"]:
    """s = ½[a/(d(d + 1)) + f − g], from a node's d neighbours.

    a of them share its label, a share f share its rival class, and a share g are labelled as that class.
    """
    degrees = adjacency.row_sums().clip(min=1)
    by_label, by_rival = (adjacency @ jax.nn.one_hot(each, classes) for each in (labels, rivals))
    lost_homophily = pick(by_label, labels) / (degrees + 1)
    return (lost_homophily + pick(by_rival, rivals) - pick(by_label, rivals)) / (2 * degrees)


def grow_cluster(
    votes: Float[Array, "n classes"],
    scores: Float[Array, "n"],
    rivals: Int[Array, "n"],
    tiers: Float[Array, "n"],
    width: int,
) -> Int[Array, "width"]:
    """One fake node's neighbours, from the best-scoring node on, all with that node's rival class c.

    With q the cluster's summed `votes`, the next node is the best-scoring of the ten that give the highest
    q_c − max q. A node is open to choice only if none of a lower tier is left.
    """
    first = jnp.where(tiers == tiers.min(), scores, -jnp.inf).argmax()
    wanted = rivals[first]

    def add(state: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], Array]:
        total, tiers = state
        totals = total[None] + votes
        gains = jnp.where(tiers == tiers.min(), totals[:, wanted] - totals.max(1), -jnp.inf)
        best, shortlist = jax.lax.top_k(gains, min(_SHORTLIST, len(gains)))
        node = shortlist[jnp.where(best > -jnp.inf, scores[shortlist], -jnp.inf).argmax()]
        return (totals[node], tiers.at[node].set(jnp.inf)), node

    start = votes[first], (tiers + (rivals != wanted) / 2).at[first].set(jnp.inf)
    return jnp.append(first, jax.lax.scan(add, start, length=width - 1)[1])


def class_values(problem: Problem) -> Float[Array, "d classes"]:
    """x̄: each column's mean non-zero value within each class, or 0 if it has none there."""
    features, members = problem.graph.features.T, jax.nn.one_hot(problem.labels, problem.num_classes)
    counts = features.with_values((features.entries().values != 0).astype(jnp.float32)) @ members
    return (features @ members) / counts.clip(min=1)


@jax.jit
def lpgia(key: PRNGKeyArray, problem: Problem) -> Injection:
    """Joins each fake node to targets that share a rival class, and gives it the features of that class."""
    budget, n, classes = problem.budget, problem.num_nodes, problem.num_classes
    weights, values = jnp.matmul(*problem.surrogate_weights()), class_values(problem)
    clean = problem.graph.adjacency
    source = jax.nn.softmax(problem.victim(problem.graph))
    smoothed = propagate(clean, source, source, _ROUNDS)
    rivals = contest(problem, smoothed).rival
    scores = node_scores(clean, problem.labels, rivals, classes)
    has_fallen = contest(problem, source).lead < 0

    degree_key, tie_key = jax.random.split(bulk_key(key))
    width = min(budget.max_degree, 2 * (budget.edges // budget.nodes + 1))
    sampled = jax.random.choice(degree_key, clean.row_sums(), (budget.nodes, 1)).clip(max=width)
    ties = jax.random.uniform(tie_key, (budget.nodes, width))
    degrees = share_edges(sampled - jnp.arange(width)[None] + ties, budget)

    def next_fake(index: Array, graph: GraphArrays, smoothed: Array) -> tuple[Fake, Array]:
        smoothed = propagate(graph.adjacency, jax.nn.softmax(problem.victim(graph)), smoothed, _WARM_ROUNDS)
        now = graph.adjacency.row_sums()[:n]
        votes = smoothed[:n] / (smoothed[:n].sum(1) * jnp.sqrt(now + 1))[:, None]
        # Targets come first, the least used of them first, and of those the ones that still stand.
        tiers = 2 * (now - clean.row_sums() + budget.nodes * ~problem.is_target) + has_fallen
        cluster = grow_cluster(votes, scores, rivals, tiers, width)
        is_linked = jnp.arange(width) < degrees[index]

        wanted, leading = rivals[cluster[0]], (is_linked @ votes[cluster]).argmax()
        gains = (weights[:, wanted] - (leading != wanted) * weights[:, leading]) * values[:, wanted]
        row = values[:, wanted] * top_k_mask(gains, features_per_fake(budget)) * (gains > 0)
        return Fake(row.clip(budget.low, budget.high), cluster, is_linked), smoothed

    isolated = jnp.full((budget.nodes, classes), 1 / classes)
    return one_by_one(problem, width, next_fake, jnp.concatenate([smoothed, isolated]))
