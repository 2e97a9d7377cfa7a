"""What every injection attack promises."""

import functools

import jax
import numpy as np
import pytest

from jgraphatk import data
from jgraphatk.attacks.injection import make_problem
from jgraphatk.graph import check_injection, inject, injection_budget, split_nodes
from jgraphatk.settings.inject import INJECTION_ATTACKS

NAMES = [name for name in INJECTION_ATTACKS if name != "none"]


@functools.cache
def compiled(name):
    method = INJECTION_ATTACKS[name]
    quick = {"attack_steps": 12} if "attack_steps" in method.defaults else {}
    return jax.jit(functools.partial(method.load(), **{**method.defaults, **quick}))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "case", [("small_graph", "problem"), ("signed_graph", "narrow_problem")], ids="-".join
)
def test_under_jit_it_is_repeatable_within_budget_and_leaves_the_graph_alone(name, case, request):
    graph, problem = map(request.getfixturevalue, case)
    injection = compiled(name)(jax.random.key(0), problem)

    check_injection(graph, injection, problem.budget)
    assert len(injection.used_edges()) > 0
    assert injection.sparse_features().nnz > 0
    attacked, n = inject(graph, injection), graph.num_nodes
    assert (attacked.adjacency != attacked.adjacency.T).nnz == 0
    assert (attacked.adjacency[:n, :n] != graph.adjacency).nnz == 0
    assert (attacked.features[:n] != graph.features).nnz == 0
    if jax.default_backend() == "cpu":  # An accelerator adds in any order.
        jax.tree.map(np.testing.assert_array_equal, injection, compiled(name)(jax.random.key(0), problem))


@pytest.mark.parametrize("name", NAMES)
def test_it_lowers_for_accelerators(name, problem):
    lowered = compiled(name).trace(jax.random.key(0), problem).lower(lowering_platforms=("cuda", "tpu"))
    assert "cpu_csr" not in lowered.as_text()


@pytest.mark.parametrize("name", ["imgia", "gnia", "greedy"])
def test_many_fake_nodes_need_no_array_of_fakes_by_reals(name, problem):
    graph = data.synthetic(40_000, mean_degree=2, features=96, classes=3, words_per_node=4)
    budget = injection_budget(graph, nodes=2000)
    large = make_problem(problem.victim, graph, split_nodes(jax.random.key(0), graph), budget)
    memory = compiled(name).lower(jax.random.key(0), large).compile().memory_analysis()
    assert memory.temp_size_in_bytes < 4 * budget.nodes * graph.num_nodes
