"""The CSR operator: native products in both directions, with gradients to the values."""

from __future__ import annotations

from typing import NamedTuple

import jax
import jax.numpy as jnp
import scipy.sparse as sp
from flax import struct
from jaxtyping import Array, Float

from jgraphatk.sparse import kernels
from jgraphatk.sparse.bilinear import LEFT, VALUES, Form
from jgraphatk.sparse.blocks import DenseMatrix, EdgeList
from jgraphatk.sparse.devices import keep_by_rows, row_mesh
from jgraphatk.sparse.layout import lay_out
from jgraphatk.sparse.operator import Entries, Operator
from jgraphatk.sparse.pattern import Pattern

_DENSE_ON_CPU, _DENSE_ELSEWHERE = 0.25, 0.08  # Above this share of non-zeros a dense product is faster.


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

    def scaled(self, left: Array, right: Array) -> SparseMatrix:
        # Folded into the values, which XLA then computes once, outside the training loop.
        rows, columns, values = self.entries()
        return self.with_values(kernels.gather(left, rows) * values * kernels.gather(right, columns))

    def fixed(self) -> SparseMatrix:
        return _FixedAdjacency(self.values, self.pattern, self.transposed, self.normalized().entries().values)

    def _form(self) -> Form:
        # A `jit` that closes over this matrix learns of its devices here, as it cannot see into the kernels.
        offsets = keep_by_rows(self.pattern.mesh, self.pattern.offsets)
        return _Compressed(self.pattern.replace(offsets=offsets), self.transposed)


class _FixedAdjacency(SparseMatrix):
    """With one array for Â, XLA sees that the training and validation passes share their products."""

    normalized_values: Float[Array, "slots"]

    def normalized(self) -> SparseMatrix:
        return SparseMatrix(self.normalized_values, self.pattern, self.transposed)


def from_scipy(matrix: sp.sparray | sp.spmatrix, devices: int = 1, *, transpose: bool = True) -> Operator:
    """Moves a SciPy matrix to the device, in the form that multiplies faster there.

    Args:
      matrix: in any sparse format. Repeated entries add up.
      devices: split a sparse matrix by rows over this many devices.
      transpose: lay the transpose out too. Only the speed of gradients and of `.T` depends on it.

    Returns:
      A `SparseMatrix`, or a `DenseMatrix` if the matrix is well filled, as embeddings are.
    """
    share = _DENSE_ON_CPU if jax.default_backend() == "cpu" else _DENSE_ELSEWHERE
    if matrix.nnz > share * matrix.shape[0] * matrix.shape[1]:
        return DenseMatrix(jnp.asarray(matrix.toarray(), jnp.float32))
    return SparseMatrix.from_scipy(matrix, devices, transpose=transpose)


class _Compressed(NamedTuple):
    """The kernels for a CSR pattern; a `bilinear.Form`."""

    pattern: Pattern
    transposed: Pattern | None

    def kernel(self, wanted: int, height: int, first: Array, second: Array, on_cpu: bool) -> Array:
        pattern, transposed = self
        if wanted == VALUES:
            return pattern.dots(first, second, on_cpu)
        if wanted == LEFT:
            return pattern.product(first, second, height, on_cpu)
        if transposed is not None and transposed.mirror is not None:
            return transposed.product(kernels.gather(first, transposed.mirror), second, height, on_cpu)
        values = jnp.where(pattern.used, first, 0)
        return kernels.Coordinates(pattern.rows, pattern.columns).kernel(
            wanted, height, values, second, on_cpu
        )
