import jax.numpy as jnp
import pytest

from jgraphatk.attacks.driver import run


def count(index, total):
    return total + 1, 10.0 * index


@pytest.mark.parametrize(("goal", "best"), [(0, 3), (6, 6), (9, 7), (4.5, 3)])
def test_the_best_state_is_sought_at_the_ends_of_rounds_and_the_last_round_may_be_short(goal, best):
    end = run(count, jnp.zeros(()), 7, lambda _, total: (total, abs(total - goal)), period=3)
    assert (end.state, end.best, end.losses.tolist()) == (7, best, [0, 10, 20, 30, 40, 50, 60])


def test_no_steps_leave_the_start_and_an_empty_trace():
    end = run(count, 5, 0, count)
    assert (end.state, end.best, end.losses.shape) == (5, 5, (0,))
