"""The CSR operator: native products in both directions, with gradients to the values."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import scipy.sparse as sp
from flax import struct
from jaxtyping import Array, Float

from jgraphatk.sparse import kernels
from jgraphatk.sparse.blocks import DenseMatrix, EdgeList
from jgraphatk.sparse.devices import row_mesh, run_by_rows
from jgraphatk.sparse.layout import lay_out
from jgraphatk.sparse.operator import Entries, Operator
from jgraphatk.sparse.pattern import Pattern

_DENSE_FROM = 0.25  # Above this share of non-zeros a dense product is faster and smaller.


class SparseMatrix(Operator, struct.PyTreeNode):
    """A CSR matrix that also stores its transposed pattern, so that no gradient needs a scatter."""

    values: Float[Array, "slots"]
    pattern: Pattern
    transposed: Pattern | None

    @classmethod
    def from_scipy(
        cls, matrix: sp.sparray | sp.spmatrix, devices: int = 1, *, transpose: bool = True
    ) -> SparseMatrix:
        """Lays a matrix out, split by rows over `devices`. Stored zeros keep their slots.

        Without `transpose` this takes a fraction of the time and memory, and transposed products scatter.
        """
        matrix = sp.csr_array(matrix)
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        return cls(*lay_out(matrix, row_mesh(devices), transpose))

    @property
    def shape(self) -> tuple[int, int]:
        return self.pattern.shape

    @property
    def T(self) -> Operator:
        if self.transposed is None or self.transposed.mirror is None:
            return EdgeList(*self.entries(), self.shape).T
        flipped = SparseMatrix(self.values, self.transposed, self.pattern)
        return flipped.with_values(kernels.gather(self.values, self.transposed.mirror))

    def entries(self) -> Entries:
        return Entries(self.pattern.rows, self.pattern.columns, self.values)

    def with_values(self, values: Array) -> SparseMatrix:
        return SparseMatrix(jnp.where(self.pattern.used, values, 0), self.pattern, self.transposed)

    def __matmul__(self, dense: Array) -> Array:
        return _product(self.values, self.pattern, self.transposed, dense)

    def scaled(self, left: Array, right: Array) -> SparseMatrix:
        # Folded into the values, which XLA then computes once, outside the training loop.
        rows, columns, values = self.entries()
        return self.with_values(kernels.gather(left, rows) * values * kernels.gather(right, columns))

    def fixed(self) -> SparseMatrix:
        return _FixedAdjacency(self.values, self.pattern, self.transposed, self.normalized().entries().values)

    def _dots(self, left: Array, right: Array) -> Array:
        def kernel(rows: Array, columns: Array, left: Array, right: Array) -> Array:
            return kernels.pair_dots(left, right, rows, columns)

        pattern = self.pattern
        dots = run_by_rows(kernel, pattern.mesh, (pattern.rows, pattern.columns), (left, right))
        return jnp.where(pattern.used, dots, 0)


class _FixedAdjacency(SparseMatrix):
    """With one array for Â, XLA sees that the training and validation passes share their products."""

    normalized_values: Float[Array, "slots"]

    def normalized(self) -> SparseMatrix:
        return SparseMatrix(self.normalized_values, self.pattern, self.transposed)


def from_scipy(matrix: sp.sparray | sp.spmatrix, devices: int = 1, *, transpose: bool = True) -> Operator:
    """The faster operator for a matrix: CSR, or dense where it is mostly filled, as embeddings are."""
    if matrix.nnz > _DENSE_FROM * matrix.shape[0] * matrix.shape[1]:
        return DenseMatrix(jnp.asarray(matrix.toarray(), jnp.float32))
    return SparseMatrix.from_scipy(matrix, devices, transpose=transpose)


@jax.custom_vjp
@jax.jit
def _product(values: Array, pattern: Pattern, transposed: Pattern | None, dense: Array) -> Array:
    def kernel(values: Array, rows: Array, columns: Array, offsets: Array, dense: Array) -> Array:
        own_rows = jax.lax.rem(rows, offsets.shape[1] - 1)  # A device counts its rows from 0.
        return kernels.csr_product(values, own_rows, columns, offsets[0], dense)

    if dense.shape[0] != pattern.shape[1]:
        raise ValueError(f"cannot multiply a {pattern.shape} matrix by a {dense.shape} array")
    parts = values, pattern.rows, pattern.columns, pattern.offsets
    return run_by_rows(kernel, pattern.mesh, parts, (dense,))[: pattern.shape[0]]


def _product_backward(
    inputs: tuple[Array, Pattern, Pattern | None, Array], grad: Array
) -> tuple[Array, None, None, Array]:
    values, pattern, transposed, dense = inputs
    matrix = SparseMatrix(values, pattern, transposed)
    return matrix.pair_scores(grad, dense), None, None, matrix.T @ grad


_product.defvjp(lambda *inputs: (_product(*inputs), inputs), _product_backward)
