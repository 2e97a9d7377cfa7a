import dataclasses

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from jgraphatk.errors import BudgetError, InputError
from jgraphatk.graph import (
    Budget,
    Injection,
    check_injection,
    dense_budget,
    flip_budget,
    inject,
    injection_budget,
    make_graph,
    share_of,
    to_arrays,
    to_jraph,
    trial_budget,
    usage,
    with_sides,
)
from jgraphatk.settings import InjectConfig

FEATURES = np.array([[1, 1, 0], [1, 0, 0], [0, 1, 1], [0, 0, 1]])
GRAPH = make_graph([(0, 1), (1, 2), (2, 3)], FEATURES, [0, 0, 1, 1])

# It uses all of BUDGET. The last row of its edges is unused.
INJECTION = Injection(
    features=np.float32([[1, 1, 0], [0, 0, 1]]),
    edges=np.array([(0, 4), (4, 2), (3, 5), (0, 0)]),
    weights=np.float32([1, 1, 1, 0]),
    labels=np.array([1, 0]),
    flipped_pairs=np.array([(0, 2), (3, 0)]),
)
BUDGET = Budget(nodes=2, edges=3, features=3, max_degree=2, flipped_pairs=2)


def with_edge(u, v):
    return {"edges": np.array([(0, 4), (4, 2), (u, v), (0, 0)])}


def with_value(value):
    return {"features": np.float32([[1, 1, 0], [0, 0, value]])}


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_an_injection_that_spends_its_whole_budget_passes(layout):
    injection = INJECTION.replace(features=layout(INJECTION.features))
    check_injection(GRAPH, injection, BUDGET)
    assert usage(injection) == {"injected_nodes": 2, "injected_edges": 3, "injected_features": 3}


@pytest.mark.parametrize(
    ("limit", "fault"),
    [
        ("nodes", "2 nodes, against a budget of 1"),
        ("edges", "3 edges, against a budget of 2"),
        ("features", "3 non-zero features, against a budget of 2"),
        ("max_degree", "2 edges on one node, against a budget of 1"),
        ("flipped_pairs", "2 flipped pairs, against a budget of 1"),
    ],
)
def test_every_limit_is_enforced(limit, fault):
    with pytest.raises(BudgetError, match=fault):
        check_injection(GRAPH, INJECTION, dataclasses.replace(BUDGET, **{limit: getattr(BUDGET, limit) - 1}))


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"features": np.ones((2, 4))}, "features of shape"),
        ({"edges": INJECTION.edges.T}, "e × 2 integers"),
        ({"edges": INJECTION.edges.astype(float)}, "e × 2 integers"),
        ({"weights": np.float32([1, 1, 0.5, 0])}, "one 0 or 1 per edge"),
        ({"weights": np.ones(3)}, "one 0 or 1 per edge"),
        (with_edge(3, 6), "does not exist"),
        (with_edge(-1, 5), "does not exist"),
        (with_edge(0, 3), "two original nodes"),
        (with_edge(4, 0), "repeated"),
        (with_edge(5, 5), "self-loop"),
        (with_edge(5, 4), "3 edges on one node"),
        (with_value(1.5), r"outside \[0, 1\]"),
        (with_value(-1), r"outside \[0, 1\]"),
        (with_value(np.nan), r"outside \[0, 1\]"),
        (with_value(0.5), "neither 0 nor 1"),
        ({"labels": np.array([0])}, "labels must"),
        ({"labels": np.array([0, 2])}, "labels must"),
        ({"flipped_pairs": np.array([(0, 5)])}, "pairs of original nodes"),
        ({"flipped_pairs": np.array([(1, 1)])}, "distinct pairs"),
        ({"flipped_pairs": np.array([(0, 2), (2, 0)])}, "distinct pairs"),
        ({"flipped_pairs": np.array([(2, 1)])}, "already an edge"),
    ],
)
def test_every_malformed_injection_is_caught(change, fault):
    with pytest.raises(BudgetError, match=fault):
        check_injection(GRAPH, INJECTION.replace(**change), BUDGET)


