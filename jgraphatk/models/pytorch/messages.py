"""What PyTorch Geometric's layers do along the edges, in JAX and with edge weights that have gradients."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jgraphatk.models.layers import attend
from jgraphatk.models.pytorch.operations import linear_map
from jgraphatk.sparse import Operator


class Product(NamedTuple):
    """x ↦ sign · D^-left (A + loops · I) D^-right x, with D the row sums of A + loops · I, or 1 if more."""

    sign: int
    loops: int
    left: float
    right: float

    def __call__(self, adjacency: Operator, x: Any) -> Any:
        return linear_map(lambda rows: self.times(adjacency, adjacency.row_sums(), rows), x)

    def times(self, adjacency: Any, degrees: Any, x: Any) -> Any:
        """The product, on the device or in NumPy."""
        sums = degrees[:, None] + self.loops
        sums = sums + (sums < 1) * (1 - sums)  # A maximum would halve the gradient at 1.
        scaled = x * sums**-self.right
        return self.sign * sums**-self.left * (adjacency @ scaled + self.loops * scaled)


# Sums, means and GCN's normalisation, each with or without self-loops. ChebConv's has the other sign.
PRODUCTS = [
    Product(sign, loops, *powers)
    for sign, loops, powers in itertools.product((1, -1), (0, 1, 2), ((0, 0), (1, 0), (0.5, 0.5), (0, 1)))
]


def additive_scores(
    adjacency: Operator, receivers: Array, senders: Array, vector: Array, slope: float
) -> Array:
    """a · LeakyReLU(r_i + s_j) for each entry: GATv2's score and, with one number per node, GAT's."""
    rows, columns, _ = adjacency.entries()
    return (jax.nn.leaky_relu(receivers[rows] + senders[columns], slope) * vector).sum(1)


def dot_scores(adjacency: Operator, queries: Array, keys: Array) -> Array:
    """q_i · k_j / √width for each entry, as in TransformerConv."""
    return adjacency.pair_scores(queries, keys) / queries.shape[1] ** 0.5


def attention(
    scores: Callable[..., Array],
    has_loops: bool,
    adjacency: Operator,
    values: Float[Array, "n heads width"],
    *inputs: Float[Array, "rows heads ..."],
) -> Float[Array, "n heads width"]:
    """For each head, the neighbours' values weighted by a softmax of scores(adjacency, *its inputs)."""
    adjacency = adjacency.with_diagonal(1.0) if has_loops else adjacency

    def head(parts: tuple[Array, ...]) -> Array:
        own, *given = (part.reshape(len(part), -1) for part in parts)
        return attend(adjacency, scores(adjacency, *given), own)

    by_head = tuple(jnp.moveaxis(part, 1, 0) for part in (values, *inputs))
    return jnp.moveaxis(jax.lax.map(head, by_head), 0, 1)
