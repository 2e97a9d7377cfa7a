"""A link split as an epoch reads it."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Int, PRNGKeyArray

from jgraphatk.graph import GraphArrays, LinkSplit, to_arrays
from jgraphatk.sparse import BlockMatrix, EdgeList, Entries, Operator, SparseMatrix
from jgraphatk.sparse.building import clean_and_added, from_entries, select, values_at
from jgraphatk.sparse.kernels import gather
from jgraphatk.training.negatives import NegativeSampler, across_sides


class Negatives(struct.PyTreeNode):
    """One draw of negative pairs.

    Attributes:
      pairs: the value is 1, but 0 for a self-pair or a positive.
      left: the node that each row stands for; None where that is the row's own number.
      right: the same for the columns.
    """

    pairs: SparseMatrix
    left: Int[Array, "n"] | None
    right: Int[Array, "n"] | None

    def nodes(self) -> tuple[Int[Array, "slots"], Int[Array, "slots"]]:
        """The two ends of each pair."""
        rows, columns, _ = self.pairs.entries()
        return (
            (rows, columns)
            if self.left is None or self.right is None
            else (gather(self.left, rows), gather(self.right, columns))
        )


class LinkData(struct.PyTreeNode):
    """What an epoch of link prediction reads.

    Attributes:
      graph: the graph over which messages pass.
      positives: the weighted pairs u < v that the loss pulls towards 1.
      searchable: the same pairs, as CSR matrices.
      sampler: of the negative pairs.
      val_pairs: the value is 1 for an edge, −1 for a non-edge and 0 for neither.
    """

    graph: GraphArrays
    positives: Operator
    searchable: tuple[SparseMatrix, ...]
    sampler: NegativeSampler
    val_pairs: EdgeList

    def negatives(self, key: PRNGKeyArray) -> Negatives:
        """Uniform pairs among all nodes of the graph or, in a bipartite one, across its sides."""
        pair_key, side_key = jax.random.split(key)
        ends = (None, None) if self.graph.sides is None else across_sides(side_key, self.graph.sides)
        drawn = Negatives(self.sampler.sample(pair_key), *ends)
        first, second = drawn.nodes()
        low, high = jnp.minimum(first, second), jnp.maximum(first, second)
        linked = sum(values_at(part, low, high) for part in self.searchable)
        return drawn.replace(
            pairs=drawn.pairs.with_values(jnp.where(low < high, jnp.maximum(1 - linked, 0), 0))
        )


def link_data(split: LinkSplit, devices: int = 1) -> LinkData:
    """The data of a `LinkObjective`.

    Args:
      split: on the host or on the device. Its test pairs are not read.
      devices: how many share a `Graph`.

    Returns:
      The training graph, its positives, a sampler of as many negatives, and the validation pairs.
    """
    graph = to_arrays(split.train_graph, devices=devices).unlabelled()
    positives, searchable, val_pairs = _pair_sets(
        graph.adjacency, split.flipped_pairs, split.val_edges, split.val_negatives
    )
    sampler = NegativeSampler.of(graph.num_nodes, len(split.train_negatives))
    return LinkData(graph, positives, searchable, sampler, val_pairs)


@jax.jit
def _pair_sets(
    adjacency: Operator, planted: Array, val_edges: Array, val_negatives: Array
) -> tuple[Operator, tuple[SparseMatrix, ...], EdgeList]:
    (clean, added), shape = clean_and_added(adjacency), adjacency.shape
    signs = np.repeat(np.array([1, -1], np.float32), [len(val_edges), len(val_negatives)])
    first, second = jnp.concatenate([val_edges, val_negatives]).T
    val_pairs = EdgeList(first, second, jnp.asarray(signs), shape)
    above = clean.pattern.rows < clean.pattern.columns
    upper = select(clean, above, max(1, (len(clean.values) - clean.shape[0]) // 2))
    if not len(added.rows) + len(planted):
        return upper, (upper,), val_pairs
    labelled = planted.min(1), planted.max(1), jnp.ones(len(planted), jnp.float32)
    rows, columns, values = (jnp.concatenate(parts) for parts in zip(added, labelled, strict=True))
    values = jnp.where(rows < columns, values, 0)
    others = from_entries(Entries(rows, columns, values), values > 0, shape)
    return (
        BlockMatrix((upper, EdgeList(rows, columns, values, shape)), ((0, 0), (0, 0))),
        (upper, others),
        val_pairs,
    )
