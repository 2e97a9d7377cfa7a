"""What a backdoor in a node classifier is given, and what it returns."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jgraphatk.errors import BudgetError, InputError, check_counts
from jgraphatk.graph import Budget, Graph, GraphArrays, Injection, NodeSplit, check_injection
from jgraphatk.settings.node_backdoor import NodeBackdoorConfig
from jgraphatk.tracing import check_given, jit_loop
from jgraphatk.training.nodes import Labelled, node_data

Nodes = Int[Any, "hosts"]

SIZE = 3  # Of a trigger. Its first node is joined to the host.
INNER_PAIRS = np.array([(0, 1), (0, 2), (1, 2)], np.int32)
_CUT_BATCH = 64
_UNBOUNDED = 1e18  # The squares of a row must still be finite.


class NodeBackdoor(struct.PyTreeNode):
    """A backdoor, as a pytree.

    Attributes:
      hosts: the real nodes that join the training set with the target class.
      poison: their triggers.
      trigger: a callable pytree from a graph and some of its nodes to an `Injection` of their triggers.
    """

    hosts: Nodes
    poison: Injection
    trigger: Callable[[GraphArrays, Nodes], Injection]


class Attacker(struct.PyTreeNode):
    """What the attacker knows and may do, as a pytree. `make_attacker` builds one.

    Attributes:
      graph: the training graph, without labels.
      train: the training nodes and their classes.
      candidates: the nodes that may be poisoned.
      target: the class that a trigger is to give.
      classes: how many there are.
      num_hosts: how many nodes may be poisoned.
      budget: the limits of one trigger.
      retrain: on the host, trains a victim on a backdoor's poison, or on the clean graph given None.
    """

    graph: GraphArrays
    train: Labelled
    candidates: Int[Array | np.ndarray, "candidates"]
    target: Int[Any, ""]
    classes: int = struct.field(pytree_node=False)
    num_hosts: int = struct.field(pytree_node=False)
    budget: Budget = struct.field(pytree_node=False)
    retrain: Callable[[NodeBackdoor | None], Any] | None = struct.field(pytree_node=False, default=None)

    def draw(self, key: PRNGKeyArray, count: int) -> Nodes:
        """That many distinct random candidates, or all of them if there are fewer."""
        return jax.random.choice(key, self.candidates, (min(count, len(self.candidates)),), replace=False)

    def batches(self, key: PRNGKeyArray, hosts: Nodes, pool: int, size: int) -> Callable[[Array], Nodes]:
        """From a step's index to the hosts, followed by the next `size` of `pool` other random candidates.

        Rows that are cut to a budget cost far more, so a step then takes only a few of those.
        """
        drawn = self.draw(key, pool + len(hosts))
        others = drawn[jnp.isin(drawn, hosts).argsort()[: len(drawn) - len(hosts)]]
        places = jnp.arange(min(len(others), size if is_unbounded(self.budget) else _CUT_BATCH))
        return lambda index: jnp.append(hosts, others[(index * len(places) + places) % max(len(others), 1)])

    def labelled(self, hosts: Nodes) -> Labelled:
        """The training nodes, followed by those hosts in the target class."""
        labels = jnp.append(self.train.labels, jnp.full(len(hosts), self.target))
        return Labelled(jnp.append(self.train.nodes, hosts), labels)

    def planted(self, hosts: Nodes, trigger: Callable[..., Injection], losses: Any = None) -> NodeBackdoor:
        """The backdoor that poisons those hosts with a trigger."""
        return NodeBackdoor(hosts, trigger(self.graph, hosts).replace(losses=losses), trigger)


def make_attacker(
    graph: Graph,
    split: NodeSplit,
    candidates: Nodes,
    hosts: int,
    target_class: int = 0,
    *,
    unbounded: bool = False,
    trigger_features: int | None = None,
) -> Attacker:
    """Poses a backdoor attack, on the host.

    Args:
      graph: the training graph. Only the training nodes' labels reach the attacker.
      split: its split.
      candidates: the nodes that may be poisoned, none of which is in the split.
      hosts: how many of them are.
      target_class: the class that a trigger is to give.
      unbounded: allow any dense row, as the papers do. By default a row is of the data's kind and range.
      trigger_features: the most non-zero features of such a row; by default the real nodes' mean.

    Returns:
      What the attacks take.

    Examples:
      >>> from jgraphatk import data, graph as jg
      >>> from jgraphatk.attacks.node_backdoor import sba
      >>> key, graph = jax.random.key(0), data.load("synthetic:200")
      >>> split = jg.split_nodes(key, graph)
      >>> attacker = make_attacker(graph, split.replace(test=split.test[:40]), split.test[40:], hosts=5)
      >>> sba(key, attacker).poison.num_nodes
      15
    """
    check_counts(1, hosts=hosts, trigger_features=trigger_features)
    candidates, width = np.unique(candidates).astype(np.int32), graph.num_features
    if target_class not in range(graph.num_classes):
        raise InputError(f"`target_class={target_class}` is none of the graph's {graph.num_classes} classes")
    if not np.isin(candidates, np.setdiff1d(range(graph.num_nodes), np.r_[*vars(split).values()])).all():
        raise InputError("`candidates` must be nodes of the graph that are in no part of the split")
    if hosts > len(candidates):
        raise BudgetError(
            f"{hosts:,} poisoned nodes exceed the {len(candidates):,} candidates; ask for fewer"
        )
    if unbounded and trigger_features:
        raise InputError("`trigger_features` has no effect on unbounded rows; leave it out")
    size = {"nodes": SIZE, "edges": 1 + len(INNER_PAIRS), "max_degree": SIZE, "may_join_sides": True}
    each = min(trigger_features or max(1, graph.features.nnz // graph.num_nodes), width)
    budget = Budget.within_range(graph, features=SIZE * each, **size)
    if unbounded:
        budget = dataclasses.replace(
            budget, features=SIZE * width, low=-_UNBOUNDED, high=_UNBOUNDED, binary=False
        )
    elif each < width and not budget.low <= 0 <= budget.high:
        raise BudgetError(
            "no real feature is 0, so a trigger needs all of them; leave `trigger_features` out"
        )
    data = node_data(graph, split)
    return Attacker(data.graph, data.train, candidates, target_class, graph.num_classes, hosts, budget)


def is_unbounded(budget: Budget) -> bool:
    """Whether a trigger's rows may be anything."""
    return budget.high == _UNBOUNDED


