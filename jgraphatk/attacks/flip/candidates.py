"""Which pairs an attack looks at, and which of them its budget lets it flip."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jgraphatk.attacks.flip.interface import Flips
from jgraphatk.attacks.flip.links import LinkProblem
from jgraphatk.attacks.flip.poisoning import Retraining
from jgraphatk.attacks.problem import Problem
from jgraphatk.defenses.purifier import has_costly_purifier
from jgraphatk.errors import BudgetError
from jgraphatk.sparse.kernels import gather
from jgraphatk.training.trained import is_slow

# From a step's number to its pairs, and to which of them may be flipped.
Sampler = Callable[[Int[Array, ""]], tuple[Int[Array, "size 2"], Bool[Array, "size"]]]

_BLOCK, _COSTLY_BLOCK, _BLOCK_PER_FLIP = 250_000, 50_000, 4


def target_nodes(problem: Problem) -> Bool[Array, "n"]:
    """The targets or, where those are pairs, their ends."""
    if isinstance(problem, LinkProblem):
        return jnp.zeros(problem.num_nodes, bool).at[problem.pairs].set(True)
    return problem.is_target


def caps(problem: Problem) -> Float[Array, "n"]:
    """How many flips may touch each node."""
    if (ratio := problem.budget.flips_per_degree) is None:
        return jnp.full(problem.num_nodes, jnp.inf)
    return jnp.floor(problem.graph.adjacency.row_sums() * (ratio * (1 + 4e-7)))  # Rounding must cost no flip.


def may_flip(problem: Problem, first: Int[Array, "..."], second: Int[Array, "..."]) -> Bool[Array, "..."]:
    """Whether each pair's ends differ, have caps of at least 1, and lie on two sides if there are sides."""
    allowed = first != second
    if problem.budget.flips_per_degree is not None:
        has_room = caps(problem) >= 1
        allowed &= has_room[first] & has_room[second]
    sides = problem.graph.sides
    return allowed if sides is None else allowed & (sides[first] != sides[second])


def block_slots(problem: Problem, block_size: int | None) -> int:
    """How many pairs a step looks at: `block_size` or its default, but no more than it takes to see all."""
    victim = problem.victim
    is_costly = isinstance(victim, Retraining) or has_costly_purifier(victim) or is_slow(victim)
    flips, usual = problem.budget.edge_flips, _COSTLY_BLOCK if is_costly else _BLOCK
    if block_size is not None and block_size < 2 * flips:
        raise BudgetError(f"`block_size={block_size}` is too small for {flips:,} flips; use twice as many")
    return min(block_size or max(usual, _BLOCK_PER_FLIP * flips), 2 * problem.num_nodes**2)


def anchors(problem: Problem) -> Bool[Array, "n"]:
    """Where flips matter: at the targets and their neighbours or, in poisoning, at the training nodes.

    A poisoner with fewer targets than training nodes stays at the targets.
    """
    targets = target_nodes(problem)
    if isinstance(problem.victim, Retraining):
        return jnp.where(targets.sum() < problem.is_train.sum(), targets, problem.is_train)
    return targets | (problem.graph.adjacency @ jnp.float32(targets) > 0)


def sampler(key: PRNGKeyArray, problem: Problem, size: int, steps: int) -> Sampler:
    """Draws a block of pairs for each step, with one end among the `anchors`.

    Each anchor is paired with a run of consecutive nodes from a random start. All its partners are equally
    likely, and no ordered pair comes twice, so that a block of few anchors does not fill up with repeats.
    """
    n, is_anchor = problem.num_nodes, anchors(problem)
    (nodes,), count = jnp.nonzero(is_anchor, size=n), is_anchor.sum(dtype=jnp.int32)
    # All draws and divisions are made here. In a loop, XLA would repeat them for each use of a pair.
    starts, turns, shifts = jnp.split(random_numbers(key, n + 2 * steps), [n, n + steps])
    run, place = jnp.divmod(jnp.arange(size, dtype=jnp.int32), -(-size // count))
    partners, turns, shifts = (starts[run] % n + place) % n, turns % count, shifts % n

    def wrapped(numbers: Array, limit: Array | int) -> Array:
        return jnp.where(numbers < limit, numbers, numbers - limit)

    def sample(step: Array) -> tuple[Array, Array]:
        first, second = gather(nodes, wrapped(run + turns[step], count)), wrapped(partners + shifts[step], n)
        return jnp.stack([first, second], 1, dtype=jnp.int32), may_flip(problem, first, second) & (place < n)

    return sample


def random_numbers(key: PRNGKeyArray, count: int) -> Int[Array, "count"]:
    """Uniform numbers of 31 bits. Their remainders compile in a third of the time of `randint`."""
    return (jax.random.bits(key, (count,), jnp.uint32) >> 1).astype(jnp.int32)


def highest(pairs: Int[Array, "slots 2"], scores: Float[Array, "slots"], count: int) -> Flips:
    """The pairs of the highest scores, the best first, with their positive scores as weights."""
    scores, rows = jax.lax.top_k(jnp.where(scores > 0, scores, 0), min(count, len(scores)))
    return Flips(pairs[rows], scores)


def distinct(problem: Problem, flips: Flips) -> Flips:
    """The flips, with the weight 0 for each repeat of a used row, and for the targets of a link attack."""
    spared = problem.pairs if isinstance(problem, LinkProblem) else flips.pairs[:0]
    pairs, weights = Flips(spared, jnp.ones(len(spared), jnp.float32)).joined(flips)
    ends = jnp.where(weights > 0, pairs.min(1), -1), pairs.max(1)
    low, high, rows = jax.lax.sort((*ends, jnp.arange(len(pairs))), num_keys=2)
    is_repeat = (low[1:] == low[:-1]) & (high[1:] == high[:-1])
    return flips._replace(weights=weights.at[rows[1:]].multiply(jnp.float32(~is_repeat))[len(spared) :])


def affordable(problem: Problem, flips: Flips, total: Array | int) -> Flips:
    """Walks down the list, and keeps each flip whose weight both ends' caps still cover, up to `total`."""
    pairs, weights = flips
    if problem.budget.flips_per_degree is not None:

        def charge(room: Array, flip: Flips) -> tuple[Array, Array]:
            weight = jnp.where(room[flip.pairs].min() >= flip.weights, flip.weights, 0)
            return room.at[flip.pairs].add(-weight), weight

        _, weights = jax.lax.scan(charge, caps(problem), flips)
    return Flips(pairs, jnp.where(weights.cumsum() <= total, weights, 0))


def rounded(problem: Problem, flips: Flips, total: Array | int) -> Flips:
    """The first used rows that the budget covers, as whole flips."""
    return affordable(problem, flips._replace(weights=jnp.float32(flips.weights > 0)), total)


def extended(problem: Problem, flips: Flips, ranked: Flips, total: Array | int) -> Flips:
    """`flips`, filled up to `total` with the first of the `ranked` ones that are new and affordable."""
    return rounded(problem, distinct(problem, flips.joined(ranked)), total).packed(len(flips.weights))
