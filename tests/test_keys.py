import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jgraphatk.keys import bulk_key, host_rng, stream


@jax.jit
def _draws(key):
    first, second = jax.random.split(jax.random.fold_in(key, 7))
    return (
        jax.random.bits(first, (3, 5)),
        jax.random.bits(second, (9,), "uint8"),
        jax.random.permutation(key, 20),
    )


@given(st.integers(0, 2**31 - 1))
def test_a_bulk_key_draws_the_same_numbers_as_jax(seed):
    key = jax.random.key(seed)
    jax.tree.map(np.testing.assert_array_equal, _draws(bulk_key(key)), _draws(key))


@pytest.mark.parametrize(("other", "same"), [("split", True), ("victim", False)])
def test_a_stream_depends_on_its_name_alone(other, same):
    first, second = (host_rng(stream(jax.random.key(0), name)).random() for name in ("split", other))
    assert (first == second) == same
