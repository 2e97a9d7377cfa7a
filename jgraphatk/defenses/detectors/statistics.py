"""Detectors that each read one statistic of a node."""

import jax.numpy as jnp
from jaxtyping import Array, Bool

from jgraphatk.defenses.detectors.profile import NodeScores, Profile, detector
from jgraphatk.defenses.ranks import quantiles
from jgraphatk.graph.homophily import node_homophily
from jgraphatk.sparse.norms import quotient, root


@detector
def feature_count(nodes: Profile) -> NodeScores:
    """√(the number of non-zero features). The root shortens the long tail of real counts."""
    nodes.graph.require_features("the detector feature_count")
    return root(nodes.counts)


@detector
def feature_rarity(nodes: Profile) -> NodeScores:
    """The mean of log(1 + n / n_l) over a node's non-zero features l, each held by n_l nodes."""
    nodes.graph.require_features("the detector feature_rarity")
    return jnp.where(nodes.counts > 0, quotient(nodes.rarities, nodes.counts), jnp.nan)


@detector
def degree(nodes: Profile) -> NodeScores:
    """log(1 + degree)."""
    return jnp.log1p(nodes.degrees)


@detector
def odd_homophily(nodes: Profile) -> NodeScores:
    """|h − median h|: an injected node may be unlike its neighbours, or copied from them."""
    nodes.graph.require_features("the detector homophily")
    shifted = 1 + (node_homophily(nodes.graph) if nodes.homophily is None else nodes.homophily)
    judged = (nodes.degrees > 0) & (nodes.counts > 0)
    return jnp.where(judged, abs(shifted - _median(shifted, judged)), jnp.nan)


@detector
def reconstruction_error(nodes: Profile) -> NodeScores:
    """‖x − x V Vᵀ‖ under the linear autoencoder, in units of the median ‖x‖."""
    nodes.graph.require_features("the detector reconstruction")
    lost, judged = root(1 - jnp.square(nodes.codes).sum(1)) * nodes.lengths, nodes.lengths > 0
    return jnp.where(judged, quotient(lost, _median(nodes.lengths, judged)), jnp.nan)


def _median(values: NodeScores, judged: Bool[Array, "n"]) -> Array:
    return quantiles(jnp.where(judged, values, jnp.nan), 0.5)[0]