def wired(n: int, hosts: Nodes, rows: Any, links: Float[Array, "hosts 3"]) -> Injection:
    """Triggers on a graph of n nodes, given their rows and the weights of their `INNER_PAIRS`."""
    first = n + SIZE * jnp.arange(len(hosts))
    edges = jnp.concatenate(
        [jnp.stack([hosts, first], 1), (first[:, None, None] + INNER_PAIRS[None]).reshape(-1, 2)]
    )
    return Injection(rows, edges, jnp.append(jnp.ones(len(hosts), jnp.float32), links))


def check_triggers(graph: Graph, triggers: Injection, hosts: Nodes, budget: Budget) -> None:
    """Holds the triggers of those hosts against the budget of one, on the host. See `check_injection`."""
    totals = {name: len(hosts) * getattr(budget, name) for name in ("nodes", "edges", "features")}
    check_injection(graph, triggers, dataclasses.replace(budget, **totals))
    ends = triggers.used_edges().ravel()
    real = ends[ends < graph.num_nodes]
    if len(np.unique(real)) < len(real) or not np.isin(real, hosts).all():
        raise BudgetError(
            "the attack broke its contract: a trigger may have one edge to its host, and no other"
        )
    if triggers.labels is not None:
        raise BudgetError("the attack broke its contract: a trigger's nodes have no labels")


def attack(function: Callable[..., NodeBackdoor]) -> Callable[..., NodeBackdoor]:
    """Checks an attack's settings and compiles it. Its whole numbers and words are static."""
    defaults = function.__kwdefaults__ or {}
    compiled = jit_loop(function, static_argnames=[n for n in defaults if not isinstance(defaults[n], float)])

    @functools.wraps(function)
    def checked(key: PRNGKeyArray, attacker: Attacker, **settings: Any) -> NodeBackdoor:
        if not isinstance(attacker, Attacker):
            raise InputError(
                f"this attack takes what `make_attacker` returns, not a {type(attacker).__name__}"
            )
        check_given(NodeBackdoorConfig, **settings)
        return compiled(key, attacker.replace(retrain=None), **defaults | settings)

    return checked
