"""Random keys: named streams, and the hand-over to NumPy for work done on the host."""

import zlib

import jax
import numpy as np
from jaxtyping import PRNGKeyArray


def stream(key: PRNGKeyArray, name: str) -> PRNGKeyArray:
    """The key of a named use. Adding a use never changes another's draws."""
    return jax.random.fold_in(key, np.uint32(zlib.crc32(name.encode())))


def host_rng(key: PRNGKeyArray) -> np.random.Generator:
    """A NumPy generator that is a pure function of `key`."""
    return np.random.default_rng(np.asarray(jax.random.key_data(key)))


def bulk_key(key: PRNGKeyArray) -> PRNGKeyArray:
    """A key for large draws. On CPUs Philox compiles and runs several times faster than Threefry."""
    return jax.random.key(jax.random.bits(key), impl="philox2x32")
