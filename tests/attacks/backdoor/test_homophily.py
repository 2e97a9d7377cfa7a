import dataclasses

import jax
import numpy as np
import pytest
import scipy.sparse as sp

from jgraphatk.attacks.backdoor import homophily_backdoor, homophily_bridges, make_attacker
from jgraphatk.attacks.backdoor.homophily import feature_probabilities
from jgraphatk.errors import InputError
from jgraphatk.graph import check_injection, make_graph, split_links
from jgraphatk.settings import LINK_SCHEDULE

KEY = jax.random.key(0)

# The paper's Table 2: nodes 0 and 1 have four neighbours each. Node 10 is two hops away and must not count.
TOY_COUNTS = np.array([10, 6, 4, 3, 1, 0])
TOY_PROBABILITIES = [1.000, 0.812, 0.671, 0.578, 0.300, 0.000]
TOY = make_graph(
    [(end // 6, end) for end in range(2, 10)] + [(9, 10)],
    np.vstack([np.arange(10)[:, None] < TOY_COUNTS, np.ones(6)]),
)


def many_bridges(graph, count=4000, **settings):
    return homophily_bridges(KEY, graph, np.tile([0, 1], (count, 1)), **settings).features.toarray()


def test_the_papers_toy_probabilities():
    counts = sp.csr_array(np.float32([TOY_COUNTS, [0] * 6, [0, 1, 0, 0, 0, 0]]))
    expected = [TOY_PROBABILITIES, [0] * 6, [0, 1, 0, 0, 0, 0]]
    np.testing.assert_allclose(feature_probabilities(counts, 0.3).toarray(), expected, atol=5e-4)


def test_bridges_on_the_toy_graph_draw_each_feature_independently_at_those_rates():
    features = many_bridges(TOY)
    np.testing.assert_allclose(features.mean(0), TOY_PROBABILITIES, atol=0.025)
    np.testing.assert_allclose(np.corrcoef(features[:, 1:5].T), np.eye(4), atol=0.06)
    assert np.unique(features).tolist() == [0, 1]
    assert not features[:, 5].any()


def test_the_floor_lifts_only_features_that_occur_nearby():
    assert (many_bridges(TOY, 20, p_floor=1.0) == [1, 1, 1, 1, 1, 0]).all()


def test_a_shared_neighbour_counts_once():
    graph = make_graph([(0, 2), (1, 2)], [[1, 0], [1, 0], [0, 1]])
    np.testing.assert_allclose(many_bridges(graph).mean(0), [1, np.log(2) / np.log(3)], atol=0.025)


def test_each_bridge_joins_its_own_pair_even_where_there_is_nothing_to_imitate():
    graph = make_graph([(3, 4)], [[0, 0], [0, 0], [0, 1], [1, 0], [1, 0]])
    injection = homophily_bridges(KEY, graph, np.array([(0, 1), (0, 2)]))
    assert sorted(map(sorted, injection.used_edges().tolist())) == [[0, 5], [0, 6], [1, 5], [2, 6]]
    assert injection.features.toarray().tolist() == [[0, 0], [0, 1]]


def test_on_continuous_data_a_value_is_the_mean_among_the_neighbours_that_have_it():
    graph = make_graph([(0, 2), (2, 3)], [[0.2, 0, 0], [0.4, -2, 0], [0.9, 0, 0], [5, 5, 5]])
    features = many_bridges(graph)
    np.testing.assert_allclose((features != 0).mean(0), [1, 0.5, 0], atol=0.025)
    np.testing.assert_allclose(features, (features != 0) * [0.5, -2, 0], rtol=1e-6)


@pytest.fixture(scope="module")
def attacker(small_graph):
    schedule = dataclasses.replace(LINK_SCHEDULE, max_epochs=20)
    return make_attacker(KEY, split_links(KEY, small_graph), 0.05, schedule)


def without_proxy(attacker, **changes):
    return dataclasses.replace(attacker, proxy=lambda: pytest.fail("the proxy was trained"), **changes)


@pytest.mark.parametrize("candidates", ["sampled", "all"])
def test_the_poisoned_pairs_are_those_that_brute_force_finds(attacker, candidates):
    graph, count = attacker.graph, attacker.num_pairs
    assert count == round(0.05 * len(graph.edges))
    embeddings = attacker.proxy().embed(graph).astype(float)
    non_edges = np.argwhere(np.triu(graph.adjacency.toarray() == 0, 1))
    pool = {"sampled": attacker.candidates, "all": non_edges}[candidates]
    expected = pool[np.argsort((embeddings @ embeddings.T)[*pool.T])[:count]]

    backdoor = homophily_backdoor(KEY, attacker, candidates=candidates)
    assert sorted(backdoor.poison.flipped_pairs.tolist()) == sorted(expected.tolist())
    check_injection(graph, backdoor.poison, backdoor.budget(graph, count))
    np.testing.assert_array_equal(backdoor.poison.edges.min(1).reshape(-1, 2), backdoor.poison.flipped_pairs)


def test_random_selection_needs_no_proxy_and_follows_the_key(attacker):
    first, again, other = (
        homophily_backdoor(jax.random.key(seed), without_proxy(attacker), selection="random").poison
        for seed in (0, 0, 1)
    )
    assert first.flipped_pairs.tolist() == again.flipped_pairs.tolist() != other.flipped_pairs.tolist()
    assert (first.features != again.features).nnz == 0
    assert (
        len(set(map(tuple, first.flipped_pairs)) & set(map(tuple, attacker.candidates))) == attacker.num_pairs
    )


def test_random_features_ignore_the_neighbourhood_in_poison_and_trigger_alike(attacker):
    graph = attacker.graph
    mean_count = round(graph.features.nnz / graph.num_nodes)
    guided, ablated = (
        homophily_backdoor(KEY, attacker, bridge_features=kind) for kind in ("homophily", "random")
    )
    pairs = guided.poison.flipped_pairs
    np.testing.assert_array_equal(ablated.poison.flipped_pairs, pairs)
    nearby = (graph.adjacency.toarray() + np.eye(graph.num_nodes))[pairs].sum(
        1
    ) @ graph.features.toarray() > 0
    for injection in (guided.poison, guided.trigger(KEY, graph, pairs)):
        assert nearby[injection.features.nonzero()].all()
    for injection in (ablated.poison, ablated.trigger(KEY, graph, pairs)):
        assert (injection.sparse_features().sum(1) == mean_count).all()
        assert nearby[injection.features.nonzero()].mean() == pytest.approx(nearby.mean(), abs=0.1)


def test_trigger_only_poisons_nothing_and_still_triggers(attacker):
    backdoor = homophily_backdoor(KEY, without_proxy(attacker, num_pairs=0))
    assert (backdoor.poison.num_nodes, len(backdoor.poison.planted_pairs())) == (0, 0)
    assert backdoor.trigger(KEY, attacker.graph, attacker.candidates[:3]).num_nodes == 3


def test_a_bipartite_graph_is_refused_before_any_training(attacker):
    bipartite = attacker.graph.replace(sides=np.arange(attacker.graph.num_nodes) < 100)
    with pytest.raises(InputError, match="bipartite"):
        homophily_backdoor(KEY, without_proxy(attacker, graph=bipartite))
