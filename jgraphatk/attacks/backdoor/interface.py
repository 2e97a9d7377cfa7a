"""What a backdoor attack is given and what it returns.

An attack is a function `attack(key, attacker, **settings) -> Backdoor`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from flax import struct
from jax.tree_util import Partial
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jgraphatk import models
from jgraphatk.attacks.backdoor.proxy import Proxy
from jgraphatk.attacks.backdoor.triggers import no_trigger
from jgraphatk.defenses import Defense, Pipeline
from jgraphatk.errors import DivergedError, InputError
from jgraphatk.graph import Budget, Graph, GraphLike, Injection, LinkSplit, poison_links, share_of, to_arrays
from jgraphatk.graph.pairs import NO_PAIRS
from jgraphatk.keys import stream
from jgraphatk.settings import LINK_SCHEDULE, BackdoorConfig, Schedule
from jgraphatk.tracing import check_given, fetched, is_traced
from jgraphatk.training import LinkObjective, LinkPredictor, Trainer, fit, link_data
from jgraphatk.training.loop import Fit
from jgraphatk.training.trainer import State, adam

Pairs = Int[Any, "pairs 2"]  # NumPy's after a plain call, so that they can index SciPy's matrices.
Trigger = Callable[[PRNGKeyArray, Any, Pairs], Injection]

FALSE_POSITIVE_RATE = 0.05  # At which success is measured.


class Victim(struct.PyTreeNode):
    """The victim before training, as `fit_links` takes it, and its defence."""

    key: PRNGKeyArray
    model: models.Autoencoder = struct.field(pytree_node=False)
    fresh_negatives: bool = struct.field(pytree_node=False, default=True)
    defense: Defense = Defense()


class Attacker(struct.PyTreeNode):
    """All that the attacker knows, which includes no held-out edge. It is a pytree.

    Attributes:
      graph: the training graph, in the form that the split holds it: in a trial, the host's `Graph`.
      candidates: the training non-edges, one per edge, from which pairs are chosen.
      num_pairs: how many pairs may be poisoned; 0 is the trigger-only setting.
      proxy: returns the attacker's own GAE, which is trained on the first call.
      schedule: how the attacker trains models.
      victim: for white-box attacks that run the victim's training themselves.
      detector: the defender's score for each node of `GraphArrays`, for attacks that try to get past it.
      fit_victim: for white-box attacks: from a poison to the defended `Pipeline` that has trained on it.
    """

    graph: Any
    candidates: Pairs
    num_pairs: int = struct.field(pytree_node=False)
    proxy: Callable[[], LinkPredictor]
    schedule: Schedule = struct.field(pytree_node=False, default=LINK_SCHEDULE)
    victim: Victim | None = None
    detector: Callable[[Any], Float[Array, "n"]] | None = struct.field(pytree_node=False, default=None)
    fit_victim: Callable[[Injection], Pipeline] | None = struct.field(pytree_node=False, default=None)

    @property
    def batch_size(self) -> int:
        """How many pairs the attacker expects to trigger at once."""
        return usual_batch(len(self.candidates), self.num_pairs)

    def random_pairs(self, key: PRNGKeyArray) -> Pairs:
        """`num_pairs` different candidates. A plain call gives a NumPy array."""
        return lowest(self.candidates, jax.random.uniform(key, (len(self.candidates),)), self.num_pairs)

    def on_device(self) -> Attacker:
        """The attacker as an argument of its own compiled loops: with `GraphArrays`, and without a proxy."""
        graph = to_arrays(self.graph, devices=self.schedule.devices)
        return self.replace(graph=graph, proxy=None, detector=None, fit_victim=None)

    def trained_on(self, poison: Injection) -> Pipeline:
        """`fit_victim(poison)`, for attacks that read its outputs."""
        if self.fit_victim is None:
            raise InputError(
                "a white-box attack needs the victim; set `fit_victim` on the Attacker, "
                "or `access` to surrogate"
            )
        if is_traced():
            raise InputError("this white-box attack reads the victim's scores; call it outside jit and vmap")
        return self.fit_victim(poison)

    def train(self, model: Victim, poison: Injection, epochs: int, state: State | None = None) -> Fit:
        """Trains on the poisoned graph from `state`, for that many epochs or the schedule's most if fewer."""
        split = poison_links(LinkSplit(self.on_device().graph, self.candidates, *[NO_PAIRS] * 5), poison)
        if (purifier := model.defense.training) is not None:
            split = split.replace(train_graph=purifier(stream(model.key, "training"), split.train_graph))
        schedule = Schedule(min(epochs, self.schedule.max_epochs), 0, self.schedule.learning_rate)
        trainer = Trainer(LinkObjective(model.model, model.fresh_negatives), adam(schedule.learning_rate))
        return fit(model.key, trainer, link_data(split), schedule, state)


