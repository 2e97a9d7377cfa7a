import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from jgraphatk.sparse import BlockMatrix, DenseMatrix, EdgeList, SparseMatrix
from jgraphatk.sparse.row_dots import row_dots


@pytest.mark.parametrize(("appended", "devices"), [(0, 4), (3, 1)])
def test_dots_and_gradients_match_dense_numpy(appended, devices):
    rng, n = np.random.default_rng(0), 41 + appended
    dense = np.float32(rng.normal(size=(n, 50)) * (rng.random((n, 50)) < rng.random((n, 1)) ** 3))
    dense[[0, 40]], dense[7] = 0, 1  # Empty rows at both ends, and a full one.
    matrix = SparseMatrix.from_scipy(sp.csr_array(dense[:41]), devices)
    if appended:
        matrix = BlockMatrix((matrix, DenseMatrix(jnp.asarray(dense[41:]))), ((0, 0), (41, 0)))
    ends, weights = rng.integers(n, size=(5000, 2)), np.float32(rng.normal(size=5000))

    @jax.jit
    def compute(matrix, pairs):
        dots, pull_back = jax.vjp(lambda v: row_dots(pairs, matrix.with_values(v)), matrix.entries().values)
        return dots, matrix.with_values(*pull_back(weights)) @ jnp.eye(50)

    dots, gradient = compute(matrix, EdgeList.of_pairs(jnp.asarray(ends), n))
    assert_allclose(dots, (dense @ dense.T)[tuple(ends.T)], atol=1e-4)
    summed = sp.coo_array((weights, tuple(ends.T)), (n, n)).toarray()
    stored = (dense != 0) | (np.arange(n) >= 41)[:, None]
    assert_allclose(gradient, (summed + summed.T) @ dense * stored, atol=1e-3)


def test_no_array_is_as_large_as_the_dense_matrix():
    n, d = 3000, 100_000
    matrix = SparseMatrix.from_scipy(sp.random_array((n, d), density=1e-4, rng=0))
    pairs = SparseMatrix.from_scipy(sp.random_array((n, n), density=2e-3, rng=1))
    assert jax.jit(row_dots).lower(pairs, matrix).compile().memory_analysis().temp_size_in_bytes < n * n // 4


def test_other_layouts_are_refused():
    pairs = EdgeList.of_pairs(jnp.array([[0, 1]]), 2)
    with pytest.raises(TypeError, match="CSR or dense"):
        row_dots(pairs, pairs)
