"""Checking and ranking lists of node pairs."""

import functools
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jgraphatk.errors import InputError
from jgraphatk.graph import GraphArrays
from jgraphatk.graph.making import checked_edges
from jgraphatk.tracing import is_traced

Pairs: TypeAlias = Int[Array | np.ndarray, "pairs 2"]


def checked_pairs(pairs: Pairs, graph: GraphArrays) -> Pairs:
    """The pairs as int32. A plain call also makes sure that each names two nodes that a link could join."""
    pairs = jnp.asarray(pairs) if is_traced() else np.asarray(pairs)
    if pairs.shape[1:] != (2,) or pairs.dtype.kind not in "iu":
        raise InputError(f"pairs must be rows of two node numbers, not {pairs.dtype} of shape {pairs.shape}")
    if is_traced():
        return pairs.astype(jnp.int32)
    pairs = checked_edges(pairs, graph.num_nodes)
    if np.equal(*(pairs if graph.sides is None else np.asarray(graph.sides)[pairs]).T).any():
        raise InputError("a pair must be two different nodes, and in a bipartite graph one of each side")
    return pairs


def indexable(pairs: Pairs) -> Pairs:
    """The pairs as a NumPy array in a plain call, so that they can index SciPy's matrices."""
    return pairs if is_traced() else np.array(pairs)


def lowest(pairs: Pairs, scores: Float[Array, "pairs"], count: int) -> Pairs:
    """The `count` pairs of the lowest scores, lowest first. Ties go to the earlier pair."""
    if count > len(pairs):
        raise InputError(f"{count:,} pairs were asked for among {len(pairs):,} candidates; ask for fewer")
    return indexable(_lowest(pairs, scores, count))


@functools.partial(jax.jit, static_argnames="count")
def _lowest(pairs: Array, scores: Array, count: int) -> Array:
    return pairs[jax.lax.top_k(-scores, count)[1]]