class Backdoor(struct.PyTreeNode):
    """A poison for the training graph, and the way to trigger new pairs. It is a pytree.

    Attributes:
      poison: triggers on the poisoned pairs, with those pairs as `flipped_pairs`. Its `losses` trace the
        objective of an attack that iterates.
      trigger: (key, graph, pairs) -> the `Injection` that triggers those pairs of that graph.
      nodes_per_pair: the most new nodes that a trigger takes per pair.
      edges_per_pair: the most new edges that it takes per pair.
      shares_nodes: whether all pairs use the same `nodes_per_pair` nodes.
      victim: the trained victim, where a white-box attack has run the training itself.
    """

    poison: Injection
    trigger: Trigger
    nodes_per_pair: int = struct.field(pytree_node=False, default=1)
    edges_per_pair: int = struct.field(pytree_node=False, default=2)
    shares_nodes: bool = struct.field(pytree_node=False, default=False)
    victim: LinkPredictor | None = None

    @classmethod
    def planted(
        cls,
        key: PRNGKeyArray,
        graph: GraphLike,
        pairs: Pairs,
        trigger: Trigger,
        losses: Float[Array, "steps"] | None = None,
        **details: Any,
    ) -> Backdoor:
        """Plants a trigger on some pairs, and labels those as links.

        Args:
          key: is handed to the trigger.
          graph: the training graph, which is handed to the trigger as it is.
          pairs: the non-edges to poison. There may be none.
          trigger: any function of a key, a graph and pairs. To carry arrays through `jit` or `vmap`, bind
            them with `jax.tree_util.Partial`.
          losses: the trace of the attack's objective.
          details: the other fields.

        Returns:
          The backdoor.
        """
        if not (losses is None or is_traced() or np.isfinite(losses).all()):
            raise DivergedError("the attack diverged; lower `learning_rate` or scale the features")
        poison = trigger(key, graph, pairs) if len(pairs) else no_trigger(graph)
        trigger = trigger if isinstance(trigger, Partial) else Partial(trigger)
        return cls(poison.replace(flipped_pairs=pairs, losses=losses), trigger, **details)

    def budget(self, graph: Graph, num_pairs: int) -> Budget:
        """What triggering that many pairs may use, on the host. The number of non-zero features is free."""
        nodes = self.nodes_per_pair * (min(num_pairs, 1) if self.shares_nodes else num_pairs)
        edges = self.edges_per_pair * num_pairs
        features = nodes * graph.num_features
        counts = {"nodes": nodes, "edges": edges, "features": features, "max_degree": edges}
        return Budget.within_range(graph, **counts, flipped_pairs=num_pairs, may_join_sides=True)


def lowest(pairs: Pairs, scores: Float[Array, "pairs"], count: int) -> Pairs:
    """The `count` pairs of the lowest scores, lowest first. Ties go to the earlier pair."""
    if count > len(pairs):
        raise InputError(f"{count:,} pairs were asked for among {len(pairs):,} candidates; ask for fewer")
    return fetched(_lowest(pairs, scores, count))


_lowest = jax.jit(lambda pairs, scores, count: pairs[jax.lax.top_k(-scores, count)[1]], static_argnums=2)


def usual_batch(num_edges: int, poisoned_pairs: int) -> int:
    """As many pairs as are poisoned; without a poison, as many as the default rate would give."""
    return poisoned_pairs or max(1, round(BackdoorConfig.poison_rate * num_edges))


def check_settings(**settings: Any) -> None:
    """Raises `InputError` for a value that the `BackdoorConfig` field of its name cannot take."""
    if settings.get("trigger_features", 0) is None:
        del settings["trigger_features"]
    check_given(BackdoorConfig, **settings)


def make_attacker(
    key: PRNGKeyArray,
    split: LinkSplit,
    poison_rate: float = BackdoorConfig.poison_rate,
    schedule: Schedule = LINK_SCHEDULE,
) -> Attacker:
    """Makes an attacker who knows the training graph of a split. It works under `jit` and `vmap`.

    Args:
      key: decides the proxy, which is trained only if an attack asks for it.
      split: the victim's. As an argument of a transformed function, pass `split.on_device()`.
      poison_rate: poisoned pairs per training edge. It fixes shapes, so it cannot be traced.
      schedule: how the attacker trains its own models.

    Returns:
      An attacker who may poison round(poison_rate × training edges) pairs.

    Examples:
      >>> from jgraphatk import data, graph as jg
      >>> split = jg.split_links(jax.random.key(0), data.load("synthetic:200"))
      >>> make_attacker(jax.random.key(1), split, 0.1).num_pairs == round(0.1 * len(split.train_graph.edges))
      True
    """
    check_settings(poison_rate=poison_rate)
    if not isinstance(split, LinkSplit):
        raise InputError(f"an attacker needs a LinkSplit, not a {type(split).__name__}; call split_links")
    graph = split.on_device(schedule.devices).train_graph if is_traced() else split.train_graph
    num_edges = len(split.train_negatives)
    num_pairs = share_of(poison_rate, num_edges, "poison_rate", "training edges")
    proxy = Proxy(key, graph, schedule, num_edges, len(split.val_edges))
    return Attacker(graph, split.train_negatives, num_pairs, proxy, schedule)
