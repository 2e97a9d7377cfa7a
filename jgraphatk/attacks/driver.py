"""The one loop of the iterative attacks: it takes steps, records their losses, and keeps the best state."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import optax
from flax.training.train_state import TrainState
from jaxtyping import Array, Float, PyTree

Optimizer: TypeAlias = optax.GradientTransformation
Step = Callable[[Array, Any], tuple[Any, Float[Array, ""]]]  # (index, state) -> (next state, loss)


class Run(NamedTuple):
    """What `run` returns.

    Attributes:
      state: the last state.
      best: the state with the lowest loss at the end of a round, or the first state if no round has ended.
      best_loss: that loss.
      losses: the loss of every step.
    """

    state: Any
    best: Any
    best_loss: Float[Array, ""]
    losses: Float[Array, "steps"]


def run(
    step: Step,
    start: Any,
    steps: int,
    end_round: Step | None = None,
    period: int = 1,
    stop: Array | int | None = None,
) -> Run:
    """Takes `steps` steps from the state `start`, in one compiled loop.

    Args:
      step: maps the step's index and the state to the next state and the step's loss.
      start: any pytree.
      steps: how many to take.
      end_round: called like `step`, with the round's index, after every `period` steps and after the last.
        Its loss decides which state is the best. Of equally good ones the first is kept.
      period: the steps of a round.
      stop: a traced number of steps to take, of which `steps` is then the most.
    """
    stop = steps if stop is None else stop

    def take_step(index: Array, so_far: Run) -> Run:
        state, loss = step(index, so_far.state)
        return so_far._replace(state=state, losses=so_far.losses.at[index].set(loss))

    def take_round(index: Array, so_far: Run) -> Run:
        so_far = jax.lax.fori_loop(index * period, jnp.minimum(stop, (index + 1) * period), take_step, so_far)
        state, loss = end_round(index, so_far.state)  # type: ignore[misc]
        best = optax.tree.where(loss < so_far.best_loss, state, so_far.best)
        return Run(state, best, jnp.fmin(loss, so_far.best_loss), so_far.losses)

    body, count = (take_round, -(-stop // period)) if end_round else (take_step, stop)
    first = Run(start, start, jnp.array(jnp.inf), jnp.zeros(steps))
    return jax.lax.fori_loop(0, count, body, first) if steps else first


def train_state(params: PyTree, optimizer: Optimizer) -> TrainState:
    """The first state of an attack that optimises some parameters."""
    return TrainState.create(apply_fn=None, params=params, tx=optimizer)


def minimize(loss: Callable, params: PyTree, optimizer: Optimizer, steps: int, *rounds: Any) -> Run:
    """A `run` whose state is a `TrainState`, and whose step descends on `loss(params, index)`.

    `rounds` are the `end_round` and the `period` of `run`.
    """

    def step(index: Array, state: TrainState) -> tuple[TrainState, Array]:
        value, grads = jax.value_and_grad(loss)(state.params, index)
        return state.apply_gradients(grads=grads), value

    return run(step, train_state(params, optimizer), steps, *rounds)
