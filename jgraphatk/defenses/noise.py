"""Feature noise, the second defence against which HGB was tested (its section 5.8)."""

import functools
import math

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Int, PRNGKeyArray

from jgraphatk.defenses.clean_part import is_binary, once
from jgraphatk.defenses.defense import Defense
from jgraphatk.defenses.purifier import Purifier
from jgraphatk.errors import SettingError
from jgraphatk.graph import GraphArrays
from jgraphatk.keys import random_rows
from jgraphatk.settings.defenses import DEFENSES, DefenseConfig
from jgraphatk.sparse import BlockMatrix, DenseMatrix, Entries, Operator, SparseMatrix
from jgraphatk.sparse.blocks import leaves
from jgraphatk.sparse.building import from_sorted
from jgraphatk.sparse.norms import map_values, quotient, root, row_lengths
from jgraphatk.tracing import check_given

MAX_NOISY_ENTRIES = 100_000_000

_DEVIATIONS = 5  # A row has room for this many standard deviations above its expected number of changes.


class PerturbFeatures(Purifier):
    """Perturbs each entry of X, zero or not, with probability `rate`; see `noise`.

    A row's draws depend on the key and its node's id alone, so new nodes change no other row's.
    """

    rate: float = struct.field(pytree_node=False)

    def purify(self, key: PRNGKeyArray, graph: GraphArrays) -> GraphArrays:
        graph.require_features("the defence noise")
        if (expected := self.rate * graph.num_nodes * graph.num_features) > MAX_NOISY_ENTRIES:
            raise SettingError(
                f"`defense` noise would perturb {expected:,.0f} feature entries and can hold "
                f"{MAX_NOISY_ENTRIES:,}; lower `defense_rate`"
            )
        if self.rate == 0:
            return graph
        (clean, _, _), *appended = leaves(graph.features)
        perturbed = functools.partial(_perturbed, key, is_binary(clean), self.rate)
        noisy = once(self, lambda: perturbed(clean, 0), clean, jax.random.key_data(key))
        blocks = noisy, *(perturbed(block, rows.start) for block, rows, _ in appended)
        corners = (0, 0), *((rows.start, 0) for _, rows, _ in appended)
        return graph.replace(features=BlockMatrix(blocks, corners) if appended else blocks[0])


def noise(*, defense_rate: float = DEFENSES["noise"].defaults["defense_rate"]) -> Defense:
    """Perturbs a share of all feature entries (HGB, section 5.8).

    A binary entry is flipped. A continuous one gains N(0, σ²), where σ is the root mean square of its node's
    non-zero values.

    Args:
      defense_rate: the probability with which each entry, zero or not, is perturbed.

    Returns:
      A defence that acts at inference, and is differentiable in the features.
    """
    check_given(DefenseConfig, defense_rate=defense_rate)
    return Defense(inference=PerturbFeatures(float(defense_rate)))


@functools.partial(jax.jit, static_argnames="rate")
def _perturbed(key: PRNGKeyArray, binary: Array, rate: float, block: Operator, first: int) -> Operator:
    height, width = block.shape
    nodes = first + jnp.arange(height)
    room = min(width, math.ceil(rate * width + _DEVIATIONS * (math.sqrt(rate * width) + 1)))

    def gaussian() -> Array:
        counts = map_values(lambda values: jnp.float32(values != 0), block).row_sums()
        deviations = quotient(row_lengths(block), root(counts))
        return deviations[:, None] * random_rows(value_key, nodes, room, jax.random.normal)

    # Drawing the gaps between the chosen columns takes time for those alone.
    place_key, value_key = jax.random.split(key)
    gaps = jnp.log(random_rows(place_key, nodes, room)) / math.log1p(-rate)
    places = ((1 + gaps.clip(max=width).astype(jnp.int32)).cumsum(1) - 1).clip(max=width)
    changes, slope = jax.lax.cond(binary, lambda: jnp.ones_like(gaps), gaussian), 1 - 2 * jnp.float32(binary)
    if isinstance(block, SparseMatrix):
        return _merged(block, places, changes, slope)
    cells = jnp.arange(height)[:, None], places
    old = block.entries().values.reshape(block.shape)
    return DenseMatrix(old.at[cells].add(changes + (slope - 1) * old[cells], mode="drop"))


def _merged(block: SparseMatrix, places: Int[Array, "n room"], changes: Array, slope: Array) -> Operator:
    """slope × x + change at each row's ascending places. Those past the last column are void.

    The two lists of entries are merged without a sort. A place that both have is stored twice, the second
    time as a zero.
    """
    (rows, columns, values), used, width = block.entries(), block.pattern.used, block.shape[1]
    room, size, places, changes = places.shape[1], places.size + len(rows), places.ravel(), changes.ravel()

    def halve(step: Array, before: Array) -> Array:
        ahead = before + (1 << room.bit_length() - 1 - step)
        return jnp.where((ahead <= room) & (places[rows * room + ahead - 1] < columns), ahead, before)

    before = jax.lax.fori_loop(0, room.bit_length(), halve, jnp.zeros_like(rows))
    next_place = rows * room + before
    is_hit = used & (before < room) & (places[next_place] == columns)
    slots = jnp.where(used, next_place + used.cumsum() - 1, size)
    source = jnp.ones(size, jnp.int32).at[slots].set(0, mode="drop").cumsum() - 1
    new = source // room, places[source].clip(max=width - 1), changes[source] * (places[source] < width)
    old = rows, columns, jnp.where(is_hit, slope * values + changes[next_place], values)
    rows, columns, values = (part.at[slots].set(own, mode="drop") for part, own in zip(new, old, strict=True))
    values = values.at[jnp.where(is_hit, slots + 1, size)].set(0, mode="drop")
    return from_sorted(Entries(rows, columns, values), block.shape)
