"""Nettack (Zügner et al., KDD 2018): direct flips at single targets, for a batch of targets at a time."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jgraphatk.attacks.driver import minimize
from jgraphatk.attacks.flip.candidates import caps, extended, may_flip
from jgraphatk.attacks.flip.interface import Flips, blind_attack
from jgraphatk.attacks.flip.links import require_classifier
from jgraphatk.attacks.losses import cross_entropy, node_harm
from jgraphatk.attacks.problem import Problem
from jgraphatk.graph import Injection
from jgraphatk.training.margins import margin
from jgraphatk.training.nodes import WEIGHT_DECAY
from jgraphatk.training.trainer import adam

_BATCH = 8
_EPOCHS, _LEARNING_RATE = 200, 0.01
_LEAST_DEGREE, _MAX_STATISTIC = 2, 0.004  # Of the degree test.


@blind_attack
def nettack(key: PRNGKeyArray, problem: Problem, *, degree_test: bool = True) -> Injection:
    """Greedily flips the pair at a target that lowers its margin most under Â²XW (Zügner et al. 2018).

    The margins are exact. Each target is attacked on its own, from the clean graph, with an equal share of
    the budget, and the flips are then joined. If there are fewer flips than targets, they go to the targets
    that are the closest to being won. No deletion takes a node's last edge.

    Args:
      key: not read, as nothing is random.
      problem: the graph, the targets and a `flip_budget`. W is fitted to its training nodes.
      degree_test: allow only flips after which the degrees pass for the same power law.

    Returns:
      The flips.
    """
    require_classifier(problem, "nettack")
    budget, n, adjacency = problem.budget.edge_flips, problem.num_nodes, problem.graph.adjacency
    messages, normalized = problem.graph.features @ linear_surrogate(problem), adjacency.normalized()
    margins = node_harm(problem, normalized @ (normalized @ messages), margin)
    targets = jnp.lexsort((abs(margins), margins < 0, ~problem.is_target)).astype(jnp.int32)
    count, nodes = jnp.minimum(problem.is_target.sum(), budget), jnp.arange(n, dtype=jnp.int32)
    clean_degrees, room = adjacency.row_sums(), caps(problem)

    def best_partner(target: Array, changes: Array) -> tuple[Array, Array]:
        """The other end of a target's next flip and the change to their weight, which is 0 if none helps."""
        logits, degrees, signs = logits_after_flips(problem, messages, target, changes)
        one = problem.replace(labels=jnp.full(n, problem.labels[target]), is_target=jnp.ones(n, bool))
        after, own_after = degrees + signs, degrees[target] + signs
        allowed = may_flip(problem, target, nodes) & (changes == 0) & (after > 0) & (own_after > 0)
        allowed &= abs(changes).sum() < room[target]
        if degree_test:
            allowed &= passes_degree_test(clean_degrees, degrees, target, signs)
        scores = jnp.where(allowed, node_harm(one, logits, margin), jnp.inf)
        partner = scores.argmin().astype(jnp.int32)
        return partner, jnp.where(allowed[partner], signs[partner], 0)

    def attack_batch(batch: Array, flips: Flips) -> Flips:
        places = batch * _BATCH + jnp.arange(_BATCH)

        def flip_one_each(turn: Array, state: tuple[Flips, Array]) -> tuple[Flips, Array]:
            flips, changes = state
            partners, signs = jax.vmap(best_partner)(targets[places], changes)
            slots = jnp.where(places < count, turn * count + places, budget)
            new = jnp.stack([targets[places], partners], 1), abs(signs)
            flips = Flips(
                *(old.at[slots].set(part, mode="drop") for old, part in zip(flips, new, strict=True))
            )
            return flips, changes.at[jnp.arange(_BATCH), partners].add(signs)

        start = flips, jnp.zeros((_BATCH, n), jnp.float32)
        return jax.lax.fori_loop(0, -((places[0] - budget) // count), flip_one_each, start)[0]

    flips = jax.lax.fori_loop(0, -(-count // _BATCH), attack_batch, Flips.none(budget))
    return extended(problem, Flips.none(budget), flips, budget).injection(problem)


def linear_surrogate(problem: Problem) -> Float[Array, "d classes"]:
    """W of the model Â²XW, fitted to the training nodes."""
    graph = problem.graph.fixed()
    normalized = graph.adjacency.normalized()

    def loss(params: dict[str, Array], _: Array) -> Array:
        logits = normalized @ (normalized @ (graph.features @ params["kernel"]))
        return cross_entropy(logits, problem.labels).mean(where=problem.is_train)

    start = {"kernel": jnp.zeros((problem.num_features, problem.num_classes), jnp.float32)}
    return minimize(loss, start, adam(_LEARNING_RATE, WEIGHT_DECAY), _EPOCHS).state.params["kernel"]


def logits_after_flips(
    problem: Problem, messages: Float[Array, "n classes"], target: Int[Array, ""], changes: Float[Array, "n"]
) -> tuple[Float[Array, "n classes"], Float[Array, "n"], Float[Array, "n"]]:
    """For each node v, the target's row of Â² messages after flipping (target, v).

    With d the degrees in A + I, u = messages / √d and s = (A + I) u, that row is Σ s_k / (d_k √d_t) over the
    target's closed neighbourhood. A flip changes only its two ends' u and d, and the sums that hold them.

    Args:
      problem: holds the clean graph.
      messages: XW.
      target: the node t.
      changes: what earlier flips have added to its row of A.

    Returns:
      Those rows, the degrees in A before the flip, and +1 where it adds an edge and −1 where it deletes one.
    """
    clean, is_target = problem.graph.adjacency, jax.nn.one_hot(target, problem.num_nodes)

    def times(dense: Array) -> Array:
        return (
            clean @ dense
            + is_target[:, None] * (changes @ dense)[None]
            + changes[:, None] * dense[target][None]
        )

    linked = (clean @ is_target + changes)[:, None]
    d = (clean.row_sums() + changes + is_target * changes.sum() + 1)[:, None]
    u, sign, share = messages * jax.lax.rsqrt(d), 1 - 2 * linked, linked / d
    s, own_d, other_d = u + times(u), d[target][None] + sign, d + sign
    own_u, other_u = messages[target][None] * jax.lax.rsqrt(own_d), messages * jax.lax.rsqrt(other_d)
    own_shift, other_shift = own_u - u[target][None], other_u - u
    third_parties = (share * s).sum(0)[None] - share * s + own_shift * (share.sum() - share)
    own = s[target][None] + own_shift + (1 - linked) * other_u - linked * u
    other = (1 - linked) * (s + other_shift + own_u)
    total = third_parties + other_shift * times(share) + own / own_d + other / other_d
    return total * jax.lax.rsqrt(own_d), d[:, 0] - 1, sign[:, 0]


def passes_degree_test(
    clean: Float[Array, "n"], degrees: Float[Array, "n"], target: Int[Array, ""], signs: Float[Array, "n"]
) -> Bool[Array, "n"]:
    """Whether the likelihood ratio test finds one power law in the clean degrees and those after each flip.

    The statistic is a tiny difference of large log-likelihoods, which 32 bits cannot hold. It is a gap in
    Jensen's inequality, and is taken to second order in the change of the mean log degree.
    """

    def terms(degrees: Array) -> Array:
        return (
            jnp.stack([jnp.ones_like(degrees), jnp.log(degrees.clip(1))], -1)
            * (degrees >= _LEAST_DEGREE)[..., None]
        )

    def likelihood(mean: Array) -> Array:
        exponent = 1 + 1 / (mean - math.log(_LEAST_DEGREE - 0.5))
        return jnp.log(exponent) + exponent * math.log(_LEAST_DEGREE) - (exponent + 1) * mean

    count, total = terms(clean).sum(0)
    so_far = (terms(degrees) - terms(clean)).sum(0) - terms(degrees[target])
    more, growth = (so_far[None] + terms(degrees[target] + signs) + terms(degrees + signs) - terms(degrees)).T
    mean = total / count
    shift, pooled = (growth - mean * more) / (count + more), count * (count + more) / (2 * count + more)
    return jax.grad(jax.grad(likelihood))(mean) * pooled * shift**2 < _MAX_STATISTIC
