import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from jgraphatk.errors import InputError
from jgraphatk.sparse import BlockMatrix, DenseMatrix, EdgeList, SparseMatrix, top_pairs


def check_against_brute_force(vectors, count, excluded, lowest):
    """Tied pairs may come in any order, so the scores are compared and the pairs checked for validity."""
    pairs = np.asarray(top_pairs(vectors, count, sp.csr_array(excluded), lowest=lowest))
    dense = vectors.toarray() if sp.issparse(vectors) else vectors
    scores, allowed = dense @ dense.T * (-1 if lowest else 1), np.triu(~excluded, 1)
    assert pairs.shape == (count, 2)
    assert allowed[*pairs.T].all()
    assert len(np.unique(pairs, axis=0)) == count
    np.testing.assert_allclose(scores[*pairs.T], np.sort(scores[allowed])[::-1][:count], rtol=1e-5, atol=1e-5)


@given(st.integers(0, 1000), st.sampled_from([0, 7, 250]), st.booleans())
def test_any_count_among_many_ties(seed, count, lowest):
    rng = np.random.default_rng(seed)
    vectors, excluded = rng.integers(-1, 2, (30, 3)).astype(np.float32), rng.random((30, 30)) < 0.3
    check_against_brute_force(vectors, count, excluded, lowest)


@pytest.mark.parametrize("lowest", [False, True])
def test_several_tiles_in_both_directions(lowest):
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(2100, 4)).astype(np.float32)
    vectors[-3:] *= 3  # The best pairs involve the last, partial tile.
    check_against_brute_force(vectors, 700, rng.random((2100, 2100)) < 0.01, lowest)


def test_rows_whose_best_pairs_are_all_excluded_do_not_end_the_search():
    vectors = np.random.default_rng(0).normal(size=(600, 4)).astype(np.float32)
    check_against_brute_force(vectors, 400, vectors @ vectors.T > 1, lowest=False)


def test_sparse_vectors_where_most_scores_are_zero():
    vectors = sp.random_array((300, 200), density=0.01, format="csr", dtype=np.float32, rng=0)
    check_against_brute_force(vectors, 2000, np.eye(300, k=1, dtype=bool), lowest=False)


def test_pairs_beyond_the_reach_of_a_32_bit_key():
    vectors = np.zeros((47_000, 1), np.float32)
    vectors[-3:, 0] = 1, 2, 3
    excluded = sp.csr_array(([1.0], ([46_998], [46_999])), (47_000, 47_000))
    assert top_pairs(vectors, 2, excluded).tolist() == [[46_997, 46_999], [46_997, 46_998]]


def test_asking_for_more_pairs_than_exist_gives_both_counts():
    with pytest.raises(InputError, match="4 pairs .* only 3"):
        top_pairs(np.ones((4, 2), np.float32), 4, sp.eye_array(4, k=1, format="csr"))


def test_every_pair_that_exists_can_be_asked_for():
    vectors = np.random.default_rng(0).normal(size=(9, 2)).astype(np.float32)
    check_against_brute_force(vectors, 36 - 8, np.eye(9, k=1, dtype=bool), lowest=True)


@pytest.mark.parametrize(
    ("vectors", "count", "size", "message"),
    [
        ([[1.0], [np.nan]], 1, 2, "not finite"),
        ([[1.0], [2.0]], 1, 3, "`excluded`"),
        ([[1.0]], -1, 1, "`count`"),
    ],
)
def test_bad_arguments_are_refused(vectors, count, size, message):
    with pytest.raises(InputError, match=message):
        top_pairs(np.array(vectors), count, sp.csr_array((size, size)))


def test_operators_under_jit_and_vmap_where_a_weight_of_zero_is_no_edge():
    first = SparseMatrix.from_scipy(sp.csr_array([[1.0], [2.0], [3.0]]))
    clean = SparseMatrix.from_scipy(sp.csr_array(([0.0], ([2], [3])), (4, 4)))

    def search(last, weight):
        vectors = BlockMatrix((first, DenseMatrix(last.reshape(1, 1))), ((0, 0), (3, 0)))
        added = EdgeList(jnp.array([1]), jnp.array([3]), weight[None], (4, 4))
        return top_pairs(vectors, 6, BlockMatrix((clean, added), ((0, 0), (0, 0))))

    absent, kept = jax.jit(jax.vmap(search))(jnp.array([4.0, -1.0]), jnp.array([0.0, 0.5])).tolist()
    assert absent == [[2, 3], [1, 3], [1, 2], [0, 3], [0, 2], [0, 1]]
    assert kept == [[1, 2], [0, 2], [0, 1], [0, 3], [2, 3], [0, 0]]


def test_memory_is_linear_in_the_number_of_nodes():
    n, nothing = 100_000, jnp.zeros(1, int)
    excluded = EdgeList(nothing, nothing, jnp.zeros(1), (n, n))
    program = jax.jit(lambda vectors: top_pairs(vectors, 1000, excluded)).lower(jnp.zeros((n, 4)))
    assert program.compile().memory_analysis().temp_size_in_bytes < 10_000 * n
