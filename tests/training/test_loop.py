"""The loop, on an objective whose weights count the epochs and whose losses are given."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import struct

from jgraphatk.errors import DivergedError
from jgraphatk.graph import GraphArrays, make_graph, to_arrays
from jgraphatk.settings import Schedule
from jgraphatk.training import fit
from jgraphatk.training.trainer import State


class Script(struct.PyTreeNode):
    graph: GraphArrays
    train_losses: jax.Array
    val_losses: jax.Array


@dataclasses.dataclass(frozen=True)
class Counting:
    warmup: int = 0

    @property
    def objective(self):
        return self

    def init(self, key, data):
        return State({"updates": jnp.int32(0), "draws": jnp.zeros(10)}, ())

    def step(self, key, state, data):
        updates, draws = state.variables["updates"], state.variables["draws"]
        variables = {"updates": updates + 1, "draws": draws.at[updates].set(jax.random.uniform(key))}
        return State(variables, ()), data.train_losses[updates]

    def validate(self, variables, data):
        return data.val_losses[variables["updates"]]


def run(val_losses, patience, warmup=0, train_losses=(1,) * 10):
    data = Script(
        to_arrays(make_graph([(0, 1)], np.eye(2))), np.float32(train_losses), np.float32(val_losses)
    )
    return fit(jax.random.key(0), Counting(warmup), data, Schedule(10, patience, 0.1))


DIP = [5, 4, 3, 4, 3, 6, 2, 7, 7, 7]


@pytest.mark.parametrize(
    ("losses", "patience", "warmup", "updates", "epochs"),
    [
        (DIP, 3, 0, 2, 6),  # A tie is no progress.
        (DIP, 4, 0, 6, 10),
        (DIP, 0, 0, 10, 10),
        (DIP, 1, 5, 6, 8),  # Losses in the warm-up are not remembered.
        (range(10, 0, -1), 3, 0, 10, 10),
    ],
)
@pytest.mark.parametrize("transform", [lambda f: f, jax.jit], ids=["plain", "jit"])
def test_early_stopping_restores_the_best_weights(losses, patience, warmup, updates, epochs, transform):
    result = transform(lambda: run(losses, patience, warmup))()
    assert (result.variables["updates"], result.epochs) == (updates, epochs)
    np.testing.assert_array_equal(result.losses.val, [*list(losses)[:epochs], *[np.nan] * (10 - epochs)])


def test_each_epoch_has_its_own_key():
    assert len(np.unique(run(DIP, 0).variables["draws"])) == 10


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_loss_that_is_not_finite_raises(bad):
    losses = [3, 2, 1, bad] + [1] * 6
    with pytest.raises(DivergedError, match="epoch 4"):
        run(losses, 5)
    with pytest.raises(DivergedError, match="epoch 4"):
        run(DIP, 5, train_losses=losses)
    assert not jax.jit(lambda: run(DIP, 5, train_losses=losses).finite)()
