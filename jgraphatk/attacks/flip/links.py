"""Flips against a link predictor, posed as an attack on a classifier of pairs."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from jaxtyping import Array, Float, Int

from jgraphatk.attacks.problem import Problem
from jgraphatk.errors import InputError, SettingError
from jgraphatk.graph import Budget, GraphArrays, GraphLike, to_arrays
from jgraphatk.graph.making import checked_edges
from jgraphatk.tracing import is_traced


class LinkProblem(Problem):
    """A `Problem` whose `labels`, `is_target` and logits have a row for each of `pairs`, and two classes."""

    pairs: Int[Array, "targets 2"]


def require_classifier(problem: Problem, attack: str) -> None:
    """Raises `SettingError` if an attack that reads the nodes' labels is given a `LinkProblem`."""
    if isinstance(problem, LinkProblem):
        raise SettingError(f"{attack} attacks node classifiers; against a link predictor use prbcd or grbcd")


def make_link_problem(
    victim: Any,
    graph: GraphLike,
    edges: Int[Array | np.ndarray, "edges 2"],
    non_edges: Int[Array | np.ndarray, "non_edges 2"],
    budget: Budget,
    *,
    surrogate: Any = None,
) -> LinkProblem:
    """Poses an attack that makes a link predictor rank some held-out edges below some non-edges.

    A pair's margin is its score less the mean score of all the pairs, in units of their standard deviation on
    the clean graph. Moving all scores alike therefore gains nothing. The pairs themselves are never flipped.

    Args:
      victim: a pytree with a differentiable `score(graph, pairs)`, such as a `LinkPredictor` or a `Pipeline`.
      graph: the graph over which messages pass.
      edges: the pairs whose scores should fall.
      non_edges: the pairs whose scores should rise.
      budget: a `flip_budget`.
      surrogate: the attacker's own predictor, from which `worst` also transfers an attack.

    Returns:
      A problem for `prbcd`, `lrbcd`, `grbcd`, `random_flips` and `worst`.
    """
    arrays, pairs = to_arrays(graph).unlabelled(), jnp.concatenate([edges, non_edges], dtype=jnp.int32)
    if not (len(edges) and len(non_edges)):
        raise InputError("an attack on a ranking needs some `edges` and some `non_edges`")
    if not is_traced():
        checked_edges(np.asarray(pairs), arrays.num_nodes)

    def as_classifier(model: Any) -> Any:
        return model and Partial(_pair_logits, model, pairs, jnp.std(model.score(arrays, pairs)))

    labels, nobody = jnp.int32(jnp.arange(len(pairs)) < len(edges)), jnp.zeros(arrays.num_nodes, bool)
    known = labels, jnp.ones(len(pairs), bool), nobody, nobody
    return LinkProblem(
        as_classifier(victim), arrays, *known, as_classifier(surrogate), budget, 2, None, pairs
    )


@jax.jit
def _pair_logits(model: Any, pairs: Array, spread: Array, graph: GraphArrays) -> Float[Array, "targets 2"]:
    scores = model.score(graph, pairs)
    return jnp.pad((scores - scores.mean())[:, None] / spread.clip(min=1e-30), ((0, 0), (1, 0)))
