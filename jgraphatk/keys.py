"""Random keys: named streams, quick large draws, and the hand-over to NumPy for work done on the host."""

import math
import zlib
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.random import define_prng_impl
from jaxtyping import Array, Float, Int, PRNGKeyArray, UInt32

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_PARITY = np.uint32(0x1BD11BDA)


def stream(key: PRNGKeyArray, name: str) -> PRNGKeyArray:
    """The key of a named use. Adding a use never changes another's draws."""
    return jax.random.fold_in(key, np.uint32(zlib.crc32(name.encode())))


def host_rng(key: PRNGKeyArray) -> np.random.Generator:
    """A NumPy generator that is a pure function of `key`."""
    return np.random.default_rng(np.asarray(jax.random.key_data(key)))


def bulk_key(key: PRNGKeyArray) -> PRNGKeyArray:
    """The same key for large draws: its numbers are JAX's own, and on CPUs they come ten times as fast.

    JAX runs Threefry's rounds as a loop there, which passes over the whole array in each of them.
    """
    return jax.random.wrap_key_data(jax.random.key_data(key)[:2], impl=_UNROLLED)


def random_rows(
    key: PRNGKeyArray, items: Int[Array, "rows"], width: int, sample: Callable = jax.random.uniform
) -> Float[Array, "rows width"]:
    """Draws that depend on the key, the item and the column alone, however the rows are tiled."""
    keys = jax.vmap(jax.random.fold_in, (None, 0))(bulk_key(key), items)
    return jax.vmap(lambda key: sample(key, (width,), jnp.float32))(keys)


@jax.jit
def _threefry(key: UInt32[Array, "2"], counts: UInt32[Array, "..."]) -> tuple[Array, Array]:
    """Threefry-2x32 with 20 rounds (Salmon et al. 2011) on the blocks (0, count)."""
    words = key[0], key[1], key[0] ^ key[1] ^ _PARITY
    left, right = words[0], counts + words[1]
    for group in range(1, 6):
        for rotation in _ROTATIONS[(group - 1) % 2]:
            left = left + right
            right = (right << rotation | right >> (32 - rotation)) ^ left
        left, right = left + words[group % 3], right + (words[(group + 1) % 3] + group)
    return left, right


def _blocks(key: Array, shape: tuple[int, ...]) -> tuple[Array, Array]:
    return _threefry(key, jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape))


def _bits(key: Array, width: int, shape: tuple[int, ...]) -> Array:
    left, right = (half.astype(f"uint{width}") for half in _blocks(key, shape))
    return left << 32 | right if width == 64 else left ^ right


_UNROLLED = define_prng_impl(
    key_shape=(2,),
    seed=lambda seed: jax.random.key_data(jax.random.key(seed, impl="threefry2x32")),
    split=lambda key, shape: jnp.stack(_blocks(key, shape), -1),
    random_bits=_bits,
    fold_in=lambda key, count: jnp.stack(_threefry(key, jnp.asarray(count, jnp.uint32))),
    name="unrolled_threefry",
    tag="ufry",
)
