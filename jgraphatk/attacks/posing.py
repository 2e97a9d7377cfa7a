"""From a victim, a graph and a split to the `Problem` that attacks take."""

from numbers import Number

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from jgraphatk.attacks.problem import Problem, Victim
from jgraphatk.errors import BudgetError, InputError, SettingError, check_counts
from jgraphatk.graph import Budget, GraphLike, NodeSplit, to_arrays
from jgraphatk.settings import InjectConfig
from jgraphatk.tracing import is_traced
from jgraphatk.training import Classifier


def make_problem(
    victim: Victim,
    graph: GraphLike,
    split: NodeSplit,
    budget: Budget,
    *,
    labels: Int[Array | np.ndarray, "n"] | None = None,
    attacker_labels: str = "true",
    targets: Int[Array | np.ndarray, "targets"] | Bool[Array | np.ndarray, "n"] | None = None,
    target_class: int | None = None,
    surrogate: Classifier | None = None,
) -> Problem:
    """Poses an attack on a node classifier.

    It works under `jit` and `vmap`, where it checks shapes but cannot check values.

    Args:
      victim: any differentiable function or callable pytree from `GraphArrays` to a row of logits per node.
      graph: the clean graph.
      split: the attacker knows the labels of its training and validation nodes.
      budget: what the attack may use.
      labels: each node's class, or −1, in place of the graph's own. A `GraphsTuple` has none.
      attacker_labels: "true" hands over the targets' labels too; "predicted" does not. For every label that
        it lacks, the attacker takes the victim's prediction.
      targets: the nodes to attack, as ids or as a boolean mask; by default the test nodes.
      target_class: the class into which the targets should move; by default any wrong one.
      surrogate: a trained two-layer GCN, for the attacks that read weights; by default the victim.

    Returns:
      The `Problem`, which holds no label that the attacker may not know.

    Examples:
      >>> from jgraphatk.graph import injection_budget, make_graph
      >>> graph = make_graph([(0, 1), (1, 2), (2, 3)], np.eye(2)[[0, 0, 1, 1]], [0, 0, 1, 1])
      >>> split = NodeSplit(train=np.array([0]), val=np.array([3]), test=np.array([1, 2]))
      >>> victim = lambda graph: graph.adjacency.normalized() @ (graph.features @ jnp.eye(2))
      >>> make_problem(victim, graph, split, injection_budget(graph, nodes=1)).is_target.tolist()
      [False, True, True, False]
    """
    InjectConfig.check_value("attacker_labels", attacker_labels)
    check_counts(0, target_class=target_class)
    arrays, xp = to_arrays(graph), jnp if is_traced() else np
    n, labels = arrays.num_nodes, arrays.labels if labels is None else labels
    if labels is None or (labels := xp.asarray(labels)).shape != (n,) or labels.dtype.kind not in "iu":
        raise InputError(f"an attack needs a class, or -1, for each of the {n:,} nodes; give `labels`")
    reach = n if arrays.sides is None or is_traced() else max(np.bincount(arrays.sides))
    needed = 0 if budget.low <= 0 <= budget.high else budget.nodes * arrays.num_features  # If 0 is no value.
    fits = budget.edges <= budget.nodes * min(budget.max_degree, reach) and budget.features >= needed
    if not (fits and budget.edges + budget.edge_flips):
        raise BudgetError(f"no attack on this graph can spend {budget}; make one with injection_budget")

    if surrogate is None and isinstance(victim, Classifier):
        surrogate = victim
    if not all(isinstance(leaf, jax.Array | np.ndarray | Number) for leaf in jax.tree.leaves(victim)):
        victim = jax.tree_util.Partial(victim.__call__)  # type: ignore[operator]
    logits = xp.asarray(victim(arrays.unlabelled()))
    classes = 2 if is_traced() else max(2, labels.max() + 1)
    if logits.ndim != 2 or len(logits) != n or logits.shape[1] < classes:
        raise SettingError(f"the victim gives {logits.shape} logits, for {n:,} nodes of {classes} classes")
    if (target_class or 0) >= logits.shape[1]:
        raise SettingError(f"`target_class={target_class}` does not exist; the last is {logits.shape[1] - 1}")

    named = split.test if targets is None else targets, split.train, split.val
    is_target, is_train, is_val = (_as_mask(xp.asarray(nodes), n) for nodes in named)
    is_known = (is_train | is_val | (is_target & (attacker_labels == "true"))) & (labels >= 0)
    believed = xp.where(is_known, labels, logits.argmax(1)).astype(np.int32)
    known: tuple[Array, Array, Array, Array] = jax.device_put((believed, is_target, is_train, is_val))
    return Problem(victim, arrays.unlabelled(), *known, surrogate, budget, logits.shape[1], target_class)


def _as_mask(nodes: Array, n: int) -> Array | np.ndarray:
    is_mask = nodes.dtype == bool and nodes.shape == (n,)
    if not (is_mask or (nodes.dtype.kind in "iu" and nodes.ndim == 1)):
        raise InputError(f"`targets` and the split must be node ids, or a mask of the {n:,} nodes")
    if is_traced():
        return nodes if is_mask else jnp.zeros(n, bool).at[nodes].set(True)
    if not (nodes.any() if is_mask else len(nodes) and 0 <= nodes.min() <= nodes.max() < n):
        raise InputError(f"`targets` and the split's parts must each name some of the nodes 0 to {n - 1}")
    return nodes if is_mask else np.bincount(nodes.astype(int), minlength=n) > 0
