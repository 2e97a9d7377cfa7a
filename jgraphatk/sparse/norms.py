"""The lengths of a matrix's rows, and arithmetic with finite gradients at zero."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jgraphatk.sparse.blocks import BlockMatrix, leaves
from jgraphatk.sparse.operator import Entries, Operator

TINY = 1e-18  # A smaller square counts as zero, or the gradient of a cosine would overflow.


def quotient(numerator: Array | float, denominator: Array) -> Array:
    """numerator / denominator, and 0 where the denominator is 0."""
    return jnp.where(denominator == 0, 0, numerator / jnp.where(denominator == 0, 1, denominator))


def root(squares: Array, least: Array | float = 0) -> Array:
    """√squares, and 0 where they are at most `least`."""
    return jnp.where(squares > least, jnp.sqrt(jnp.where(squares > least, squares, 1)), 0)


def flat_entries(matrix: Operator) -> Entries:
    """`entries()`, joined once. On CPUs the joining is slow where XLA fuses it into each reader."""
    return jax.lax.optimization_barrier(matrix.entries())


def map_values(function: Callable[[Array], Array], matrix: Operator) -> Operator:
    """The matrix with a function applied to its values, block by block, which copies nothing."""
    return jax.tree.map(
        lambda block: block.with_values(function(block.entries().values)),
        matrix,
        is_leaf=lambda part: isinstance(part, Operator) and not isinstance(part, BlockMatrix),
    )


def rescaled(matrix: Operator) -> Operator:
    """The matrix in units of its largest entry, so that no square overflows."""
    largest = jnp.stack([abs(block.entries().values).max(initial=1e-30) for block, _, _ in leaves(matrix)])
    return map_values(lambda values: values / jax.lax.stop_gradient(largest.max()), matrix)


def row_lengths(matrix: Operator) -> Float[Array, "n"]:
    """‖x‖ of each row."""
    return root(map_values(jnp.square, matrix).row_sums(), TINY)