def test_continuous_data_allows_any_value_within_its_range():
    graph = make_graph(GRAPH.edges, FEATURES * [2.0, -0.5, 1.0], GRAPH.labels)
    budget = Budget.within_range(graph, nodes=2, edges=3, features=3, max_degree=2, flipped_pairs=2)
    check_injection(graph, INJECTION.replace(**with_value(-0.5)), budget)
    with pytest.raises(BudgetError, match=r"outside \[-0.5, 2\]"):
        check_injection(graph, INJECTION.replace(**with_value(2.01)), budget)


def test_the_injection_budget_follows_the_mean_degree_and_feature_count():
    budget = injection_budget(GRAPH, 3)  # Both means are 1.5.
    assert (budget.nodes, budget.edges, budget.features, budget.binary) == (3, 4, 4, True)
    capped = injection_budget(GRAPH, 3, max_degree=1)
    assert (capped.edges, capped.max_degree) == (3, 1)


def test_a_budget_that_rounds_to_zero_is_an_error_unless_zero_was_asked_for():
    assert (share_of(0.01, 4488, "rate", "edges"), share_of(0, 40, "rate", "edges")) == (45, 0)
    with pytest.raises(BudgetError, match="`rate=0.01` of 40 edges .* 0.025"):
        share_of(0.01, 40, "rate", "edges")
    with pytest.raises(BudgetError, match="no edge"):
        injection_budget(make_graph([(0, 1)], FEATURES), 1)


def test_a_trial_can_set_the_edges_per_fake_node():
    assert trial_budget(GRAPH, InjectConfig(fake_nodes=3)) == injection_budget(GRAPH, 3)
    assert trial_budget(GRAPH, InjectConfig(fake_nodes=3, edges_per_fake=4)).edges == 12


def test_the_dense_budget_frees_every_feature_within_its_box():
    config = InjectConfig(fake_nodes=2, feature_budget="dense")
    assert trial_budget(GRAPH, config) == Budget(2, 3, features=6, max_degree=4, low=0, high=1, binary=False)
    boxed = trial_budget(GRAPH, dataclasses.replace(config, feature_low=-2.0, feature_high=0.0))
    assert (boxed.low, boxed.high) == (-2, 0)


def test_zeros_count_as_values_in_a_box_that_excludes_them():
    budget = dense_budget(GRAPH, BUDGET, low=0.5)
    check_injection(GRAPH, INJECTION.replace(features=np.full((2, 3), 0.5)), budget)
    with pytest.raises(BudgetError, match=r"outside \[0.5, 1\]"):
        check_injection(GRAPH, INJECTION, budget)


@pytest.mark.parametrize(
    ("settings", "fault"),
    [
        ({"edges_per_fake": 5}, "exceeds the 4 nodes to link to"),
        ({"edges_per_fake": 3, "max_fake_degree": 2}, "exceeds `max_fake_degree=2`"),
        ({"feature_budget": "dense", "feature_low": 1.0}, r"\[1, 1\] is empty"),
        ({"feature_high": 2.0}, "feature_high.? has no effect"),
    ],
)
def test_an_impossible_budget_is_refused(settings, fault):
    with pytest.raises(InputError, match=fault):
        trial_budget(GRAPH, InjectConfig(fake_nodes=2, **settings))


def test_fake_nodes_may_not_outnumber_the_real_ones():
    assert trial_budget(GRAPH, InjectConfig(fake_nodes=4)).nodes == 4
    with pytest.raises(BudgetError, match="`fake_nodes=5` exceeds the graph's 4 nodes"):
        trial_budget(GRAPH, InjectConfig(fake_nodes=5))


@pytest.mark.parametrize(
    "make",
    [
        lambda: injection_budget(GRAPH, -2),
        lambda: injection_budget(GRAPH, 2.5),
        lambda: injection_budget(GRAPH, 2, max_degree=0),
        lambda: injection_budget(GRAPH, 2, edges_per_node=-1),
        lambda: dense_budget(GRAPH, BUDGET, high=np.inf),
        lambda: Budget(2, -1, 3, 2),
        lambda: Budget(2, 3, 3, 2, low=1, high=0),
    ],
)
def test_a_budget_that_makes_no_sense_is_refused(make):
    with pytest.raises(InputError, match="whole number|finite range"):
        make()


