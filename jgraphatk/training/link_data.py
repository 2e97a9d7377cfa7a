"""A link split on the device, with fresh negatives that cost no sort."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jgraphatk.graph import GraphArrays, LinkSplit, to_arrays
from jgraphatk.graph.pairs import Pairs, pair_matrix
from jgraphatk.keys import host_rng
from jgraphatk.sparse import EdgeList, SparseMatrix, capacity


class Negatives(struct.PyTreeNode):
    """A fixed pattern of random (node, seat) pairs. Each epoch rotates the nodes that sit in the seats.

    A uniform pair stays uniform under any rotation, so each epoch's sample is a uniform one, while the
    sorted pattern and its transpose are built once.

    Attributes:
      pairs: nodes × seats.
      seated: the node in each seat before rotation; None where seat i holds node i.
    """

    pairs: SparseMatrix
    seated: Int[Array, "seats"] | None

    def rotated(
        self, shift: Int[Array, ""], embeddings: Float[Array, "n width"], positives: SparseMatrix
    ) -> tuple[Float[Array, "seats width"], Bool[Array, "slots"]]:
        """The embedding in each seat, and which pairs are then neither a positive nor a self-pair."""
        seats = self.pairs.shape[1]
        rows, columns, used = self.pairs.entries()
        partners = jnp.where(columns + shift < seats, columns + shift, columns + shift - seats)
        if self.seated is None:
            embeddings = embeddings[:seats]
        else:
            partners, embeddings = self.seated[partners], embeddings[self.seated]
        linked = positives.pattern.contains(jnp.minimum(rows, partners), jnp.maximum(rows, partners))
        return _rotate(embeddings, shift), (used > 0) & (rows != partners) & ~linked


@jax.custom_vjp
def _rotate(rows: Array, shift: Array) -> Array:
    return jnp.roll(rows, -shift, axis=0)


# The opposite rotation; automatic differentiation would fill and add up an array of twice the size.
_rotate.defvjp(
    lambda rows, shift: (_rotate(rows, shift), shift), lambda shift, grad: (_rotate(grad, -shift), None)
)


class LinkData(struct.PyTreeNode):
    """What an epoch of link prediction reads. Unused slots of the pair sets have the value 0."""

    graph: GraphArrays
    positives: SparseMatrix  # The upper triangle.
    negatives: Negatives
    val_pairs: EdgeList  # The value is 1 for an edge and −1 for a non-edge.


def link_data(key: PRNGKeyArray, split: LinkSplit, *, padded: bool = True, devices: int = 1) -> LinkData:
    """Moves a split's training and validation parts to the device."""
    graph = to_arrays(split.train_graph, padded=padded, devices=devices)
    size = graph.num_rows
    val_pairs = np.concatenate([split.val_edges, split.val_negatives])
    signs = np.repeat(np.array([1, -1], np.float32), [len(split.val_edges), len(split.val_negatives)])
    return LinkData(
        graph=graph,
        positives=SparseMatrix.from_scipy(pair_matrix(split.train_positives, (size, size)), devices),
        negatives=_negatives(host_rng(key), split, size, devices),
        val_pairs=padded_pairs(val_pairs, signs, size),
    )


def padded_pairs(pairs: Pairs, values: Float[np.ndarray, "pairs"], num_nodes: int) -> EdgeList:
    """Pairs in their given order, padded with zeros to a coarse length."""
    padding = (0, capacity(len(pairs)) - len(pairs))
    rows, columns = (np.pad(ends.astype(np.int32), padding) for ends in pairs.T)
    rows, columns, padded = jax.device_put((rows, columns, np.pad(values, padding)))
    return EdgeList(rows, columns, padded, (num_nodes, num_nodes))


def _negatives(rng: np.random.Generator, split: LinkSplit, size: int, devices: int) -> Negatives:
    pool, sides = split.train_negatives, split.train_graph.sides
    flip = rng.random(len(pool)) < 0.5 if sides is None else sides[pool[:, 0]]
    pool = np.where(flip[:, None], pool[:, ::-1], pool)
    if sides is None:
        seats, seated = split.train_graph.num_original_nodes, None
    else:
        pool[:, 1] = np.cumsum(sides)[pool[:, 1]] - 1
        seats, seated = int(sides.sum()), jnp.asarray(np.flatnonzero(sides))
    return Negatives(SparseMatrix.from_scipy(pair_matrix(pool, (size, seats)), devices), seated)
