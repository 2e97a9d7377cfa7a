"""What an attack on a node classifier is given, and what all of ours have in common.

An attack is a function `attack(key, problem, **settings) -> Injection` that runs under `jit` and `vmap`.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jgraphatk.defenses import Pipeline
from jgraphatk.errors import SettingError
from jgraphatk.graph import Budget, GraphArrays, Injection, attach_edges
from jgraphatk.keys import bulk_key
from jgraphatk.models.networks import GcnLayer, Stack
from jgraphatk.settings.config import Config
from jgraphatk.training import Classifier
from jgraphatk.training.nodes import Labelled

Victim = Callable[[GraphArrays], Float[Array, "n classes"]]
Purify = Callable[[GraphArrays], GraphArrays]
Attack = TypeVar("Attack", bound=Callable[..., Injection])


class Problem(struct.PyTreeNode):
    """All that the attacker knows and wants, as a pytree. Build one with `make_problem`.

    Attributes:
      victim: the differentiable function under attack, from a graph to logits.
      graph: the clean graph, without its labels. New nodes have the ids from `num_nodes` up.
      labels: the class that the attacker believes each node to have.
      is_target: the nodes whose predictions the attack wants to change.
      is_train: the nodes on which victims train. Their labels are true.
      is_val: the nodes on which victims validate. Their labels are true.
      surrogate: the attacker's own two-layer GCN, for methods that read weights; often the victim itself.
      budget: what the attack may use.
      num_classes: the width of the victim's logits.
      target_class: the class into which the targets should move; None for any wrong class.
    """

    victim: Victim
    graph: GraphArrays
    labels: Int[Array, "n"]
    is_target: Bool[Array, "n"]
    is_train: Bool[Array, "n"]
    is_val: Bool[Array, "n"]
    surrogate: Classifier | None
    budget: Budget = struct.field(pytree_node=False)
    num_classes: int = struct.field(pytree_node=False)
    target_class: int | None = struct.field(pytree_node=False)

    @classmethod
    def in_training(
        cls, victim: Classifier, graph: GraphArrays, nodes: Labelled, budget: Budget
    ) -> "Problem":
        """What an adversary inside a training loop is given: the current model, and some labelled nodes."""
        (labels, is_target), classes = nodes.spread(graph.num_nodes), jax.eval_shape(victim, graph).shape[1]
        return cls(victim, graph, labels, is_target, is_target, is_target, None, budget, classes, None)

    @property
    def num_nodes(self) -> int:
        """n, the number of real nodes."""
        return self.graph.num_nodes

    @property
    def num_features(self) -> int:
        """d, the number of features of a node."""
        return self.graph.num_features

    @property
    def sides(self) -> Bool[Array, "n+m"] | None:
        """On a bipartite graph, the side of every real node and the side given to every fake one.

        The fake nodes face the two sides in proportion to their targets, but never a side that has fewer
        nodes than a fake node has edges.
        """
        real, m = self.graph.sides, self.budget.nodes
        if real is None:
            return None
        members = jnp.stack([~real, real])
        has_room = members.sum(1) >= self.budget.edges_per_node
        shares = has_room * ((members & self.is_target[None]).sum(1) + 1e-3)
        return jnp.concatenate([real, jnp.arange(m) < jnp.round(m * shares[0] / shares.sum())])

    def can_link(self, fakes: Int[Array, "..."], nodes: Int[Array, "..."]) -> Bool[Array, "..."]:
        """Whether the fake nodes, counted from 0, may link to the nodes with these ids. The two broadcast."""
        if (sides := self.sides) is None:
            return jnp.ones(jnp.broadcast_shapes(fakes.shape, nodes.shape), bool)
        return sides[self.num_nodes + fakes] != sides[nodes]

    def per_side(self, choose: Callable[[Bool[Array, "n"]], Array], fakes: Int[Array, "few"]) -> Array:
        """A row of real nodes for each of these fake nodes, from the side that it may link to.

        Args:
          choose: maps a mask of the allowed nodes to as many rows of those nodes, the best row first.
          fakes: counted from 0.
        """
        if (sides := self.sides) is None:
            return choose(self.graph.is_node)
        real, own = sides[: self.num_nodes], sides[self.num_nodes + fakes]
        rank = jnp.where(own, jnp.cumsum(own), jnp.cumsum(~own)) - 1
        return jax.vmap(choose)(jnp.stack([real, ~real]))[own.astype(int), rank]

    def without_purifier(self) -> tuple["Problem", Purify | None]:
        """The problem whose victim is a `Pipeline`'s model alone, and what is done to a graph before it.

        A purifier that lays the edges out anew stays in the victim, as its verdict on an edge has no slot.
        """
        if not isinstance(self.victim, Pipeline):
            return self, None
        purify, model = self.victim.parts()
        if purify is not None:
            probe = attach_edges(
                self.graph, jnp.ones((1, self.num_features)), jnp.int32([(0, 0)]), jnp.zeros(1)
            )
            before, after = (_layout(graph) for graph in (probe, jax.eval_shape(purify, probe)))
            if before != after[: len(before)]:
                return self, None
        return self.replace(victim=model), purify

    def surrogate_weights(self) -> tuple[Float[Array, "d hidden"], Float[Array, "hidden classes"]]:
        """W₁ and W₂ of the surrogate."""
        kernels = [layer["kernel"] for layer in gcn_layers(self.surrogate)]
        if not kernels or (len(kernels[0]), kernels[1].shape[1]) != (self.num_features, self.num_classes):
            raise SettingError("this attack reads the weights of a two-layer GCN; give one as `surrogate`")
        return kernels[0], kernels[1]


def _layout(graph: GraphArrays) -> list[tuple[int, ...]]:
    return [part.shape for part in jax.tree.leaves(graph.adjacency)]


def gcn_layers(victim: Victim | None) -> list[dict[str, Array]]:
    """The parameters of each layer of a trained two-layer GCN, and nothing for any other function."""
    if not (isinstance(victim, Classifier) and type(model := victim.model) is Stack):
        return []
    layers = victim.variables["params"]
    return [layers["layer_0"], layers["layer_1"]] if (model.layer, model.layers) == (GcnLayer, 2) else []


def compile_attack(config: type[Config], function: Attack) -> Attack:
    """Checks an attack's settings against a task's config, compiles it, and hands it a `bulk_key`."""

    @functools.partial(jax.jit, static_argnames="static")
    def compiled(key: PRNGKeyArray, problem: Problem, static: tuple, traced: dict[str, Any]) -> Injection:
        return function(bulk_key(key), problem, **dict(static), **traced)

    @functools.wraps(function)
    def checked(key: PRNGKeyArray, problem: Problem, **settings: Any) -> Injection:
        static = {k: np.asarray(v).item() for k, v in settings.items() if not isinstance(v, jax.core.Tracer)}
        for name in static.keys() & config.settings():
            config.check_value(name, static[name])
        if static.get("homophily_weight"):  # All weights share a program, but for 0, which needs less work.
            del static["homophily_weight"]
        traced = {name: value for name, value in settings.items() if name not in static}
        return compiled(key, problem, tuple(sorted(static.items())), traced)

    return cast(Attack, checked)
