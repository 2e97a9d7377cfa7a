"""Masks packed into words. Their true places are found many times faster than by a running sum over all."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int, UInt32

from jgraphatk.sparse.kernels import gather

WORD = 32


def packed(mask: Bool[Array, "cells"]) -> UInt32[Array, "cells/32"]:
    """The mask as words, with its first cell in the lowest bit."""
    bits = mask.reshape(-1, WORD).astype(jnp.uint32) << jnp.arange(WORD, dtype=jnp.uint32)[None]
    return bits.sum(1, dtype=jnp.uint32)


def set_bit(words: UInt32[Array, "count"], rank: Int[Array, "count"]) -> Int[Array, "count"]:
    """The place of each word's set bit of that rank, by bisection."""
    place = jnp.zeros_like(words)
    for step in 16, 8, 4, 2, 1:
        below = jax.lax.population_count(words & ((1 << (place + step)) - 1)).astype(jnp.int32)
        place = jnp.where(below <= rank, place + step, place)
    return place.astype(jnp.int32)


def set_bits(
    words: UInt32[Array, "words"], size: int
) -> tuple[Int[Array, "size"], Int[Array, "size"], Array]:
    """The word and the place of each of the first `size` set bits, and how many bits are set in all."""
    counts = jax.lax.population_count(words).astype(jnp.int32)
    ends, ranks = counts.cumsum(), jnp.arange(size, dtype=jnp.int32)
    word = jnp.zeros_like(ranks).at[ends].add(1, mode="drop").cumsum().clip(max=len(words) - 1)
    return word, set_bit(gather(words, word), ranks - gather(ends - counts, word)), ends[-1]
