import jax
import jax.numpy as jnp
import numpy as np

from jgraphatk.attacks.injection import imgia_e2
from jgraphatk.attacks.injection.greedy import greedy
from jgraphatk.attacks.injection.moves import local_gains
from jgraphatk.graph import inject, make_graph, to_arrays

KEY = jax.random.key(0)


def test_moves_far_apart_get_their_exact_gains_and_near_ones_share_theirs():
    path = to_arrays(make_graph([(u, u + 1) for u in range(19)], np.eye(20))).adjacency
    change = np.zeros(20, np.float32)
    change[1:6], change[10:17] = [1, 2, 3, 4, 5], [1, 1, 1, -10, 1, 1, 1]
    gains = jax.jit(local_gains)(path, change, jnp.array([3, 12, 14, 4]), jnp.array([1.0, 1, 1, 0]))
    np.testing.assert_allclose(gains, [15, -2, -2, 0], rtol=1e-5)


def test_it_gains_ground_and_beats_the_relaxed_attack(small_graph, problem):
    def errors(injection):
        predicted = problem.victim.logits(inject(small_graph, injection)).argmax(1)[: small_graph.num_nodes]
        return (predicted != small_graph.labels)[np.asarray(problem.is_target)].sum()

    found = greedy(KEY, problem)
    assert errors(found) >= errors(imgia_e2(KEY, problem))
    assert found.losses[-1] < found.losses[0] - 0.1


def test_the_homophily_term_makes_the_fake_nodes_fit_in(small_graph, problem):
    plain, careful = (
        inject(small_graph, greedy(KEY, problem, **weight)).homophily[small_graph.num_nodes :]
        for weight in ({}, {"homophily_weight": 5.0})
    )
    assert careful.mean() > plain.mean() + 0.2
