import jax
import numpy as np
import pytest

from jgraphatk.graph import make_graph


@pytest.fixture(scope="session")
def odd_graph():
    """30 nodes with sparse real features. Nodes 0 and 29 have none, and nodes 28 and 29 have no edges."""
    rng = np.random.default_rng(0)
    features = rng.uniform(0.2, 1.5, (30, 24)) * (rng.random((30, 24)) < 0.2)
    features[[0, 29]] = 0
    return make_graph(np.r_[rng.integers(28, size=(60, 2)), [(0, 1)]], features)


@pytest.fixture(scope="session")
def random_variables():
    """Makes a model's variables with every entry random, so that a misplaced bias shows."""

    def make(model, *inputs):
        rng = np.random.default_rng(1)
        shapes = jax.eval_shape(model.init, jax.random.key(0), *inputs)["params"]
        return {"params": jax.tree.map(lambda leaf: np.float32(rng.normal(0, 0.4, leaf.shape)), shapes)}

    return make
