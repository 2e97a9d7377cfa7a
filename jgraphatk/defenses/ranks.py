"""Order statistics of scores and of edges, by bisection, which runs and compiles faster than a sort."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray, UInt32

from jgraphatk.graph import GraphArrays
from jgraphatk.keys import bulk_key

LAST = np.uint32(2**32 - 1)


def kth_smallest(keys: UInt32[Array, "... n"], ranks: Int[Array, "..."]) -> UInt32[Array, "..."]:
    """sort(keys)[rank] along the last axis, found one bit at a time."""

    def try_bit(step: Array, found: Array) -> Array:
        trial = found | jnp.uint32(2**31) >> step.astype(jnp.uint32)
        return jnp.where((keys < trial[..., None]).sum(-1) <= ranks, trial, found)

    return jax.lax.fori_loop(0, 32, try_bit, jnp.zeros(ranks.shape, jnp.uint32))


def quantiles(values: Float[Array, "k n"], *shares: float) -> Float[Array, "shares k 1"]:
    """NumPy's `nanquantile` of each row, with no gradient. No value may be negative; all NaN gives 0."""
    values = jax.lax.stop_gradient(abs(values)).astype(jnp.float32)
    places = jnp.outer(jnp.array(shares), (~jnp.isnan(values)).sum(1) - 1)
    # Such floats are ordered as their bits are, and NaN comes last.
    ranks = jnp.stack([jnp.floor(places), jnp.ceil(places)]).astype(int)
    low, high = kth_smallest(values.view(jnp.uint32)[None, None], ranks).view(jnp.float32)
    return jnp.where(places < 0, 0, low + places % 1 * (high - low))[..., None]


def edge_draws(key: PRNGKeyArray, graph: GraphArrays) -> UInt32[Array, "slots"]:
    """A random number per entry that depends only on the key and the edge's ends.

    A clean and an attacked graph therefore draw the same numbers for the edges that they share.
    """
    rows, columns, _ = graph.adjacency.entries()
    draws = jax.random.bits(bulk_key(key), (graph.num_nodes, 2), jnp.uint32)
    return draws[jnp.minimum(rows, columns), 0] ^ draws[jnp.maximum(rows, columns), 1]


def cutoff(graph: GraphArrays, keys: UInt32[Array, "slots"], rate: float) -> tuple[Array, Array]:
    """The lowest key among the edges that are left when the round(rate · e) lowest go, and that count."""
    rows, columns, weights = graph.adjacency.entries()
    is_edge = (rows < columns) & (weights > 0)
    count = jnp.round(rate * is_edge.sum()).astype(int)
    return jnp.where(count > 0, kth_smallest(jnp.where(is_edge, keys, LAST), count), 0), count
