"""A model that the attacker trains in stages, changing the poison in between."""

from __future__ import annotations

import dataclasses

import jax
from jaxtyping import PRNGKeyArray

from jgraphatk.attacks.backdoor.interface import Attacker, Victim
from jgraphatk.graph import Injection, LinkSplit, poison_links
from jgraphatk.graph.pairs import NO_PAIRS
from jgraphatk.training import LinkObjective, LinkPredictor, Trainer, fit, link_data
from jgraphatk.training.links import LinkState
from jgraphatk.training.trainer import State, adam


@dataclasses.dataclass(frozen=True, eq=False)
class Trainee:
    """A training run that can be continued, with its optimiser's state, on another poison."""

    attacker: Attacker
    key: PRNGKeyArray
    objective: LinkObjective
    state: State | None = None
    epochs: int = 0

    @classmethod
    def untrained(cls, attacker: Attacker, victim: Victim) -> Trainee:
        """The run that `fit_links` would start with the victim's key."""
        return cls(attacker, victim.key, LinkObjective(victim.model, victim.fresh_negatives))

    @classmethod
    def from_proxy(cls, key: PRNGKeyArray, attacker: Attacker) -> Trainee:
        """The attacker's trained GAE, with a new optimiser."""
        proxy = attacker.proxy()
        optimizer = adam(attacker.schedule.learning_rate).init(proxy.variables["params"])
        return cls(
            attacker, key, LinkObjective(proxy.model), State(proxy.variables, optimizer, LinkState(key))
        )

    @property
    def predictor(self) -> LinkPredictor:
        """The model as it is now."""
        assert self.state
        return LinkPredictor(self.objective.model, self.state.variables, self.epochs)

    def trained(self, epochs: int, poison: Injection | None = None) -> Trainee:
        """The run after that many more epochs, or the schedule's `max_epochs` if that is less."""
        attacker, schedule = self.attacker, self.attacker.schedule
        split = LinkSplit(attacker.graph, attacker.candidates, *[NO_PAIRS] * 5).on_device(schedule.devices)
        data = link_data(split if poison is None else poison_links(split, poison))
        schedule = dataclasses.replace(schedule, max_epochs=min(epochs, schedule.max_epochs), patience=0)
        key = jax.random.fold_in(self.key, self.epochs) if self.epochs else self.key
        result = fit(key, Trainer(self.objective, adam(schedule.learning_rate)), data, schedule, self.state)
        return dataclasses.replace(self, state=result.state, epochs=self.epochs + schedule.max_epochs)