def test_features_that_are_all_zero_are_blamed_on_the_graph():
    with pytest.raises(InputError, match="every feature of the graph is 0"):
        injection_budget(GRAPH.replace(features=sp.csr_array((4, 3), dtype=np.float32)), 2)


BIPARTITE = with_sides(GRAPH, np.array([False, True, False, True]))


def test_on_a_bipartite_graph_a_fake_node_has_one_side_to_link_to():
    assert injection_budget(BIPARTITE, 3).max_degree == 2
    bridge = INJECTION.replace(edges=np.array([(0, 4), (4, 1), (3, 5), (0, 0)]))
    check_injection(BIPARTITE, bridge, dataclasses.replace(BUDGET, may_join_sides=True))
    with pytest.raises(BudgetError, match="two sides"):
        check_injection(BIPARTITE, bridge, BUDGET)


@given(st.sets(st.tuples(st.integers(0, 6), st.integers(5, 7)).filter(lambda e: e[0] < e[1]), max_size=5))
def test_exactly_the_injections_that_make_an_odd_cycle_are_refused(edges):
    graph = inject(BIPARTITE, Injection(np.ones((1, 3)), np.array([(1, 4)])))  # An earlier attack's node.
    injection = Injection(np.ones((3, 3)), np.array(sorted(edges), int).reshape(-1, 2))
    if nx.is_bipartite(nx.Graph([*graph.edges.tolist(), *edges])):
        check_injection(graph, injection, Budget(3, 5, 9, 5))
    else:
        with pytest.raises(BudgetError, match="two sides"):
            check_injection(graph, injection, Budget(3, 5, 9, 5))


def test_flipped_edges_need_a_budget_of_their_own():
    flips = INJECTION.replace(
        flipped_edges=np.array([(0, 1), (1, 3), (1, 3)]), flip_weights=np.array([1, 1, 0])
    )
    budget = dataclasses.replace(BUDGET, edge_flips=3)
    check_injection(GRAPH, flips, budget)
    for graph, injection, limits, fault in (
        (GRAPH, flips, BUDGET, "2 flipped edges, against a budget of 0"),
        (GRAPH, flips.replace(flip_weights=None), budget, "distinct pairs"),
        (GRAPH, flips.replace(flip_weights=np.array([1, 0.5, 0])), budget, "one 0 or 1"),
        (BIPARTITE, flips, budget, "two sides"),
    ):
        with pytest.raises(BudgetError, match=fault):
            check_injection(graph, injection, limits)


@pytest.mark.parametrize("convert", [to_jraph, to_arrays])
def test_any_form_of_the_graph_has_the_same_budgets_and_checks(convert):
    graph = convert(GRAPH)
    assert injection_budget(graph, 3) == Budget(3, 4, 4, 4)
    assert dense_budget(graph, BUDGET).features == 6
    check_injection(graph, INJECTION, BUDGET)
    with pytest.raises(BudgetError, match="already an edge"):
        check_injection(graph, INJECTION.replace(flipped_pairs=np.array([(2, 1)])), BUDGET)


@pytest.mark.parametrize("ratio, allowed", [(0.29, 29), (0.5, 50), (0.999, 99)])
def test_a_cap_is_the_ratio_of_the_clean_degree_rounded_down(ratio, allowed):
    graph = make_graph(np.stack(np.triu_indices(101, 1), 1))
    budget = flip_budget(graph, 100, ratio)

    def check(count):
        no_nodes = np.zeros((0, graph.num_features)), graph.edges[:0]
        check_injection(graph, Injection(*no_nodes, flipped_edges=graph.edges[:count]), budget)

    check(allowed)
    with pytest.raises(BudgetError, match=f"{allowed + 1} flips at node 0, against its cap of {allowed}"):
        check(allowed + 1)


@pytest.mark.parametrize(
    "flips, ratio, cause",
    [(0, None, "at least 1"), (4, None, "3 pairs"), (1, 0.5, "no pair"), (1, float("nan"), "finite")],
)
def test_budgets_of_flips_that_cannot_be_spent_are_refused(flips, ratio, cause):
    with pytest.raises(InputError, match=cause):
        flip_budget(make_graph([(0, 1), (1, 2)]), flips, ratio)
