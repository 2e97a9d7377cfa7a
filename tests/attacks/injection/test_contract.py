"""What every injection attack promises."""

import functools
import inspect
import operator

import jax
import networkx as nx
import numpy as np
import pytest

from jgraphatk import data
from jgraphatk.attacks.injection import make_problem
from jgraphatk.graph import check_injection, inject, injection_budget, split_nodes
from jgraphatk.settings.inject import INJECTION_ATTACKS

KEY = jax.random.key(0)
NAMES = [name for name in INJECTION_ATTACKS if name not in ("none", "worst")]


@functools.cache
def compiled(name):
    method = INJECTION_ATTACKS[name]
    quick = {"attack_steps": 12} if "attack_steps" in method.defaults else {}
    return jax.jit(functools.partial(method.load(), **{**method.defaults, **quick}))


@pytest.mark.parametrize("name", NAMES)
def test_under_jit_it_is_repeatable_within_budget_and_traced(name, small_graph, problem):
    injection = compiled(name)(KEY, problem)
    check_injection(small_graph, injection, problem.budget)
    assert len(injection.used_edges()) > 0 and injection.sparse_features().nnz > 0
    if name != "random":
        steps = {"tdgia": 4 * 12, "greedy": 2, "afgsm": 4, "lpgia": 4}.get(name, 12)
        assert injection.losses.shape == (steps,) and np.isfinite(injection.losses).all()
        assert np.ptp(injection.losses) > 0
    if jax.default_backend() == "cpu":  # An accelerator adds in any order.
        jax.tree.map(np.testing.assert_array_equal, injection, compiled(name)(KEY, problem))


@pytest.mark.parametrize("name", NAMES)
def test_under_vmap_it_keeps_a_graph_bipartite_and_spends_its_edges(name, signed_graph, narrow_problem):
    batch = jax.device_get(jax.vmap(compiled(name), (0, None))(jax.random.split(KEY), narrow_problem))
    for index in range(2):
        injection = jax.tree.map(operator.itemgetter(index), batch)
        check_injection(signed_graph, injection, narrow_problem.budget)
        assert nx.is_bipartite(nx.Graph(inject(signed_graph, injection).edges.tolist()))
        assert injection.sparse_features().nnz > 0
        # AFGSM makes only the links that gain.
        assert len(injection.used_edges()) >= (4 if name == "afgsm" else narrow_problem.budget.edges)


@pytest.mark.parametrize("name", NAMES)
def test_it_lowers_for_accelerators(name, problem):
    compiled(name).trace(KEY, problem).lower(lowering_platforms=("cuda", "tpu"))


@pytest.mark.parametrize("name", NAMES)
def test_the_library_and_the_command_line_have_the_same_defaults(name):
    method = INJECTION_ATTACKS[name]
    assert (inspect.unwrap(method.load()).__kwdefaults__ or {}) == method.defaults


@pytest.mark.parametrize("name", ["imgia", "gnia", "greedy"])
def test_many_fake_nodes_need_no_array_of_fakes_by_reals(name, problem):
    graph = data.synthetic(40_000, mean_degree=2, features=96, classes=3, words_per_node=4)
    budget = injection_budget(graph, nodes=2000)
    large = make_problem(problem.victim, graph, split_nodes(jax.random.key(0), graph), budget)
    memory = compiled(name).lower(jax.random.key(0), large).compile().memory_analysis()
    assert memory.temp_size_in_bytes < 4 * budget.nodes * graph.num_nodes
