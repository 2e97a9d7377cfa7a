"""The bridge motif: a node whose neighbours would be far apart without it."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jgraphatk.defenses.detectors.profile import NodeScores, Profile, detector
from jgraphatk.sparse import Entries
from jgraphatk.sparse.devices import tile_size
from jgraphatk.sparse.kernels import fold_tiles, gather
from jgraphatk.sparse.norms import flat_entries, quotient, root

_HOPS = 2
_TILE_EDGES = 2**11, 2**20
_ROUNDING = 1e-5  # Of a sum of unit vectors, and of weights.

Vectors = Float[Array, "rows width"]


@detector
def bridge_motif(nodes: Profile) -> NodeScores:
    """1 − the mean cosine between the surroundings of a node's neighbours, taken over pairs of them.

    The surroundings of u as seen from t are m(u→t) = unit(z_u + Σ_{w∈N(u)∖t} m(w→u)), two hops deep, where z
    is a short code of the features. No walk steps back to t, so a bridge cannot bring its own ends
    together. The mean over d(d − 1) pairs is (‖Σ_u m(u→t)‖² − Σ_u ‖m(u→t)‖²) / d(d − 1), so hubs cost no more
    per edge than other nodes. Messages and pairs count by their edges' weights.
    """
    edges = flat_entries(nodes.graph.adjacency)
    levels = [_unit(nodes.rare_codes - nodes.rare_codes.mean(0, keepdims=True))]
    for _ in range(_HOPS):
        levels.append(levels[0] + _received(edges, levels))
    alone = jax.ops.segment_sum(edges.values**2, edges.rows, len(nodes.degrees))
    agreement, pairs = jnp.square(_received(edges, levels)).sum(1) - alone, nodes.degrees**2 - alone
    return jnp.where(pairs > _ROUNDING, 1 - agreement / pairs.clip(min=_ROUNDING), jnp.nan)


def _received(edges: Entries, levels: Sequence[Vectors]) -> Vectors:
    """Σ_u m(u→t) for each t. Messages are rebuilt from the nodes' sums, so none is stored per edge."""

    def add(totals: Vectors, receivers: Array, senders: Array, weights: Array) -> Vectors:
        return totals.at[receivers].add(_messages(levels, senders, receivers, weights[:, None]))

    return fold_tiles(add, jnp.zeros_like(levels[0]), edges, tile_size(*_TILE_EDGES))


def _messages(levels: Sequence[Vectors], senders: Array, receivers: Array, weights: Array) -> Vectors:
    *earlier, sums = levels
    sent = gather(sums, senders)
    return weights * (_unit(sent - _messages(earlier, receivers, senders, weights)) if earlier else sent)


def _unit(vectors: Vectors) -> Vectors:
    # On CPUs a product with ones is three times faster than a sum.
    return vectors * quotient(1, root(vectors**2 @ jnp.ones_like(vectors[0]), _ROUNDING**2))[:, None]
