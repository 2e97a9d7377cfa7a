"""A trainer: an objective and an optimiser, as a pair of pure functions `init` and `step`."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from jgraphatk.errors import InputError
from jgraphatk.graph import GraphArrays

Variables = dict[str, PyTree]  # Flax collections: "params", and any that a model updates itself.


class State(NamedTuple):
    """What changes from one epoch to the next."""

    variables: Variables
    optimizer: optax.OptState = None
    extra: PyTree = None  # An objective's own state, such as a discriminator.


class Objective(Protocol):
    """What a task minimises. It must be hashable: equal objectives share a compilation."""

    @property
    def warmup(self) -> int:
        """Epochs whose validation loss is ignored."""

    def init(self, key: PRNGKeyArray, data: Any) -> State:
        """The state before training, but for the optimiser's."""

    def loss(self, key: PRNGKeyArray, state: State, data: Any) -> tuple[Float[Array, ""], State]:
        """The training loss, and the state with all but the optimiser's work done."""

    def validate(self, variables: Variables, data: Any) -> Float[Array, ""]:
        """The validation loss."""


@dataclasses.dataclass(frozen=True)
class Trainer:
    """Full-batch training, an epoch at a time. The data is an argument, so it may change between steps.

    Attributes:
      objective: `NodeObjective(model)` or `LinkObjective(model)`.
      optimizer: any optax optimiser.

    Examples:
      >>> from jgraphatk import data, graph as jg, models, training
      >>> key, graph = jax.random.key(0), data.load("synthetic:200")
      >>> trainer = Trainer(training.NodeObjective(models.gcn(graph.num_classes)), optax.sgd(0.1))
      >>> batch = training.node_data(graph, jg.split_nodes(key, graph))
      >>> state, loss = jax.jit(trainer.step)(key, jax.jit(trainer.init)(key, batch), batch)
      >>> loss.shape
      ()
    """

    objective: Objective
    optimizer: optax.GradientTransformation

    def init(self, key: PRNGKeyArray, data: Any) -> State:
        """The state before the first epoch."""
        state = self.objective.init(key, data)
        return state._replace(optimizer=self.optimizer.init(state.variables["params"]))

    def step(self, key: PRNGKeyArray, state: State, data: Any) -> tuple[State, Float[Array, ""]]:
        """One epoch: the next state, and the training loss before the update."""

        def loss_at(params: PyTree) -> tuple[Array, State]:
            return self.objective.loss(
                key, state._replace(variables=state.variables | {"params": params}), data
            )

        params = state.variables["params"]
        (loss, after), grads = jax.value_and_grad(loss_at, has_aux=True)(params)
        line_search = {"value": loss, "grad": grads, "value_fn": lambda params: loss_at(params)[0]}
        params, optimizer = descend(self.optimizer, params, state.optimizer, grads, **line_search)
        return State(after.variables | {"params": params}, optimizer, after.extra), loss


@functools.lru_cache
def adam(learning_rate: float, weight_decay: float = 0.0) -> optax.GradientTransformation:
    """Adam with L2 weight decay. Equal settings give one object, and so share a compilation."""
    # Without a term under the root, one weight without a gradient makes derivatives through training NaN.
    optimizer = optax.adam(learning_rate, eps_root=1e-24)
    return optax.chain(optax.add_decayed_weights(weight_decay), optimizer) if weight_decay else optimizer


def descend(
    optimizer: optax.GradientTransformation,
    params: PyTree,
    state: optax.OptState,
    grads: PyTree,
    **extra: Any,
) -> tuple[PyTree, optax.OptState]:
    """One step of an optimiser. `extra` reaches those that take further arguments."""
    updates, state = optax.with_extra_args_support(optimizer).update(grads, state, params, **extra)
    return optax.apply_updates(params, updates), state


def apply_training(
    model: nn.Module, variables: Variables, key: PRNGKeyArray, graph: GraphArrays, method: str = "__call__"
) -> tuple[Array, Float[Array, ""], Variables]:
    """Runs a model in training mode: its outputs, its sown penalties' sum, and its updated variables."""
    mutable = ["losses", *(name for name in variables if name != "params")]
    outputs, updated = model.apply(
        variables, graph, True, rngs={"dropout": key}, mutable=mutable, method=method
    )
    penalty = sum(jax.tree.leaves(updated.get("losses")), jnp.zeros(()))
    return outputs, penalty, variables | _without_losses(updated)


def init_variables(model: nn.Module, key: PRNGKeyArray, *inputs: Any) -> Variables:
    """A model's first variables, without what it sowed."""
    if not isinstance(model, nn.Module):
        raise InputError(
            f"a {type(model).__name__} is no network; call it, or give it to models.custom.own_network"
        )
    return _without_losses(model.init(key, *inputs))


def _without_losses(collections: Mapping[str, PyTree]) -> Variables:
    return {name: tree for name, tree in collections.items() if name != "losses"}
