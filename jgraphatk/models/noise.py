"""Normal noise and dropout that spend only the random bits they need. An epoch draws millions of each."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray, UInt
from scipy.special import ndtri

from jgraphatk.sparse.kernels import gather

_QUANTILES = ndtri((np.arange(2**16) + 0.5) / 2**16).astype(np.float32)


def normal_noise(key: PRNGKeyArray, shape: tuple[int, ...]) -> Float[Array, "..."]:
    """Independent draws from N(0, 1), each rounded to one of 65,536 equally likely levels within ±4.33."""
    return gather(jnp.asarray(_QUANTILES), _uniform_integers(key, shape, np.uint16).astype(jnp.int32))


class Dropout(nn.Module):
    """In training, zeroes a share `rate` of the inputs, rounded down to 256ths, and scales the rest up."""

    rate: float

    def __call__(self, inputs: Float[Array, "..."], train: bool) -> Float[Array, "..."]:
        dropped = int(256 * self.rate)
        if not train or not dropped:
            return inputs
        kept = _uniform_integers(self.make_rng("dropout"), inputs.shape, np.uint8) >= dropped
        return jnp.where(kept, inputs * (256 / (256 - dropped)), 0)


def _uniform_integers(key: PRNGKeyArray, shape: tuple[int, ...], dtype: type) -> UInt[Array, "..."]:
    count = math.prod(shape)
    half = -(-count * np.dtype(dtype).itemsize // 8)
    # A loop stores its result. Without one, XLA computes a word again for each part and each use of it.
    words = jax.lax.map(lambda key: jax.random.bits(key, (half,), jnp.uint32), jax.random.split(key))
    return jax.lax.bitcast_convert_type(words, dtype).ravel()[:count].reshape(shape)
