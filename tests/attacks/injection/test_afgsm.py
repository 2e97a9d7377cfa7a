import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jgraphatk.attacks.injection.afgsm import link_gains, sign_features
from jgraphatk.graph import Budget, make_graph, to_arrays

# Column 1 never occurs with column 0, nor column 3 with column 2.
FEATURES = [[1, 0, 1, 0, 1, 1, 0, 0], [1, 0, 0, 1, 0, 0, 0, 0], [0, 1, 1, 0, 0, 0, 0, 0], [0] * 8]
PATH = to_arrays(make_graph([(0, 1), (1, 2), (2, 3)], np.array(FEATURES)))


@pytest.mark.parametrize(
    ("budget", "row"),
    [
        (Budget(1, 1, 2, 1), [1, 0, 1, 0, 0, 0, 0, 0]),
        (Budget(1, 1, 4, 1), [1, 0, 1, 0, 1, 0, 0, 0]),
        (Budget(1, 1, 8, 1, low=-1, high=2, binary=False), [2, 2, 2, 2, 2, -1, -1, -1]),
    ],
)
def test_features_follow_the_gradients_sign_and_occur_together(problem, budget, row):
    direction = jnp.array([5.0, 4, 3, 2, 1, -1, -2, -3])
    assert jax.jit(sign_features)(problem.replace(graph=PATH, budget=budget), direction).tolist() == row


def test_link_gains():
    gains = jax.jit(link_gains)(PATH.adjacency, jnp.array([2.0, 0, -3, 4]), 6.0, jnp.array(0), 2)
    np.testing.assert_allclose(gains, [2 / 2 + 6 / 2, 6 / 3, -3 / 6**0.5, 4 / 2], rtol=1e-6)
