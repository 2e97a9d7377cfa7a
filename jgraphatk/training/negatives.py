"""Negative sampling whose pairs are a CSR matrix and its transpose, without a sort."""

from __future__ import annotations

import functools

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from jgraphatk.sparse import SparseMatrix
from jgraphatk.sparse.kernels import gather
from jgraphatk.sparse.pattern import Pattern


class NegativeSampler(struct.PyTreeNode):
    """Pairs each node i with the nodes π(i) + s_j (mod n), for a few random shifts s_j.

    Every partner is uniform among all n nodes, whether real or injected. π is a fixed permutation, without
    which ids that are sorted by community would give all pairs of one shift the same kind of partner.

    Attributes:
      permutation: π, and its inverse.
      per_node: the number of shifts.
    """

    permutation: Int[Array | np.ndarray, "2 n"]
    per_node: int = struct.field(pytree_node=False)

    @classmethod
    def of(cls, num_nodes: int, count: int) -> NegativeSampler:
        """A sampler of about `count` pairs: the nearest multiple of the number of nodes."""
        return cls(_permutation(num_nodes), max(1, round(count / num_nodes)))

    def sample(self, key: PRNGKeyArray) -> SparseMatrix:
        """An n × n matrix with an entry for each pair. Its rows are not sorted, which no product needs."""
        (forward, inverse), k = jnp.asarray(self.permutation), self.per_node
        n, shifts = len(forward), jax.random.randint(key, (1, k), 0, len(forward), jnp.int32)
        nodes, turns = jnp.indices((n, k), jnp.int32)

        def pattern(partners: Array) -> Pattern:
            offsets, mirror = k * jnp.arange(n + 1, dtype=jnp.int32)[None], partners * k + turns
            return Pattern(
                offsets, nodes.ravel(), partners.ravel(), jnp.ones(n * k, bool), mirror.ravel(), (n, n), None
            )

        partners, back = (forward[:, None] + shifts) % n, gather(inverse, (nodes - shifts) % n)
        return SparseMatrix(jnp.ones(n * k, jnp.float32), pattern(partners), pattern(back))


def across_sides(key: PRNGKeyArray, sides: Bool[Array, "n"]) -> tuple[Int[Array, "n"], Int[Array, "n"]]:
    """For a bipartite graph, the nodes that a sample's rows and columns stand for: a side each, repeated."""
    places = jnp.arange(len(sides))

    def repeated(key: PRNGKeyArray, members: Array) -> Array:
        (nodes,), count = jnp.nonzero(members, size=len(sides)), members.sum()
        return nodes[(places + jax.random.randint(key, (), 0, count)) % count]

    left_key, right_key = jax.random.split(key)
    return repeated(left_key, ~sides), repeated(right_key, sides)


@functools.lru_cache(2)
def _permutation(num_nodes: int) -> np.ndarray:
    forward = np.random.default_rng(0).permutation(num_nodes)
    return np.stack([forward, forward.argsort()], dtype=np.int32)
