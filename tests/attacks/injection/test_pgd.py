import jax
import numpy as np

from jgraphatk.attacks.injection import pgd
from jgraphatk.graph import attach_edges, check_injection, dense_budget, inject


def test_a_step_moves_each_value_by_a_hundredth_of_the_box_along_the_gradients_sign(small_graph, problem):
    problem = problem.replace(budget=dense_budget(small_graph, problem.budget, -1, 1))
    start, moved = (
        pgd(jax.random.key(0), problem, attack_steps=steps, attack_loss="cross_entropy") for steps in (1, 2)
    )

    def loss(rows):
        logits = problem.victim(attach_edges(problem.graph, rows, start.edges, start.weights))
        return -(jax.nn.log_softmax(logits)[np.arange(200), problem.labels] * problem.is_target).sum()

    slope = jax.jit(jax.grad(loss))(start.features)
    np.testing.assert_allclose(moved.features - start.features, 0.02 * np.sign(slope), atol=1e-6)
    assert problem.is_target[moved.used_edges()[:, 0]].all()


def test_the_homophily_term_makes_fake_nodes_resemble_their_neighbours(small_graph, problem):
    def homophily(weight):
        injection = pgd(jax.random.key(0), problem, attack_steps=50, homophily_weight=weight)
        check_injection(small_graph, injection, problem.budget)
        return inject(small_graph, injection).homophily[200:].mean()

    assert homophily(10.0) > homophily(1e-6) + 0.2
