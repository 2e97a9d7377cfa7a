import jax
import jax.numpy as jnp
import numpy as np

from jgraphatk import models
from jgraphatk.attacks.injection import make_problem
from jgraphatk.attacks.injection.nipa import ReplayBuffer, nipa, q_targets
from jgraphatk.attacks.injection.nipa_environment import State
from jgraphatk.graph import Budget, NodeSplit, check_injection, make_graph
from jgraphatk.training import Classifier

START = State(jnp.zeros(3, int), jnp.zeros(3, int), jnp.zeros(3, bool), jnp.array([2, 2]))


def test_only_the_third_action_is_rewarded_and_the_last_move_has_no_future():
    best = jnp.array([[9.0, 1, 2], [9, 3, 4]])
    found = q_targets(best, jnp.array([10.0, 10]), jnp.array([1.0, -1]), jnp.array([False, True]))
    np.testing.assert_allclose(found, [[0.9, 1.8, 10], [2.7, 3.6, -1]], rtol=1e-6)


def test_a_link_is_made_once_but_the_label_still_changes(problem):
    state = START
    for turn, move in enumerate(jnp.array([[1, 7, 0], [1, 7, 1], [0, 7, 0]])):
        state = state.after(problem, turn, move)
    assert (state.is_made.tolist(), state.labels.tolist()) == ([True, False, True], [0, 1])


def test_a_replayed_state_holds_the_earlier_moves_of_its_own_episode():
    moves = jnp.array([[0, 1, 0], [0, 2, 0], [0, 3, 0], [1, 4, 0], [1, 5, 1], [0, 6, 1]])
    state = ReplayBuffer(moves, jnp.ones(6, bool), jnp.zeros(6)).state(START, 5)
    assert (state.reals[state.is_made].tolist(), state.labels.tolist()) == ([4, 5], [2, 1])


def test_it_learns_to_link_to_the_few_nodes_that_a_link_can_flip():
    # All nodes are of class 0, the first ten only just, and the box makes every fake row speak for class 1.
    features = np.zeros((50, 2))
    features[:, 0] = np.where(np.arange(50) < 10, 1, 30)
    graph = make_graph([(48, 49)], features, np.zeros(50, int), scale_features="no")
    layer = {"kernel": jnp.eye(2), "bias": jnp.zeros(2)}
    weights = {"layer_0": layer | {"kernel": jnp.diag(jnp.array([0.5, 4.0]))}, "layer_1": layer}
    split = NodeSplit(np.array([48]), np.array([49]), np.arange(48))
    budget = Budget(nodes=4, edges=4, features=8, max_degree=1, low=0.9, high=1, binary=False)
    problem = make_problem(Classifier(models.gcn(2, hidden=2), {"params": weights}), graph, split, budget)

    injection = jax.device_get(nipa(jax.random.key(0), problem, attack_steps=400))
    check_injection(graph, injection.replace(labels=None), budget)
    assert len({node for node in injection.used_edges()[:, 0] if node < 10}) == 4  # By chance, 1 in 1,000.
