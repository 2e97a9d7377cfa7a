"""The table of detectors, and the default that combines them."""

import functools
from collections.abc import Callable, Mapping
from statistics import NormalDist
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jgraphatk.defenses.detectors.bridge import bridge_motif
from jgraphatk.defenses.detectors.influence import influence
from jgraphatk.defenses.detectors.profile import NodeScores, Profile
from jgraphatk.defenses.detectors.statistics import (
    degree,
    feature_count,
    feature_rarity,
    odd_homophily,
    reconstruction_error,
)
from jgraphatk.defenses.ranks import quantiles
from jgraphatk.graph import GraphArrays, GraphLike, for_scoring
from jgraphatk.graph.homophily import node_homophily
from jgraphatk.sparse.norms import root
from jgraphatk.tracing import fetched

_TAIL = 0.9  # The quantile that sets the scale. Up to a tenth of the nodes can be fake and not reach it.
_LEAST_SPREAD = 0.01  # Where nearly all scores are equal, rounding errors must not stand out.
_STRUCTURAL = ("degree", "bridge")  # The others would rank the random codes that stand in for features.


class Detector(NamedTuple):
    """A detector, its weight in the default, and what a high score means."""

    score: Callable[..., NodeScores]
    weight: float
    reason: str


DETECTORS = {
    "feature_count": Detector(feature_count, 1.0, "unusually many non-zero features"),
    "feature_rarity": Detector(feature_rarity, 1.0, "features that few other nodes have"),
    "degree": Detector(degree, 0.25, "unusually many edges"),
    "homophily": Detector(odd_homophily, 0.7, "too like or too unlike its neighbours"),
    "bridge": Detector(bridge_motif, 1.5, "joins neighbours that are otherwise far apart"),
    "reconstruction": Detector(reconstruction_error, 0.5, "features that fit no common pattern"),
}
SIGNS = DETECTORS | {
    "influence": Detector(influence, 1.0, "moves its neighbours' predictions")
}  # With a model.


def standardize(scores: NodeScores) -> NodeScores:
    """(score − median) / spread, and 0 for NaN. On normal data the spread is the standard deviation."""
    median, tail = quantiles(scores, 0.5, _TAIL)
    spread = jnp.maximum((tail - median) / NormalDist().inv_cdf(_TAIL), _LEAST_SPREAD)
    return jnp.where(jnp.isnan(scores), 0, (scores - median) / spread)


def standard_scores(
    graph: GraphLike, homophily: NodeScores | None = None, model: Any = None
) -> dict[str, NodeScores]:
    """Each detector's scores, as (score − median) / spread, and 0 where it has nothing to judge.

    Args:
      graph: any graph. One without features gets only the detectors that judge its edges.
      homophily: the graph's `node_homophily`, if that is at hand.
      model: a node classifier, which adds the detector `influence`.

    Returns:
      A score per node under each name.
    """
    arrays = for_scoring(graph)
    names = tuple(DETECTORS) if arrays.has_features else _STRUCTURAL
    if homophily is None and arrays.has_features:
        homophily = node_homophily(arrays)
    scores = dict(zip(names, _standard_scores(arrays, homophily, names), strict=True))
    if model is not None:
        scores["influence"] = _standardize(jnp.where(arrays.is_node, influence(arrays, model), jnp.nan))
    return scores


_standardize = jax.jit(standardize)


@functools.partial(jax.jit, static_argnames="names")
@jax.default_matmul_precision("highest")
def _standard_scores(graph: GraphArrays, homophily: Array | None, names: tuple[str, ...]) -> list[Array]:
    profile = Profile(graph, homophily)
    scores = [DETECTORS[name].score(profile) for name in names]
    return list(jax.vmap(standardize)(jnp.where(graph.is_node[None], jnp.stack(scores), jnp.nan)))


def evidence(scores: Mapping[str, Any]) -> list[NodeScores]:
    """w_k max(z_k, 0) for each detector: looking ordinary in one way excuses nothing else."""
    return [SIGNS[name].weight * z.clip(0) for name, z in scores.items()]


@jax.jit
def combine(scores: Mapping[str, NodeScores]) -> NodeScores:
    """√Σ_k (w_k max(z_k, 0))² of standardised scores: one strong sign suffices, and weak ones add up."""
    return root(jnp.square(jnp.stack(evidence(scores))).sum(0))


def suspicion(graph: GraphLike, model: Any = None) -> NodeScores:
    """The default detector: all the others combined. It works under `jit`, `vmap` and `grad`.

    Its gradient reaches the edges' weights and the features. What is fitted to all nodes (medians, spreads,
    rarities and the autoencoder) is held fixed, and a count of non-zero features passes it straight through.

    Args:
      graph: any graph. One without features is judged by its edges alone.
      model: a trained node classifier, or any callable pytree like one. With it a node is also judged by
        how it moves its neighbours' predictions, which adds nothing to the gradient.

    Returns:
      A score per node, roughly in standard deviations. Higher is more suspect.

    Examples:
      >>> from jgraphatk.graph import make_graph
      >>> star = make_graph([(0, leaf) for leaf in range(1, 30)])
      >>> int(suspicion(star).argmax())
      0
    """
    return fetched(combine(standard_scores(graph, model=model)))
