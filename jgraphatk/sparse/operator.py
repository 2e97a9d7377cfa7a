"""The one interface through which models reach a graph's adjacency and features."""

from __future__ import annotations

import abc
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int

from jgraphatk.sparse.bilinear import LEFT, VALUES, Form, contract
from jgraphatk.sparse.kernels import Coordinates, with_rows


class Entries(NamedTuple):
    """The stored entries of a matrix. Unused slots have valid indices and the value 0."""

    rows: Int[Array, "slots"]
    columns: Int[Array, "slots"]
    values: Float[Array, "slots"]


class Operator(abc.ABC):
    """A matrix with a fixed set of stored entries: a graph's adjacency, its features, or a set of pairs.

    It is a pytree. Its products and pair scores have derivatives of every order, in the values and in the
    dense operands, and work under `jit` and `vmap`.

    Examples:
      >>> import scipy.sparse as sp
      >>> from jgraphatk.sparse import from_scipy
      >>> matrix = from_scipy(2 * sp.eye_array(5, k=1))
      >>> (matrix @ jnp.arange(5.0)[:, None]).ravel().tolist()
      [2.0, 4.0, 6.0, 8.0, 0.0]
    """

    @property
    @abc.abstractmethod
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""

    @property
    @abc.abstractmethod
    def T(self) -> Operator:
        """The transpose. Its entries may come in another order."""

    @abc.abstractmethod
    def entries(self) -> Entries:
        """The stored entries, in the order that `with_values` and `pair_scores` use."""

    @abc.abstractmethod
    def with_values(self, values: Float[Array, "slots"]) -> Operator:
        """The same entries with other values."""

    def __matmul__(self, dense: Float[Array, "columns width"]) -> Float[Array, "rows width"]:
        """The product with a dense matrix, or with a vector."""
        if dense.ndim == 1:
            return (self @ dense[:, None])[:, 0]
        if dense.ndim != 2 or len(dense) != self.shape[1]:
            raise ValueError(f"cannot multiply a {self.shape} matrix by a {dense.shape} array")
        return self._product(dense, self.shape[0])

    def pair_scores(
        self, left: Float[Array, "rows width"], right: Float[Array, "columns width"]
    ) -> Float[Array, "slots"]:
        """left[i] · right[j] for every stored entry (i, j), whatever its value."""
        if len(left) < self.shape[0] or len(right) < self.shape[1] or left.shape[1:] != right.shape[1:]:
            raise ValueError(
                f"cannot score a {self.shape} matrix's pairs from {left.shape} and {right.shape}"
            )
        return contract(self._form(), VALUES, self.entries().values.shape, left, right)

    def row_sums(self) -> Float[Array, "rows"]:
        """Σ_j M_ij: for an adjacency, the weighted degrees."""
        rows, _, values = self.entries()
        return jax.ops.segment_sum(values, rows, self.shape[0])

    def scaled(self, left: Float[Array, "rows"], right: Float[Array, "columns"]) -> Operator:
        """diag(left) M diag(right)."""
        return _Scaled(self, left, right)

    def with_diagonal(self, value: float) -> Operator:
        """Sets the stored diagonal entries. An adjacency stores all of its own, as zeros."""
        rows, columns, values = self.entries()
        return self.with_values(jnp.where(rows == columns, value, values))

    def normalized(self) -> Operator:
        """For an adjacency, Â = D^-½ (A + I) D^-½, with D the weighted degrees of A + I."""
        looped = self.with_diagonal(1.0)
        scale = jax.lax.rsqrt(looped.row_sums())
        return looped.scaled(scale, scale)

    def fixed(self) -> Operator:
        """The same adjacency for a loop in which it never changes, with what all passes share done once."""
        return self

    def take_rows(self, rows: Int[Array, "few"]) -> Float[Array, "few columns"]:
        """A few rows as a dense array, at the cost of one product of that width."""
        return (self.T @ jax.nn.one_hot(rows, self.shape[0], axis=0)).T

    def _product(self, dense: Array, height: int) -> Array:
        """The product, as if empty rows and columns made the matrix height × len(dense)."""
        return contract(self._form(), LEFT, (height, dense.shape[1]), self.entries().values, dense)

    def _form(self) -> Form:
        return Coordinates(*self.entries()[:2])


class _Scaled(Operator, struct.PyTreeNode):
    """Scales the operands rather than the entries, which is cheaper when the scales keep changing."""

    inner: Operator
    left: Float[Array, "rows"]
    right: Float[Array, "columns"]

    @property
    def shape(self) -> tuple[int, int]:
        return self.inner.shape

    @property
    def T(self) -> Operator:
        return _Scaled(self.inner.T, self.right, self.left)

    def entries(self) -> Entries:
        rows, columns, values = self.inner.entries()
        return Entries(rows, columns, self.left[rows] * values * self.right[columns])

    def with_values(self, values: Array) -> Operator:
        return self.inner.with_values(values)

    def _product(self, dense: Array, height: int) -> Array:
        product = self.inner @ (self.right[:, None] * dense[: self.shape[1]])
        return with_rows(self.left[:, None] * product, height)

    def pair_scores(self, left: Array, right: Array) -> Array:
        return self.inner.pair_scores(left, right)

    def row_sums(self) -> Array:
        return self.left * (self.inner @ self.right)
