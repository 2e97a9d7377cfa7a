"""Normal noise for the epochs that draw millions of numbers."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray
from scipy.special import ndtri

from jgraphatk.sparse.kernels import gather

_LEVELS = 2**16
_QUANTILES = ndtri((np.arange(_LEVELS) + 0.5) / _LEVELS).astype(np.float32)


def normal_noise(key: PRNGKeyArray, shape: tuple[int, ...]) -> Float[Array, "..."]:
    """Independent draws from N(0, 1), each rounded to one of 65,536 equally likely levels within ±4.33.

    Sixteen bits and a look-up cost less than half of `jax.random.normal` on a CPU.
    """
    count = math.prod(shape)
    words = jax.random.bits(key, (-(-count // 2),), jnp.uint32)
    levels = jax.lax.bitcast_convert_type(words, jnp.uint16).astype(jnp.int32)
    return gather(jnp.asarray(_QUANTILES), levels).ravel()[:count].reshape(shape)
