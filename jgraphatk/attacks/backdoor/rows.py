"""What the feature rows of new nodes are made from."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jgraphatk.graph import GraphArrays
from jgraphatk.models.straight_through import straight_through
from jgraphatk.sparse import Entries
from jgraphatk.sparse.building import values_at
from jgraphatk.sparse.products import add_product, as_csr, fold_rows
from jgraphatk.tracing import is_traced

Rows = Float[Array, "rows d"]

_FEW_CELLS = 2**18


class FeatureRange(NamedTuple):
    """The least and the greatest feature value, zeros included, and whether all are 0 or 1."""

    low: Float[Array, ""]
    high: Float[Array, ""]
    binary: Bool[Array, ""]

    @classmethod
    def of(cls, graph: GraphArrays) -> FeatureRange:
        values, cells = graph.features.entries().values, graph.num_nodes * graph.num_features
        counted = (values != 0) | (len(values) < cells or jnp.count_nonzero(values) < cells)
        zero = 0 if len(values) < cells else jnp.inf  # A zero that has no slot counts too.
        low, high = values.min(where=counted, initial=zero), values.max(where=counted, initial=-zero)
        return cls(low, high, ((values == 0) | (values == 1)).all())


@jax.jit
def feature_counts(graph: GraphArrays) -> tuple[Int[Array, "n"], Int[Array, "d"]]:
    """How many non-zero features each node has, and how many nodes have each feature."""
    present = graph.features.with_values(jnp.float32(graph.features.entries().values != 0))
    return present.row_sums().astype(jnp.int32), present.T.row_sums().astype(jnp.int32)


def fullest_row(graph: GraphArrays) -> tuple[Int[Array, ""], int]:
    """The most features that a node has, and a static bound on that: itself, or d under a trace."""
    count = feature_counts(graph)[0].max(initial=1)
    return count, graph.num_features if is_traced() else int(count)


def rarity_ranks(graph: GraphArrays) -> Int[Array, "d"]:
    """Each column's rank by the number of nodes that use it, from 0. Ties go to the lower column."""
    return feature_counts(graph)[1].argsort().argsort()


def typical_value(graph: GraphArrays) -> Float[Array, ""]:
    """The root mean square of the non-zero features; 1 if they are binary."""
    values = graph.features.entries().values
    mean_square = jnp.square(values).sum() / jnp.count_nonzero(values).clip(1)
    return jnp.where(FeatureRange.of(graph).binary, 1, jnp.sqrt(mean_square))


def joint_neighbourhoods(graph: GraphArrays) -> Callable[..., tuple[Rows, Float[Array, "pairs 1"]]]:
    """A function from pairs to Σ transform(x) over u, v and their neighbours, and the number of those."""
    looped = as_csr(graph.adjacency.with_diagonal(1.0))

    def sums(pairs: Array, transform: Callable[[Array], Array] = jnp.positive) -> tuple[Array, Array]:
        if len(pairs) * graph.num_nodes <= _FEW_CELLS:  # Two plain products compile in a fifth of the time.
            ends = jax.nn.one_hot(pairs, graph.num_nodes, dtype=jnp.float32, axis=0).sum(2)
            inside = jnp.float32(ends + graph.adjacency @ ends > 0)
            features = graph.features.with_values(transform(graph.features.entries().values))
            return (features.T @ inside).T, inside.sum(0)[:, None]

        def add(totals: tuple[Array, Array], around: Entries) -> tuple[Array, Array]:
            pair, end = jnp.divmod(around.rows, 2)
            repeated = (end == 1) & (values_at(looped, pairs[pair, 0], around.columns) > 0)
            members = Entries(pair, around.columns, jnp.float32((around.values > 0) & ~repeated))
            rows = add_product(totals[0], members, graph.features, transform)
            return rows, totals[1].at[pair, 0].add(members.values)

        zeros = jnp.zeros((len(pairs), graph.num_features), jnp.float32)
        return fold_rows(add, (zeros, zeros[:, :1]), looped, pairs.ravel())

    return sums


def largest(priorities: Rows, counts: Int[Array, "#rows"], most: int) -> Bool[Array, "rows d"]:
    """In each row the `counts` ≤ `most` entries of highest priority. One of −∞ is never taken."""
    top, columns = jax.lax.top_k(priorities, most)
    taken = (jnp.arange(most)[None] < jnp.reshape(counts, (-1, 1))) & (top > -jnp.inf)
    return jnp.put_along_axis(jnp.zeros(priorities.shape, bool), columns, taken, 1, inplace=False)


def realistic(logits: Rows, values: FeatureRange, kept: Bool[Array, "rows d"] | bool) -> Rows:
    """A generator's `kept` outputs as features of the data's kind and range, with a sigmoid's gradient."""
    uncut = values.low + (values.high - values.low) * jax.nn.sigmoid(logits)
    return straight_through(kept * jnp.where(values.binary, logits > 0, uncut), uncut)


def present(logits: Float[Array, "..."]) -> Float[Array, "..."]:
    """1 for a generator's edge whose logit is positive and 0 for the others, with a sigmoid's gradient."""
    return straight_through(logits > 0, jax.nn.sigmoid(logits))
