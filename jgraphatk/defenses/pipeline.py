"""The victim of an attack: purify, apply the model, and average over an ensemble."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jgraphatk.defenses.defense import Defense
from jgraphatk.defenses.purifier import Purifier
from jgraphatk.errors import SettingError
from jgraphatk.graph import GraphArrays, GraphLike, to_arrays
from jgraphatk.keys import stream
from jgraphatk.tracing import is_traced

_UNTRAINED = {"training": None, "trust": None, "perturb": None, "self_training": False}


class Pipeline(struct.PyTreeNode):
    """Trained models behind their defence. It is a pytree, and as differentiable as its parts.

    Attributes:
      members: a `Classifier` or a `LinkPredictor`. An ensemble's has a leading axis in every array.
      defense: what is done to a graph before they see it.
      key: of the purifier's draws at inference, which are the same on every graph.
    """

    members: Any
    defense: Defense
    key: PRNGKeyArray

    def logits(self, graph: GraphLike) -> Float[Array, "n classes"]:
        """A classifier's logits for each node of any graph."""
        return self.mean(graph, lambda member, purified: member(purified))

    __call__ = logits

    def score(self, graph: GraphLike, pairs: Int[Array | np.ndarray, "pairs 2"]) -> Float[Array, "pairs"]:
        """A link predictor's logit for each pair of nodes of any graph."""
        return self.mean(graph, lambda member, purified: self.defense.score(member, purified, pairs))

    def member(self, index: Int[Array, ""] | int) -> Any:
        """One of the models, without the defence."""
        return self.members if self.defense.members == 1 else _take(self.members, index)

    def for_attacker(self) -> Pipeline:
        """The trained pipeline as compiled attacks take it, without the parts that act in training alone."""
        return self.replace(defense=self.defense.replace(**_UNTRAINED).for_attacker())

    def parts(self) -> tuple[Callable[[GraphArrays], GraphArrays] | None, Any]:
        """The first member's draw of the purifier, or None, and the models without it. Both are pytrees."""
        purifier, bare = self.defense.inference, self.replace(defense=Defense(members=self.defense.members))
        key = jax.random.fold_in(self.key, 0)
        purify = None if purifier is None else jax.tree_util.Partial(Purifier.__call__, purifier, key)
        return purify, self.members if self.defense.members == 1 else bare

    def mean(self, graph: GraphLike, outputs: Callable[[Any, GraphArrays], Array]) -> Array:
        """The mean over the members of outputs(member, the graph as that member sees it)."""
        arrays, purifier = to_arrays(graph), self.defense.inference

        def of_member(index: Any) -> Array:
            seen = arrays if purifier is None else purifier(jax.random.fold_in(self.key, index), arrays)
            return outputs(self.member(index), seen)

        each = _over_members(of_member, self.defense.members)
        return each if self.defense.members == 1 else each.mean(0)


def fit_pipeline(key: PRNGKeyArray, fit: Callable[..., Any], graph: GraphLike, defense: Defense) -> Pipeline:
    """Trains a defence's models, each on its own draw of the purified graph. It works under `jit` and `vmap`.

    Args:
      key: decides the members' weights and the purifiers' draws.
      fit: trains one model from a key and the purified graph. For a defence that changes a classifier's
        training it must also take the keywords of `defense.fit_options`, and hand them to `fit_nodes`.
      graph: the training graph.
      defense: `Defense()` gives the undefended pipeline.

    Returns:
      The pipeline.

    Examples:
      >>> from jgraphatk import data, defenses, graph as jg, models, training
      >>> key, graph = jax.random.key(0), data.load("synthetic:200")
      >>> split, model = jg.split_nodes(key, graph), models.gcn(graph.num_classes)
      >>> fit = lambda key, purified: training.fit_nodes(key, model, purified, split)
      >>> fit_pipeline(key, fit, graph, defenses.prune()).logits(graph).shape == (200, graph.num_classes)
      True
    """
    arrays, purifier, purifier_key = to_arrays(graph), defense.training, stream(key, "training")
    options = defense.fit_options
    try:
        inspect.signature(fit).bind_partial(**options)
    except TypeError as error:
        raise SettingError(
            f"this defence changes how a node classifier is trained, so it needs a `fit` that takes "
            f"{', '.join(f'`{name}`' for name in options)}, as those of the node tasks do"
        ) from error

    def train(index: Any) -> Any:
        seen = arrays if purifier is None else purifier(jax.random.fold_in(purifier_key, index), arrays)
        if defense.trust is None:
            return fit(member_key(key, index), seen, **options)
        trust_key = jax.random.fold_in(stream(key, "trust"), index)
        trust = functools.partial(defense.trust, trust_key, arrays.unlabelled())
        return fit(member_key(key, index), seen, **options | {"trust": trust})

    return Pipeline(_over_members(train, defense.members), defense, stream(key, "inference"))


def member_key(key: PRNGKeyArray, index: Int[Array, ""] | int = 0) -> PRNGKeyArray:
    """The key from which `fit_pipeline` trains a member."""
    return jax.random.fold_in(stream(key, "victim"), index)


def _over_members(function: Callable[[Any], Any], count: int) -> Any:
    """function(index) for each member, stacked if there are several. A plain call keeps its checks."""
    if count == 1:
        return function(0)
    return jax.lax.map(function, jnp.arange(count)) if is_traced() else _stack([*map(function, range(count))])


_take = jax.jit(lambda tree, index: jax.tree.map(lambda part: part[index], tree))
_stack = jax.jit(lambda trees: jax.tree.map(lambda *parts: jnp.stack(parts), *trees))
