import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse as sp

from jgraphatk.sparse import DenseMatrix, EdgeList, SparseMatrix, mix_rows, rows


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
