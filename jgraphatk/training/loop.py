"""The one driver of trainers: every epoch inside one compiled loop, with early stopping."""

from __future__ import annotations

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from jgraphatk.errors import DivergedError
from jgraphatk.keys import bulk_key
from jgraphatk.models.similarity import ComparesFeatures, with_cosines
from jgraphatk.settings import Schedule
from jgraphatk.tracing import is_traced, jit_loop
from jgraphatk.training import progress
from jgraphatk.training.trainer import State, Trainer, Variables

_LEAST_TRACE = 2**13  # Schedules up to this many epochs share a compilation.


class Losses(NamedTuple):
    """The trace of a training: each epoch's losses before its update, and NaN for epochs that never ran."""

    train: Float[Array, "max_epochs"]
    val: Float[Array, "max_epochs"]


class Fit(NamedTuple):
    """The result of training.

    Attributes:
      variables: those of the lowest validation loss or, without early stopping, the last.
      epochs: how many ran.
      losses: their trace.
      finite: False if a loss was not finite. Only a traced call returns that; a plain one raises.
      state: the last one, from which training can go on.
    """

    variables: Variables
    epochs: Int[Array, ""] | int
    losses: Losses
    finite: Bool[Array, ""] | bool
    state: State


def fit(
    key: PRNGKeyArray, trainer: Trainer, data: PyTree, schedule: Schedule, state: State | None = None
) -> Fit:
    """Trains until the validation loss has not fallen for `patience` epochs, and restores the best weights.

    It works under `jit` and `vmap`, and can be differentiated through. A derivative in a value that the
    optimiser holds, such as its step size, needs a `patience` of 0.

    Args:
      key: decides the first weights, and each epoch's noise.
      trainer: the objective and the optimiser. The schedule's learning rate is not read.
      data: what the objective reads, with the `GraphArrays` as its field `graph`.
      schedule: when to stop.
      state: where to go on from, in place of new weights.

    Returns:
      The weights and the trace of the losses.

    Raises:
      DivergedError: a loss was not finite, in a plain call.
    """
    most, patience = schedule.max_epochs, schedule.patience
    if is_traced():
        return _run(key, trainer, data, state, most, patience, None, length=most, stops_early=patience > 0)
    thread, length = progress.follower(data.graph), max(_LEAST_TRACE, most)
    result = _run(key, trainer, data, state, most, patience, thread, length=length, stops_early=True)
    epochs, losses, finite = jax.device_get((result.epochs, result.losses, result.finite))
    if not finite:
        raise DivergedError(
            f"the loss is not finite at epoch {epochs}; lower `learning_rate` or scale the features"
        )
    return result._replace(epochs=int(epochs), losses=Losses(*np.stack(losses)[:, :most]), finite=True)


class _Carry(NamedTuple):
    state: State
    epoch: Array
    losses: Losses
    finite: Array
    best: Variables
    best_epoch: Array
    best_loss: Array


class _Inputs(NamedTuple):
    key: PRNGKeyArray
    data: PyTree
    max_epochs: Array
    patience: Array
    follower: Array | None


def _train(
    key: PRNGKeyArray,
    trainer: Trainer,
    data: PyTree,
    state: State | None,
    max_epochs: Array,
    patience: Array,
    follower: Array | None,
    length: int,
    stops_early: bool,
) -> Fit:
    def unfinished(inputs: _Inputs, carry: _Carry) -> Array:
        patient = (inputs.patience == 0) | (carry.epoch - carry.best_epoch <= inputs.patience)
        return (carry.epoch < inputs.max_epochs) & patient & carry.finite

    def epoch(inputs: _Inputs, carry: _Carry) -> _Carry:
        if inputs.follower is not None:
            progress.report(inputs.follower, carry.epoch + 1)
        # Validating the weights before their update lets XLA share the forward pass with the step.
        variables = carry.state.variables
        val_loss = trainer.objective.validate(variables, inputs.data)
        state, loss = trainer.step(jax.random.fold_in(inputs.key, carry.epoch), carry.state, inputs.data)
        better = (val_loss < carry.best_loss) | (carry.epoch <= trainer.objective.warmup)
        best = optax.tree.where(
            better, (variables, carry.epoch, val_loss), (carry.best, carry.best_epoch, carry.best_loss)
        )
        losses = jax.tree.map(
            lambda trace, new: trace.at[carry.epoch].set(new), carry.losses, Losses(loss, val_loss)
        )
        return _Carry(state, carry.epoch + 1, losses, carry.finite & jnp.isfinite(loss + val_loss), *best)

    def scanned(inputs: _Inputs, start: _Carry) -> _Carry:
        def step(_: Array, carry: _Carry) -> _Carry:
            return jax.lax.cond(unfinished(inputs, carry), epoch, lambda _, carry: carry, inputs, carry)

        return jax.lax.fori_loop(
            0, length, step if stops_early else lambda _, carry: epoch(inputs, carry), start
        )

    @jax.custom_jvp
    def stopping(inputs: _Inputs, start: _Carry) -> _Carry:
        return jax.lax.while_loop(
            lambda carry: unfinished(inputs, carry), lambda carry: epoch(inputs, carry), start
        )

    # Reverse mode cannot run back through a loop of unknown length.
    stopping.defjvp(lambda primals, tangents: jax.jvp(scanned, primals, tangents))

    init_key, epoch_key = jax.random.split(bulk_key(key))
    graph, model = data.graph.fixed(), getattr(trainer.objective, "model", None)
    data = data.replace(graph=with_cosines(graph) if isinstance(model, ComparesFeatures) else graph)
    state = trainer.init(init_key, data) if state is None else state
    zero, blank = jnp.int32(0), jnp.full(length, jnp.nan)
    start = _Carry(
        state, zero, Losses(blank, blank), jnp.bool(True), state.variables, zero, jnp.full((), jnp.inf)
    )
    end = (stopping if stops_early else scanned)(
        _Inputs(epoch_key, data, max_epochs, patience, follower), start
    )
    # The last update is never validated. It is kept if the loss was still falling.
    keeps_last = (patience == 0) | (end.best_epoch == max_epochs - 1)
    return Fit(
        optax.tree.where(keeps_last, end.state.variables, end.best),
        end.epoch,
        end.losses,
        end.finite,
        end.state,
    )


_run = jit_loop(_train, static_argnames=("trainer", "length", "stops_early"))
