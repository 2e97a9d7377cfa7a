import jax
import numpy as np
import pytest

from jgraphatk import models
from jgraphatk.attacks.injection import make_problem
from jgraphatk.graph import injection_budget, make_graph, split_nodes, with_sides
from jgraphatk.settings import Schedule
from jgraphatk.training import fit_nodes


def _pose(graph, budget, **goal):
    split = split_nodes(jax.random.key(0), graph, train=0.2)
    victim = fit_nodes(jax.random.key(1), models.gcn(graph.num_classes), graph, split, Schedule(60, 0, 0.01))
    return make_problem(victim, graph, split, budget, **goal)


@pytest.fixture(scope="session")
def problem(small_graph):
    """Four fake nodes against a trained GCN, on binary features."""
    return _pose(small_graph, injection_budget(small_graph, 4))


@pytest.fixture(scope="session")
def signed_graph(small_graph):
    """Signed continuous features, and only the edges between a third of the nodes and the others."""
    features = small_graph.features.copy()
    signs = np.where(features.indices % 3, 1, -1)
    features.data = signs * np.random.default_rng(0).uniform(0.5, 1.5, features.nnz)
    sides = np.random.default_rng(0).random(200) < 1 / 3
    edges = small_graph.edges[np.not_equal(*sides[small_graph.edges].T)]
    return with_sides(make_graph(edges, features, small_graph.labels), sides)


@pytest.fixture(scope="session")
def narrow_problem(signed_graph):
    """A bipartite graph, a target class, predicted labels and a cap on the degree."""
    budget = injection_budget(signed_graph, 4, max_degree=4, edges_per_node=3)
    return _pose(signed_graph, budget, target_class=1, attacker_labels="predicted")
