import jax
import pytest

from jgraphatk.attacks.portfolio import Entry, run_race
from jgraphatk.training.progress import following

KEY = jax.random.key(0)


def entries(**harms):
    """Attacks whose result is their harm, named by their kind."""
    return [Entry(kind, kind, lambda key, harm=harm: harm) for kind, harm in harms.items()]


def test_only_the_leaders_are_improved_and_a_loss_is_not_kept():
    after = {0.30: 0.25, 0.28: 0.40, 0.40: 0.45, 0.10: 0.99}
    field = entries(adaptive=0.30, transferred=0.28, gradient_free=0.10)
    with following((heard := []).append):
        result, race = run_race(KEY, field, float, lambda key, harm: after[harm], heats=(2, 1))
    assert heard[2:] == [
        "gradient_free",
        "adaptive in heat 1",
        "transferred in heat 1",
        "transferred in heat 2",
    ]
    assert (result, race.winner) == (0.45, "transferred")
    assert race.harms == {"adaptive": 0.30, "transferred": 0.45, "gradient_free": 0.10}


@pytest.mark.parametrize(
    ("adaptive", "transferred", "is_masked"), [(0.01, 0.08, True), (0.07, 0.08, False), (0.0, 0.005, False)]
)
def test_a_gradient_is_masked_if_it_does_far_worse_than_none(adaptive, transferred, is_masked):
    _, race = run_race(KEY, entries(adaptive=adaptive, transferred=transferred), float)
    assert race.masked_gradient == is_masked
