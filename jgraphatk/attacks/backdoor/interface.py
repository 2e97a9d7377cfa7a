"""What a backdoor attack is given and what it returns.

An attack is a function `attack(key, attacker, **settings) -> Backdoor`.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int, PRNGKeyArray

from jgraphatk import models
from jgraphatk.graph import Budget, Graph, Injection, LinkSplit, share_of, split_links
from jgraphatk.graph.pairs import NO_PAIRS, Pairs
from jgraphatk.keys import host_rng
from jgraphatk.settings import LINK_SCHEDULE, BackdoorConfig, Schedule
from jgraphatk.training import LinkPredictor, fit_links

Trigger = Callable[[PRNGKeyArray, Graph, Pairs], Injection]

_PROXY_VALIDATION = 5 / 85  # As many edges as the victim validates on, so that both share a compilation.


class Victim(NamedTuple):
    """The victim before training, as `fit_links` takes it."""

    key: PRNGKeyArray
    model: models.Autoencoder
    fresh_negatives: bool = True


@dataclasses.dataclass(frozen=True, eq=False)
class Attacker:
    """All that the attacker knows. None of it depends on the held-out edges.

    Attributes:
      graph: the training graph.
      candidates: the training non-edges, from which pairs are chosen.
      num_pairs: how many pairs may be poisoned; 0 is the trigger-only setting.
      proxy: returns the attacker's own GAE, which is trained on the first call.
      schedule: how the attacker trains models.
      victim: given to white-box attacks only.
      detector: the defender's score per node, for attacks that try to get past it.
    """

    graph: Graph
    candidates: Pairs
    num_pairs: int
    proxy: Callable[[], LinkPredictor]
    schedule: Schedule = LINK_SCHEDULE
    victim: Victim | None = None
    detector: Callable[[Graph], Float[np.ndarray, "n"]] | None = None

    @property
    def batch_size(self) -> int:
        """How many pairs the attacker expects to trigger at once."""
        return usual_batch(self.graph, self.num_pairs)

    def random_pairs(self, key: PRNGKeyArray) -> Pairs:
        """`num_pairs` of the candidates."""
        return host_rng(key).choice(self.candidates, self.num_pairs, replace=False)


@dataclasses.dataclass(frozen=True, eq=False)
class Backdoor:
    """A poison for the training graph, and the way to trigger new pairs.

    Attributes:
      poison: triggers on the poisoned pairs, with those pairs as `flipped_pairs`.
      trigger: (key, graph, pairs) -> the nodes and edges that trigger those pairs of that graph.
      nodes_per_pair: the most new nodes that a trigger takes per pair.
      edges_per_pair: the most new edges that it takes per pair.
      shares_nodes: whether all pairs use the same `nodes_per_pair` nodes.
      victim: the trained victim, where a white-box attack has run the training itself.
    """

    poison: Injection
    trigger: Trigger
    nodes_per_pair: int = 1
    edges_per_pair: int = 2
    shares_nodes: bool = False
    victim: LinkPredictor | None = None

    @classmethod
    def planted(
        cls, key: PRNGKeyArray, graph: Graph, pairs: Pairs, trigger: Trigger, **details: Any
    ) -> Backdoor:
        """The backdoor whose poison is `trigger` on `pairs`, with their labels flipped."""
        poison = trigger(key, graph, pairs) if len(pairs) else Injection(graph.features[:0], NO_PAIRS)
        return cls(poison.replace(flipped_pairs=pairs), trigger, **details)

    def budget(self, graph: Graph, num_pairs: int) -> Budget:
        """What triggering that many pairs may use. The number of non-zero features is free."""
        nodes = self.nodes_per_pair * (min(num_pairs, 1) if self.shares_nodes else num_pairs)
        edges = self.edges_per_pair * num_pairs
        features = nodes * graph.num_features
        counts = {"nodes": nodes, "edges": edges, "features": features, "max_degree": edges}
        return Budget.within_range(graph, **counts, flipped_pairs=num_pairs, may_join_sides=True)


def usual_batch(graph: Graph, poisoned_pairs: int) -> int:
    """As many pairs as are poisoned; without a poison, as many as the default rate would give."""
    return poisoned_pairs or max(1, round(BackdoorConfig.poison_rate * len(graph.edges)))


def batches(pairs: Pairs, size: int) -> Int[np.ndarray, "batches size 2"]:
    """The pairs in batches of exactly that size. The last is filled up from the first."""
    return np.resize(pairs, (-(-len(pairs) // size), size, 2))


def proxy_split(key: PRNGKeyArray, train_graph: Graph) -> LinkSplit:
    """The attacker's own split, which takes its validation edges from the training graph."""
    return split_links(key, train_graph, val=_PROXY_VALIDATION, test=0)


def fit_proxy(key: PRNGKeyArray, train_graph: Graph, schedule: Schedule = LINK_SCHEDULE) -> LinkPredictor:
    """A GAE trained on the training graph alone."""
    return fit_links(key, models.gae(), proxy_split(key, train_graph), schedule)


def make_attacker(
    key: PRNGKeyArray,
    split: LinkSplit,
    poison_rate: float = BackdoorConfig.poison_rate,
    schedule: Schedule = LINK_SCHEDULE,
) -> Attacker:
    """An attacker who may poison round(poison_rate × training edges) pairs."""
    graph = split.train_graph
    num_pairs = share_of(poison_rate, len(graph.edges), "poison_rate", "training edges")
    proxy = functools.cache(lambda: fit_proxy(key, graph, schedule))
    return Attacker(graph, split.train_negatives, num_pairs, proxy, schedule)
