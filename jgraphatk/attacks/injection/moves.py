"""The changes that a search proposes to fake nodes. Each leaves them within their budget."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jgraphatk.attacks.problem import Problem
from jgraphatk.graph import Budget
from jgraphatk.sparse import Operator

_CANDIDATES, _ALL_CANDIDATES = 128, 2**17  # Of one link, and of all together.
_TRANSFERS = 0.1  # The share of links that are offered to another fake node.
_MOST_SWAPS = 16  # Of a row's features in one move.
_STEPS = 0.01, 0.5  # The least and the greatest step of a value, as shares of the range.
_JITTER = 0.2  # Without noise on the gradient, a refused move would be proposed again.


class Links(NamedTuple):
    """Edges from fake nodes, counted from 0, to real nodes."""

    fakes: Int[Array, "*links"]
    reals: Int[Array, "*links"]
    weights: Float[Array, "*links"]


def draw_links(key: PRNGKeyArray, problem: Problem, held: Links) -> Links:
    """A row of candidates for each link. A row is of one fake node, which is mostly the link's own.

    A candidate has the weight 1, or 0 if it is on the wrong side of a bipartite graph.
    """
    real_key, transfer_key, donor_key = jax.random.split(key, 3)
    count, sides = len(held.fakes), problem.graph.sides
    width = max(8, min(_CANDIDATES, _ALL_CANDIDATES // count))
    reals = jax.random.randint(real_key, (count, width), 0, problem.num_nodes)
    is_transfer = jax.random.bernoulli(transfer_key, _TRANSFERS, (count,))
    like = jnp.where(is_transfer, jax.random.permutation(donor_key, count), jnp.arange(count))[:, None]
    weights = held.weights[:, None] * held.weights[like]
    weights *= 1 if sides is None else sides[reals] == sides[held.reals[like]]
    return Links(*jnp.broadcast_arrays(held.fakes[like], reals, weights))


def are_legal(held: Links, offers: Links, budget: Budget) -> Bool[Array, "links offers"]:
    """Offers of which any may take their links' places, and neither repeat an edge nor exceed a degree."""
    both = Links(*map(jnp.append, held, offers))
    order = jnp.lexsort((both.reals, both.fakes))  # It is stable, so a held link comes before its copies.
    repeats = (jnp.diff(both.fakes[order], prepend=-1) == 0) & (jnp.diff(both.reals[order], prepend=-1) == 0)
    is_new = ~jnp.zeros_like(repeats).at[order].set(repeats)[len(held.fakes) :].reshape(offers.fakes.shape)
    is_transfer = offers.fakes[:, 0] != held.fakes
    most = jnp.zeros(budget.nodes).at[held.fakes].add(held.weights).at[offers.fakes[:, 0]].add(is_transfer)
    has_room = ~is_transfer | (most[offers.fakes[:, 0]] <= budget.max_degree)
    return is_new & has_room[:, None] & (offers.weights > 0)


def local_gains(adjacency: Operator, change: Float[Array, "n"], nodes: Array, moved: Array) -> Array:
    """Divides each node's `change` among the moves made within two hops of it, by their weights in Â².

    A move changes little beyond two hops, so one whose neighbourhood meets no other's gets its own gain.

    Args:
      nodes: those at which something may have been changed.
      moved: at which of them it was.
    """
    normalized = adjacency.normalized()

    def spread(values: Array) -> Array:
        return normalized @ (normalized @ values)

    influence = spread(jnp.zeros_like(change).at[nodes].add(moved))
    return moved * spread(jnp.where(influence > 0, change / influence, 0))[nodes]


def moved_features(
    key: PRNGKeyArray, rows: Float[Array, "m d"], slope: Float[Array, "m d"], budget: Budget
) -> Float[Array, "m d"]:
    """Each row after a step of a random size along the slope, with as many non-zero features as before."""
    swap_key, step_key = jax.random.split(key)
    is_dense = not budget.binary and budget.features >= rows.size
    if not budget.binary:
        size = (budget.high - budget.low) * log_uniform(step_key, len(rows), *_STEPS)
        stepped = (rows + size * jnp.sign(slope)).clip(budget.low, budget.high)
        rows = stepped if is_dense else jnp.where((rows == 0) | (stepped == 0), rows / 2, stepped)
    return rows if is_dense else _swapped(swap_key, rows, slope, budget)


def shared_features(
    key: PRNGKeyArray, rows: Float[Array, "m d"], slope: Float[Array, "m d"], budget: Budget
) -> Float[Array, "m d"]:
    """The rows after a few features have gone from where they do least to where they do most."""
    if not budget.binary and budget.features >= rows.size:
        return moved_features(key, rows, slope, budget)
    spare = budget.features - jnp.count_nonzero(rows)
    return _swapped(key, rows.reshape(1, -1), slope.reshape(1, -1), budget, spare).reshape(rows.shape)


def _swapped(key: PRNGKeyArray, rows: Array, slope: Array, budget: Budget, spare: Array | int = 0) -> Array:
    """Each row's worst features exchanged for the best that it lacks. The first `spare` cost it none."""
    count_key, jitter_key = jax.random.split(key)
    (height, width), most = rows.shape, min(_MOST_SWAPS, rows.shape[1])
    slope = slope * (1 + _JITTER * jax.random.normal(jitter_key, rows.shape))
    # A new value is as large as the row's others, which a detector may have kept from the range's ends.
    size = abs(rows).sum(1, keepdims=True) / jnp.count_nonzero(rows, 1, keepdims=True).clip(min=1)
    values = (jnp.sign(slope) * (1 if budget.binary else size)).clip(budget.low, budget.high)
    gains, added = jax.lax.top_k(jnp.where(rows == 0, slope * values, -jnp.inf), most)
    savings, dropped = jax.lax.top_k(jnp.where(rows != 0, -slope * rows, -jnp.inf), most)
    ranks, each = jnp.arange(most)[None], jnp.arange(height)[:, None]
    savings, dropped = (jnp.roll(part, spare, 1) for part in (savings, dropped))
    is_free = ranks < spare
    is_made = (ranks + 1 <= log_uniform(count_key, height, 1, most + 1)) & (gains > 0)
    is_made &= is_free | (gains + savings > 0)
    rows = rows.at[each, jnp.where(is_made & ~is_free, dropped, width)].set(0, mode="drop")
    return rows.at[each, jnp.where(is_made, added, width)].set(values[each, added], mode="drop")


def log_uniform(key: PRNGKeyArray, count: int, low: float, high: float) -> Float[Array, "count 1"]:
    """A column of draws that favour no order of magnitude between the two limits."""
    return low * (high / low) ** jax.random.uniform(key, (count, 1))
