import jax
import numpy as np

from jgraphatk.attacks.injection.gafnc import gan_features
from jgraphatk.graph import Budget, make_graph, to_arrays


def test_the_gan_learns_which_columns_go_together(problem):
    # A real row fills one half of the columns, and every column is equally common.
    features = np.kron(np.tile(np.eye(2), (50, 1)), np.ones(8))
    problem = problem.replace(
        graph=to_arrays(make_graph([(0, 1)], features)), budget=Budget(64, 64, 64 * 8, 1)
    )

    def purity(steps):
        rows = np.array(jax.jit(gan_features, static_argnums=2)(jax.random.key(0), problem, steps))
        assert (rows.sum(1) == 8).all()
        return rows.reshape(64, 2, 8).mean(2).max(1).mean()

    assert purity(0) < 0.7
    assert purity(200) > 0.9
