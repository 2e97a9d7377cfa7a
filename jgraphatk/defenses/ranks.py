"""Order statistics of scores and of edges."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray, UInt32

from jgraphatk.graph import GraphArrays
from jgraphatk.sparse.norms import flat_entries

LAST = np.uint32(2**32 - 1)


def quantiles(values: Float[Array, "n"], *shares: float) -> Float[Array, "shares"]:
    """NumPy's `nanquantile`, with no gradient. No value may be negative, and all NaN gives 0."""
    values = jax.lax.stop_gradient(abs(values)).astype(jnp.float32)
    # Such floats are ordered as their bits are, with NaN last, and whole numbers are far cheaper to sort.
    ordered = jax.lax.sort(values.view(jnp.uint32), is_stable=False).view(jnp.float32)
    places = jnp.array(shares, jnp.float32) * ((~jnp.isnan(values)).sum() - 1)
    low, high = ordered[jnp.floor(places).astype(int)], ordered[jnp.ceil(places).astype(int)]
    return jnp.where(places < 0, 0, low + places % 1 * (high - low))


def threshold_at(false_positive_rate: float, negative: Float[np.ndarray, "_"]) -> float:
    """The lowest threshold that at most this share of the negatives exceed."""
    return float(np.quantile(negative, 1 - false_positive_rate, method="inverted_cdf"))


def edge_draws(key: PRNGKeyArray, graph: GraphArrays) -> UInt32[Array, "slots"]:
    """A random number per entry that depends only on the key and the edge's ends.

    A clean and an attacked graph therefore draw the same numbers for the edges that they share.
    """
    rows, columns, _ = flat_entries(graph.adjacency)
    # Not `bulk_key`, whose rounds XLA would fuse into the look-ups and repeat for each entry.
    draws = jax.random.bits(key, (graph.num_nodes, 2), jnp.uint32)
    return draws[jnp.minimum(rows, columns), 0] ^ draws[jnp.maximum(rows, columns), 1]


def cutoff(graph: GraphArrays, keys: UInt32[Array, "slots"], rate: float) -> tuple[Array, Array]:
    """The lowest key among the edges that are left when the round(rate · e) lowest go, and that count."""
    rows, columns, weights = flat_entries(graph.adjacency)
    is_edge = (rows < columns) & (weights > 0)
    count = jnp.round(rate * is_edge.sum()).astype(int)
    return jnp.where(count > 0, _kth_smallest(jnp.where(is_edge, keys, LAST), count), 0), count


def _kth_smallest(keys: UInt32[Array, "n"], rank: Int[Array, ""]) -> UInt32[Array, ""]:
    """sort(keys)[rank], found four bits at a time from histograms, which costs a tenth of a sort."""

    def next_digit(state: tuple[Array, Array], shift: Array) -> tuple[tuple[Array, Array], None]:
        found, rank = state
        # Keys that do not start with the bits found so far fall outside the histogram.
        counts = jnp.zeros(16, int).at[((keys ^ found) >> shift).clip(max=16)].add(1, mode="drop")
        is_below = counts.cumsum() <= rank
        return (found | is_below.sum(dtype=jnp.uint32) << shift, rank - counts @ is_below), None

    shifts = jnp.arange(28, -1, -4).astype(jnp.uint32)
    return jax.lax.scan(next_digit, (jnp.zeros((), jnp.uint32), rank), shifts)[0][0]
