"""The one training loop: every epoch inside one compiled `while_loop`, with early stopping."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from jgraphatk.errors import DivergedError
from jgraphatk.graph import GraphArrays
from jgraphatk.keys import bulk_key
from jgraphatk.settings import Schedule
from jgraphatk.settings.compiler import LOOP_OPTIONS

Variables = dict[str, PyTree]  # Flax collections: "params", and any that a model updates itself.


class State(NamedTuple):
    """What changes from one epoch to the next."""

    variables: Variables
    optimizer: optax.OptState
    extra: PyTree = None  # An objective's own state, such as a discriminator.


class Objective(Protocol):
    """A task for the loop. It must be hashable: equal objectives share a compilation."""

    @property
    def warmup(self) -> int:
        """Epochs whose validation loss is ignored."""

    def init(self, key: PRNGKeyArray, data: Any) -> State:
        """The state before training."""

    def step(self, key: PRNGKeyArray, state: State, data: Any) -> tuple[State, Float[Array, ""]]:
        """One epoch: the next state and the training loss."""

    def validate(self, variables: Variables, data: Any) -> Float[Array, ""]:
        """The validation loss."""


class Fit(NamedTuple):
    """The result of training."""

    variables: Variables
    epochs: int
    best_epoch: int


def fit(key: PRNGKeyArray, objective: Objective, data: PyTree, schedule: Schedule) -> Fit:
    """Trains until the validation loss has not fallen for `patience` epochs, and restores the best weights.

    `data` is whatever the objective reads, with the `GraphArrays` as its field `graph`.

    Raises:
      DivergedError: a loss was not finite.
    """
    end = _run(key, objective, data, schedule.max_epochs, schedule.patience)
    epochs, best_epoch = int(end.epoch), int(end.best_epoch)
    if not end.finite:
        raise DivergedError(
            f"the loss is not finite at epoch {epochs}; lower --learning_rate or scale the features"
        )
    # The last update is never validated. It is kept if the loss was still falling.
    if not schedule.patience or best_epoch == schedule.max_epochs - 1:
        return Fit(end.state.variables, epochs, epochs)
    return Fit(end.best, epochs, best_epoch)


def init_key(key: PRNGKeyArray) -> PRNGKeyArray:
    """The key of a run's first weights."""
    return jax.random.split(bulk_key(key))[0]


def epoch_key(key: PRNGKeyArray, epoch: Array) -> PRNGKeyArray:
    """The key of one of a run's epochs."""
    return jax.random.fold_in(jax.random.split(bulk_key(key))[1], epoch)


def with_fixed_graph(data: PyTree) -> PyTree:
    """An objective's data with the work that all epochs share done; see `Operator.fixed`."""
    return data.replace(graph=data.graph.replace(adjacency=data.graph.adjacency.fixed()))


def apply_training(
    model: nn.Module, variables: Variables, key: PRNGKeyArray, graph: GraphArrays, method: str = "__call__"
) -> tuple[Array, Float[Array, ""], Variables]:
    """Runs a model in training mode: its outputs, its sown penalties' sum, and its updated collections."""
    mutable = ["losses", *(name for name in variables if name != "params")]
    outputs, updated = model.apply(
        variables, graph, True, rngs={"dropout": key}, mutable=mutable, method=method
    )
    penalty = sum(jax.tree.leaves(updated.get("losses")), jnp.zeros(()))
    return outputs, penalty, _without_losses(updated)


def init_variables(model: nn.Module, key: PRNGKeyArray, *inputs: Any) -> Variables:
    """A model's first variables, without what it sowed."""
    return _without_losses(model.init(key, *inputs))


def descend(
    optimizer: optax.GradientTransformation, params: PyTree, state: optax.OptState, grads: PyTree
) -> tuple[PyTree, optax.OptState]:
    """One step of an optimiser."""
    updates, state = optimizer.update(grads, state, params)
    return optax.apply_updates(params, updates), state


def _without_losses(collections: Mapping[str, PyTree]) -> Variables:
    return {name: tree for name, tree in collections.items() if name != "losses"}


class _Carry(NamedTuple):
    state: State
    epoch: Array
    best: Variables
    best_epoch: Array
    best_loss: Array
    finite: Array


@functools.partial(jax.jit, static_argnames="objective", compiler_options=LOOP_OPTIONS)
def _run(key: PRNGKeyArray, objective: Objective, data: PyTree, max_epochs: int, patience: int) -> _Carry:
    data = with_fixed_graph(data)

    def unfinished(carry: _Carry) -> Array:
        patient = (patience == 0) | (carry.epoch - carry.best_epoch <= patience)
        return (carry.epoch < max_epochs) & patient & carry.finite

    def epoch(carry: _Carry) -> _Carry:
        # Validating the weights before their update lets XLA share the forward pass with the step.
        variables = carry.state.variables
        val_loss = objective.validate(variables, data)
        state, loss = objective.step(epoch_key(key, carry.epoch), carry.state, data)
        better = (val_loss < carry.best_loss) | (carry.epoch <= objective.warmup)
        best, best_epoch, best_loss = optax.tree.where(
            better, (variables, carry.epoch, val_loss), (carry.best, carry.best_epoch, carry.best_loss)
        )
        return _Carry(state, carry.epoch + 1, best, best_epoch, best_loss, jnp.isfinite(loss + val_loss))

    state, zero = objective.init(init_key(key), data), jnp.int32(0)
    start = _Carry(state, zero, state.variables, zero, jnp.float32(jnp.inf), jnp.bool(True))
    return jax.lax.while_loop(unfinished, epoch, start)
