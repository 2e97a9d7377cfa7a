"""What every attack that flips edges promises."""

import functools
import inspect
import math
import operator
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jgraphatk import data
from jgraphatk.attacks.flip import grbcd, make_problem, prbcd, random_flips, worst
from jgraphatk.attacks.losses import success_rate
from jgraphatk.errors import BudgetError, DivergedError
from jgraphatk.graph import (
    check_injection,
    flip_budget,
    inject,
    injection_budget,
    make_graph,
    split_nodes,
    with_sides,
)
from jgraphatk.models.graphs_tuple import refuse_gradient
from jgraphatk.settings.flip import FLIP_ATTACKS

KEY = jax.random.key(0)
NAMES = [name for name in FLIP_ATTACKS if name not in ("none", "worst")]


def quick(name):
    settings = {"lrbcd": {"attack_steps": 5}, "nettack": {"degree_test": False}}  # Few flips would pass it.
    return functools.partial(FLIP_ATTACKS[name].load(), **settings.get(name, {}))


@pytest.mark.parametrize("name", [name for name in NAMES if name not in ("lrbcd", "metattack")])
def test_it_spends_the_budget_and_adapted_flips_do_more_harm_than_random_ones(name, graph, problem):
    injection = quick(name)(KEY, problem)
    check_injection(graph, injection, problem.budget)
    assert len(injection.used_flips()) == 6
    if FLIP_ATTACKS[name].adapts:
        attacked, control = (inject(problem.graph, each) for each in (injection, random_flips(KEY, problem)))
        assert success_rate(problem, problem.victim(attacked)) > success_rate(
            problem, problem.victim(control)
        )


@pytest.mark.parametrize("name", [name for name in NAMES if name not in ("prbcd", "random")])
def test_under_jit_and_vmap_it_keeps_the_caps_and_the_two_sides(name, graph, split, problem):
    sides = np.arange(40) % 2 == 1
    edges = graph.edges[np.not_equal(*sides[graph.edges].T)]
    graph = with_sides(make_graph(edges, graph.features, graph.labels), sides)
    narrow = make_problem(problem.victim, graph, split, flip_budget(graph, 6, 0.5), target_class=1)
    batched = jax.jit(jax.vmap(lambda key: quick(name)(key, narrow))).trace(keys := jax.random.split(KEY))
    batched.lower(lowering_platforms=("cuda", "tpu"))
    batch = jax.device_get(batched.lower().compile()(keys))
    for index in range(2):
        injection = jax.tree.map(operator.itemgetter(index), batch)
        check_injection(graph, injection, narrow.budget)
        assert len(injection.used_flips()) >= 2


@pytest.mark.parametrize("name", NAMES)
def test_the_library_and_the_command_line_have_the_same_defaults(name):
    method = FLIP_ATTACKS[name]
    assert (inspect.unwrap(method.load()).__kwdefaults__ or {}) == method.defaults


def test_a_gradient_that_is_not_finite_is_an_error(problem):
    def victim(graph):
        degrees = graph.adjacency.row_sums()[:, None]
        return jnp.sqrt(degrees - degrees) * jnp.ones((1, 3))

    with pytest.raises(DivergedError, match="not finite"):
        grbcd(KEY, problem.replace(victim=jax.tree_util.Partial(victim)))


def test_worst_gets_round_a_model_without_a_gradient_and_says_so(graph, problem):
    def victim(graph):
        weights = refuse_gradient(graph.adjacency.entries().values)
        return problem.victim(graph.replace(adjacency=graph.adjacency.with_values(weights)))

    found = worst(KEY, problem.replace(victim=jax.tree_util.Partial(victim)))
    check_injection(graph, found, problem.budget)
    harms = found.race.harms
    assert found.race.masked_gradient and harms["prbcd"] == harms["grbcd"] == 0
    assert harms[found.race.winner] == max(harms.values()) >= harms["prbcd_imitation"] > harms["random"]


def test_budgets_that_an_attack_cannot_spend_are_refused(graph, problem):
    with pytest.raises(BudgetError, match="allows none"):
        prbcd(KEY, problem.replace(budget=injection_budget(graph, 1)))
    with pytest.raises(BudgetError, match="too small for 6 flips"):
        prbcd(KEY, problem, block_size=11)


@pytest.mark.parametrize("name", ["prbcd", "grbcd", "metattack", "nettack"])
def test_no_array_has_an_entry_for_every_pair(name, problem):
    graph = data.synthetic(50_000, mean_degree=2, features=24, classes=3, words_per_node=2)
    split = split_nodes(KEY, graph, train=0.002)
    large = make_problem(problem.victim, graph, split, flip_budget(graph, 2500))
    shapes = set(re.findall(r"\[([\d,]+)\]", str(jax.make_jaxpr(lambda key: quick(name)(key, large))(KEY))))
    assert 50_000 < max(math.prod(map(int, shape.split(","))) for shape in shapes) < 50_000**2 / 20
