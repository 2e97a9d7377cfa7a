import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jgraphatk.attacks.injection.tdgia import deal_targets, defectiveness, smooth_ascent, smooth_loss
from jgraphatk.graph import Budget

BUDGET = Budget(nodes=2, edges=8, features=4, max_degree=4, low=-1, high=3, binary=False)


def test_defectiveness(problem):
    scores = defectiveness(problem.replace(budget=BUDGET), jnp.zeros((200, 3)), jnp.arange(200.0))
    np.testing.assert_allclose(np.array(scores)[[0, 3]], [7 / 3 * 0.95, 7 / 3 * 0.25], rtol=1e-6)


def test_the_smooth_loss_is_flat_for_a_node_that_is_clearly_wrong():
    losses = smooth_loss(jnp.array([[0.0, 0], [0, 5]]), jnp.zeros(2, int))
    np.testing.assert_allclose(losses, [-((4 - np.log(2)) ** 2), 0], rtol=1e-6)


@pytest.mark.parametrize(("targets", "best"), [(20, range(12, 20)), (4, range(4))])
def test_each_fake_node_is_dealt_the_best_targets_in_the_proportions_of_their_classes(problem, targets, best):
    nodes = jnp.arange(200)
    problem = problem.replace(budget=BUDGET, labels=(nodes % 4 == 0).astype(int), is_target=nodes < targets)
    dealt = np.array(
        jax.jit(deal_targets, static_argnums=3)(jax.random.key(0), problem, 1.0 * nodes, 2, nodes >= 0)
    )
    assert set(dealt.ravel()) == set(best)
    assert [len(set(row)) for row in dealt] == [4, 4]
    assert (dealt % 4 == 0).sum(1).tolist() == [1, 1]


def test_smooth_ascent_finds_the_nearest_point_of_the_box():
    goal = jnp.array([[-5.0, 0.5, 9.0]])
    found = smooth_ascent(lambda rows: -((rows - goal) ** 2).sum(), jnp.zeros((1, 3)), BUDGET, 200)
    np.testing.assert_allclose(found.state, [[-1, 0.5, 3]], atol=0.01)
