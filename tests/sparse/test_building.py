"""Matrices that are built under jit, against dense NumPy."""

import hypothesis
import hypothesis.strategies as st
import jax
import numpy as np
import scipy.sparse as sp
from numpy.testing import assert_array_equal

from jgraphatk.sparse import Entries, SparseMatrix
from jgraphatk.sparse.building import from_entries, room_for, select, values_at, with_transpose

SHAPE, SLOTS = (7, 5), 24


def views(matrix):
    """The matrix as its product, its transpose's product and its lookups show it."""
    rows, columns = np.indices(SHAPE).reshape(2, -1)
    looked_up = values_at(matrix, rows, columns).reshape(SHAPE)
    return (
        matrix @ np.eye(5, dtype="f4"),
        (matrix.T @ np.eye(7, dtype="f4")).T,
        looked_up,
        matrix.T.T @ np.eye(5, dtype="f4"),
    )


@jax.jit
def built(entries, used):
    return views(with_transpose(from_entries(entries, used, SHAPE)))


@jax.jit
def selected(matrix, limit):
    return views(select(matrix, matrix.values > limit, 35))


@hypothesis.given(st.integers(0, 2**31), st.floats(0, 1))
def test_entries_in_any_order_give_the_matrix(seed, share):
    rng, expected = np.random.default_rng(seed), np.zeros(SHAPE, "f4")
    rows, columns = np.divmod(rng.permutation(35)[:SLOTS].astype("i4"), 5)
    values, used = rng.random(SLOTS, "f4") + 1, rng.random(SLOTS) < share
    expected[rows[used], columns[used]] = values[used]
    for view in built(Entries(rows, columns, values), used):
        assert_array_equal(view, expected)


@hypothesis.given(st.integers(0, 2**31), st.floats(0, 1, width=32))
def test_selecting_keeps_the_chosen_entries(seed, limit):
    dense = sp.random_array(SHAPE, density=0.6, rng=seed, dtype="f4").toarray()
    for view in selected(SparseMatrix.from_scipy(sp.csr_array(dense)), limit):
        assert_array_equal(view, np.where(dense > limit, dense, 0))


def test_room_is_read_from_a_count_and_is_the_worst_case_under_a_trace():
    assert [room_for(np.int32(count), 100_000) for count in (0, 20_000, 70_000)] == [2**14, 2**16, 100_000]
    assert jax.jit(lambda count: room_for(count, 100_000))(5) == 100_000
