"""A model that the attacker trains in stages, changing the poison in between."""

from __future__ import annotations

import dataclasses
import functools

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, PRNGKeyArray

from jgraphatk.attacks.backdoor.interface import Attacker, Victim
from jgraphatk.errors import DivergedError
from jgraphatk.graph import Injection, LinkSplit, poison_links
from jgraphatk.graph.pairs import NO_PAIRS
from jgraphatk.settings.compiler import LOOP_OPTIONS
from jgraphatk.training import LinkPredictor
from jgraphatk.training.link_data import LinkData, link_data
from jgraphatk.training.links import LinkObjective
from jgraphatk.training.loop import State, epoch_key, init_key, with_fixed_graph


@dataclasses.dataclass(frozen=True, eq=False)
class Trainee:
    """A training run that can be continued, with its optimiser's state, on another poison."""

    attacker: Attacker
    key: PRNGKeyArray
    objective: LinkObjective
    state: State
    epochs: int = 0

    @classmethod
    def untrained(cls, attacker: Attacker, victim: Victim) -> Trainee:
        """The run that `fit_links` would start with the victim's key."""
        objective = LinkObjective(victim.model, attacker.schedule.learning_rate, victim.fresh_negatives)
        state = _init(victim.key, objective, _data(victim.key, attacker, None))
        return cls(attacker, victim.key, objective, state)

    @classmethod
    def from_proxy(cls, key: PRNGKeyArray, attacker: Attacker) -> Trainee:
        """The attacker's trained GAE, with a new optimiser."""
        proxy, rate = attacker.proxy(), attacker.schedule.learning_rate
        state = State(proxy.variables, optax.adam(rate).init(proxy.variables["params"]))
        return cls(attacker, key, LinkObjective(proxy.model, rate), state)

    @property
    def predictor(self) -> LinkPredictor:
        """The model as it is now."""
        return LinkPredictor(self.objective.model, self.state.variables, self.epochs)

    def trained(self, epochs: int, poison: Injection | None = None) -> Trainee:
        """The run after that many more epochs, or the schedule's `max_epochs` if that is less."""
        stop = self.epochs + min(epochs, self.attacker.schedule.max_epochs)
        data = _data(self.key, self.attacker, poison)
        state, loss = _train(self.key, self.objective, self.state, data, self.epochs, stop)
        if not jnp.isfinite(loss):
            raise DivergedError(
                "the attacker's training diverged; lower --learning_rate or scale the features"
            )
        return dataclasses.replace(self, state=state, epochs=stop)


def _data(key: PRNGKeyArray, attacker: Attacker, poison: Injection | None) -> LinkData:
    split = LinkSplit(attacker.graph, attacker.candidates, NO_PAIRS, NO_PAIRS, NO_PAIRS, NO_PAIRS, NO_PAIRS)
    poisoned = split if poison is None else poison_links(split, poison)
    return link_data(key, poisoned, devices=attacker.schedule.devices)


@functools.partial(jax.jit, static_argnames="objective")
def _init(key: PRNGKeyArray, objective: LinkObjective, data: LinkData) -> State:
    return objective.init(init_key(key), data)


@functools.partial(jax.jit, static_argnames="objective", compiler_options=LOOP_OPTIONS)
def _train(
    key: PRNGKeyArray, objective: LinkObjective, state: State, data: LinkData, start: int, stop: int
) -> tuple[State, Array]:
    data = with_fixed_graph(data)

    def epoch(index: Array, carry: tuple[State, Array]) -> tuple[State, Array]:
        return objective.step(epoch_key(key, index), carry[0], data)

    return jax.lax.fori_loop(start, stop, epoch, (state, jnp.float32(0)))
