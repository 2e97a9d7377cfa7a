"""A linear autoencoder of the features."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jgraphatk.sparse import Operator
from jgraphatk.sparse.norms import quotient, root

_CODE_WIDTH = 32
_ITERATIONS = 3
_DEPENDENT = 1e-11  # A vector with only this share of its square outside the others' span lies in it.


def linear_codes(matrix: Operator, left: Float[Array, "n"], right: Float[Array, "d"]) -> Float[Array, "n k"]:
    """M V for M = diag(left) matrix diag(right), where V's orthonormal columns nearly minimise ‖M − M V Vᵀ‖.

    V is found by subspace iteration, and is a constant to derivatives.
    """
    # The base class scales the operand and not the entries, so a batch of scales shares one product.
    scaled = Operator.scaled(matrix, left, right)
    forward, backward = jax.lax.stop_gradient((scaled, scaled.T))
    # The start is fixed and indexed by feature, so the result does not depend on the nodes' order.
    shape = len(right), np.clip(len(right) // 2, 1, _CODE_WIDTH)
    start = np.random.default_rng(0).standard_normal(shape, np.float32).astype(right.dtype)
    return scaled @ jax.lax.fori_loop(
        0, _ITERATIONS, lambda _, basis: _orthonormal((backward @ (forward @ basis)).T).T, start
    )


def _orthonormal(vectors: Float[Array, "k d"]) -> Float[Array, "k d"]:
    """Gram–Schmidt, twice for each row, which is as exact as QR. A dependent row becomes zero."""

    def project(step: Array, basis: Array) -> Array:
        dots = basis @ (own := basis[step // 2])
        rest = own - jnp.where(jnp.arange(len(basis)) < step // 2, dots, 0) @ basis
        return basis.at[step // 2].set(rest * quotient(1, root(rest @ rest, _DEPENDENT * dots[step // 2])))

    return jax.lax.fori_loop(0, 2 * len(vectors), project, vectors)
