import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from jgraphatk.keys import bulk_key
from jgraphatk.models.noise import Dropout, normal_noise


def test_noise_is_normal_and_uncorrelated():
    draw = jax.jit(lambda key: normal_noise(bulk_key(key), (3001, 33)))
    noise, other = (np.asarray(draw(jax.random.key(seed))).ravel() for seed in range(2))
    assert stats.kstest(noise, "norm").pvalue > 0.01
    assert noise.std() == pytest.approx(1, abs=0.01)
    assert np.abs(noise).max() > 3.8
    # Neighbours share a random word, and the two halves come from two keys.
    for partner in (other, np.roll(noise, 1), np.roll(noise, 49_518)):
        assert abs(np.corrcoef(noise, partner)[0, 1]) < 0.015


@pytest.mark.parametrize("rate", [0.5, 0.6])
def test_dropout_drops_its_share_and_keeps_the_mean(rate):
    ones, layer = jnp.ones((1001, 99)), Dropout(rate)
    outputs = np.asarray(jax.jit(lambda key: layer.apply({}, ones, True, rngs=key))(jax.random.key(0)))
    assert (outputs == 0).mean() == pytest.approx(rate, abs=0.008)
    assert outputs.mean() == pytest.approx(1, abs=0.015)
    assert layer.apply({}, ones, False) is ones
