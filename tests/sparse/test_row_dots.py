import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from jgraphatk.sparse import BlockMatrix, DenseMatrix, EdgeList, SparseMatrix
from jgraphatk.sparse.row_dots import row_dots


def stacked(dense, kinds, devices):
    """The first 41 rows as CSR, and three more for each of the other kinds."""
    starts = [0, *range(41, len(dense), 3)]
    blocks = tuple(
        DenseMatrix(jnp.asarray(rows))
        if kind == "dense"
        else SparseMatrix.from_scipy(sp.csr_array(rows), devices)
        for kind, rows in zip(["csr", *kinds], np.split(dense, starts[1:]), strict=True)
    )
    return BlockMatrix(blocks, tuple((start, 0) for start in starts)) if kinds else blocks[0]


@pytest.mark.parametrize(
    ("kinds", "devices", "count"),
    [((), 4, 5000), (("csr",), 2, 5000), (("dense", "csr", "dense"), 1, 5000), (("dense",), 1, 2**16)],
)
def test_dots_and_their_derivatives_match_dense_numpy(kinds, devices, count):
    rng, n = np.random.default_rng(0), 41 + 3 * len(kinds)
    dense = np.float32(rng.normal(size=(n, 50)) * (rng.random((n, 50)) < rng.random((n, 1)) ** 3))
    dense[[0, 40]], dense[7] = 0, 1  # Empty rows at both ends, and a full one.
    ends, weights = rng.integers(n, size=(count, 2)), np.float32(rng.normal(size=count))

    @jax.jit
    def compute(matrix, pairs):
        def dots(values):
            return row_dots(pairs, matrix.with_values(values))

        values = matrix.entries().values
        # The gradient is linear in the values, so its derivative along them is the gradient again.
        gradients = jax.jvp(jax.grad(lambda values: weights @ dots(values)), (values,), (values,))
        as_dense = [matrix.with_values(each) @ jnp.eye(50) for each in gradients]
        return jax.vmap(dots)(jnp.stack([values, 2 * values])), as_dense

    dots, gradients = compute(stacked(dense, kinds, devices), EdgeList.of_pairs(jnp.asarray(ends), n))
    assert_allclose(dots, np.outer([1, 4], (dense @ dense.T)[tuple(ends.T)]), atol=1e-4)
    summed = sp.coo_array((weights, tuple(ends.T)), (n, n)).toarray()
    stored = (dense != 0) | np.repeat([False, *(kind == "dense" for kind in kinds)], [41] + [3] * len(kinds))[
        :, None
    ]
    assert_allclose(gradients, [(summed + summed.T) @ dense * stored] * 2, atol=1e-3)


def test_no_array_is_as_large_as_the_dense_matrix():
    n, d = 3000, 100_000
    matrix = SparseMatrix.from_scipy(sp.random_array((n, d), density=1e-4, rng=0))
    pairs = SparseMatrix.from_scipy(sp.random_array((n, n), density=2e-3, rng=1))
    assert jax.jit(row_dots).lower(pairs, matrix).compile().memory_analysis().temp_size_in_bytes < n * n // 4


def test_other_layouts_are_refused():
    pairs = EdgeList.of_pairs(jnp.array([[0, 1]]), 2)
    with pytest.raises(TypeError, match="CSR or dense"):
        row_dots(pairs, pairs)
