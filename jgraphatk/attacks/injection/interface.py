"""What an injection attack is given.

An attack is a function `attack(key, problem, **settings) -> Injection` that also runs under `jit`.
"""

from __future__ import annotations

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from jgraphatk.errors import InputError, SettingError
from jgraphatk.graph import UNLABELLED, Budget, Graph, GraphArrays, GraphLike, NodeSplit, to_arrays
from jgraphatk.training import Classifier

Victim = Callable[[GraphArrays], Float[Array, "n classes"]]


class Problem(struct.PyTreeNode):
    """All that the attacker knows and wants. Build one with `make_problem`.

    Attributes:
      victim: the differentiable function under attack, from a graph to logits.
      graph: the clean graph, without padding, so new nodes have the ids from `num_nodes` up.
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

    @property
    def num_nodes(self) -> int:
        """n, the real nodes."""
        return self.graph.num_rows

    @property
    def num_features(self) -> int:
        """d."""
        return self.graph.features.shape[1]

    def surrogate_weights(self) -> tuple[Float[Array, "d hidden"], Float[Array, "hidden classes"]]:
        """W₁ and W₂ of the surrogate."""
        layers = self.surrogate.variables["params"] if self.surrogate else {}
        if layers.keys() != {"layer_0", "layer_1"}:
            raise InputError("this attack reads the weights of a two-layer GCN; give one as `surrogate`")
        return layers["layer_0"]["kernel"], layers["layer_1"]["kernel"]


def make_problem(
    victim: Victim,
    graph: GraphLike,
    split: NodeSplit,
    budget: Budget,
    *,
    labels: Int[np.ndarray, "n"] | None = None,
    attacker_labels: str = "true",
    targets: Int[np.ndarray, "targets"] | None = None,
    target_class: int | None = None,
    surrogate: Classifier | None = None,
) -> Problem:
    """Poses an attack on any differentiable function from `GraphArrays` to logits.

    Args:
      labels: each node's class, or −1. A `Graph` brings its own.
      attacker_labels: "true" hands over the targets' labels; with "predicted" the attacker has only those
        of the training and validation nodes. It takes the victim's word for the rest.
      targets: the nodes to attack; by default the test nodes.
      surrogate: by default the victim, if that is a `Classifier`.
    """
    if labels is None:
        if not isinstance(graph, Graph):
            raise InputError("only a Graph holds labels; give them as `labels`")
        labels = graph.labels
    if surrogate is None and isinstance(victim, Classifier):
        surrogate = victim
    if jax.tree_util.all_leaves([victim]):
        victim = jax.tree_util.Partial(victim)
    arrays = to_arrays(graph)
    logits = np.asarray(victim(arrays))
    if target_class is not None and not 0 <= target_class < logits.shape[1]:
        raise SettingError(
            f"--target_class={target_class} does not exist; classes run to {logits.shape[1] - 1}"
        )

    is_target, is_train, is_val = (
        np.isin(np.arange(arrays.num_rows), nodes)
        for nodes in (split.test if targets is None else targets, split.train, split.val)
    )
    known = is_train | is_val | (is_target & {"true": True, "predicted": False}[attacker_labels])
    believed = np.where(known & (labels != UNLABELLED), labels, logits.argmax(1)).astype(np.int32)
    return Problem(
        victim=victim,
        graph=arrays,
        labels=jnp.asarray(believed),
        is_target=jnp.asarray(is_target),
        is_train=jnp.asarray(is_train),
        is_val=jnp.asarray(is_val),
        surrogate=surrogate,
        budget=budget,
        num_classes=logits.shape[1],
        target_class=target_class,
    )
