import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from jgraphatk.sparse import BlockMatrix, DenseMatrix, EdgeList, SparseMatrix, mix_rows, products, rows


@pytest.mark.parametrize(("listed", "tile"), [(False, 100), (True, 100), (True, 7)])
@pytest.mark.parametrize(
    "kind", [SparseMatrix.from_scipy, lambda matrix: DenseMatrix(jnp.asarray(matrix.toarray()))]
)
def test_mixed_rows_and_their_gradient_match_numpy(kind, listed, tile, monkeypatch):
    monkeypatch.setattr(rows, "_TILE_ENTRIES", tile)
    rng = np.random.default_rng(0)
    matrix = sp.random_array((30, 12), density=0.1, rng=rng, dtype=np.float32, format="csr")
    weights, probe = rng.normal(size=(3, 30)).astype("f4"), rng.normal(size=(3, 12)).astype("f4")

    @jax.jit
    def run(weights, operator):
        def mixed(weights):
            dense = DenseMatrix(weights)
            return mix_rows(EdgeList(*dense.entries(), dense.shape) if listed else dense, operator)

        result, pull_back = jax.vjp(mixed, weights)
        return result, *pull_back(probe)

    result, gradient = run(weights, kind(matrix))
    np.testing.assert_allclose(result, weights @ matrix, atol=1e-5)
    np.testing.assert_allclose(gradient, probe @ matrix.T, atol=1e-5)


KINDS = {
    "csr": SparseMatrix.from_scipy,
    "on two devices": lambda matrix: SparseMatrix.from_scipy(matrix, 2),
    "dense": lambda matrix: DenseMatrix(jnp.asarray(matrix.toarray())),
    "blocks": lambda matrix: BlockMatrix(
        (SparseMatrix.from_scipy(matrix[:20]), DenseMatrix(jnp.asarray(matrix[20:].toarray()))),
        ((0, 0), (20, 0)),
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_product_is_exact_however_long_the_rows_are(kind, monkeypatch):
    monkeypatch.setattr(products, "_PIECES_AT_ONCE", (5, 5))
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(30, 70)).astype("f4") * (
        rng.random((30, 70)) < np.linspace(0, 1, 30)[:, None] ** 4
    )
    weights = rng.normal(size=(3, 30)).astype("f4") * (rng.random((3, 30)) < 0.6)
    add = jax.jit(products.add_product, static_argnums=3)
    result = add(
        jnp.ones((3, 70)), DenseMatrix(weights).entries(), KINDS[kind](sp.csr_array(matrix)), jnp.abs
    )
    np.testing.assert_allclose(result, 1 + weights @ abs(matrix), atol=1e-5)


@pytest.fixture(scope="module")
def stacked():
    def stack(dense, slots):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(products, "_TILE_CELLS", (3 * 37, 3 * 37))
            return products.stack_rows(lambda items: (dense[items], 2 * items), dense.shape, slots)

    return jax.jit(stack, static_argnums=1)


@given(st.integers(0, 2**16), st.sampled_from([0, 0.02, 0.3, 1]))
def test_stacked_rows_are_the_csr_matrix_that_scipy_makes(stacked, seed, density):
    rng = np.random.default_rng(seed)
    dense = np.float32(rng.normal(size=(7, 2, 37)) * (rng.random((7, 2, 37)) < density))
    expected, (matrix, doubled) = sp.csr_array(dense.reshape(14, 37)), stacked(dense, 600)
    np.testing.assert_array_equal(matrix.pattern.offsets[0], expected.indptr)
    np.testing.assert_array_equal(matrix.pattern.columns[: expected.nnz], expected.indices)
    np.testing.assert_array_equal(matrix.values, np.pad(expected.data, (0, 600 - expected.nnz)))
    np.testing.assert_array_equal(doubled, range(0, 14, 2))
    np.testing.assert_array_equal(stacked(dense, None)[0], expected.toarray())
    assert stacked(dense, 100)[0].pattern.offsets[0, -1] == min(100, expected.nnz)
