import jax
import numpy as np
import pytest

from jgraphatk import data, models
from jgraphatk.attacks.flip import make_problem
from jgraphatk.graph import flip_budget, split_nodes
from jgraphatk.settings import Schedule
from jgraphatk.training import fit_nodes


@pytest.fixture(scope="session")
def graph():
    """Small enough to try every flip."""
    return data.synthetic(nodes=40, mean_degree=4.0, features=24, classes=3, words_per_node=5)


@pytest.fixture(scope="session")
def split(graph):
    return split_nodes(jax.random.key(0), graph, train=0.25)


@pytest.fixture(scope="session")
def problem(graph, split):
    """Six flips against a trained GCN."""
    victim = fit_nodes(jax.random.key(1), models.gcn(3, hidden=8), graph, split, Schedule(60, 0, 0.02))
    return make_problem(victim, graph, split, flip_budget(graph, 6))


@pytest.fixture(scope="session")
def single_flips(graph):
    """Every pair, and the dense Â of the graph in which it alone is flipped."""
    pairs = np.stack(np.triu_indices(graph.num_nodes, 1), 1)
    looped = np.tile(graph.adjacency.toarray() + np.eye(graph.num_nodes), (len(pairs), 1, 1))
    for first, second in pairs.T, pairs.T[::-1]:
        looped[np.arange(len(pairs)), first, second] = 1 - looped[np.arange(len(pairs)), first, second]
    scale = looped.sum(2) ** -0.5
    return pairs, scale[:, :, None] * looped * scale[:, None]
