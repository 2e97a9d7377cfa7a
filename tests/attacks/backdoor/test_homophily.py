import dataclasses
import threading
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest

from jgraphatk import models
from jgraphatk.attacks.backdoor import (
    fit_proxy,
    homophily_backdoor,
    homophily_bridges,
    least_likely_pairs,
    make_attacker,
)
from jgraphatk.attacks.backdoor.homophily import feature_probabilities
from jgraphatk.attacks.backdoor.proxy import Proxy, hold_out
from jgraphatk.errors import InputError
from jgraphatk.graph import check_injection, make_graph, split_links, to_arrays
from jgraphatk.graph.pairs import is_among, unique_pairs
from jgraphatk.models.decoders import MlpDecoder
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
    return homophily_bridges(KEY, graph, np.tile([0, 1], (count, 1)), **settings).sparse_features().toarray()


def test_the_papers_toy_probabilities():
    counts = np.float32([TOY_COUNTS, [0] * 6, [0, 1, 0, 0, 0, 0]])
    expected = [TOY_PROBABILITIES, [0] * 6, [0, 1, 0, 0, 0, 0]]
    np.testing.assert_allclose(feature_probabilities(counts, 0.3), expected, atol=5e-4)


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
    assert injection.features.tolist() == [[0, 0], [0, 1]]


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
    embeddings = np.asarray(attacker.proxy().embed(graph), float)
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
    np.testing.assert_array_equal(first.features, again.features)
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


@pytest.mark.parametrize("bipartite", [False, True])
def test_the_proxy_validates_on_edges_that_it_does_not_train_on_and_on_true_non_edges(small_graph, bipartite):
    graph, sides = small_graph, np.arange(200) % 4 == 1
    if bipartite:
        graph = graph.replace(edges=graph.edges[np.not_equal(*sides[graph.edges].T)], sides=sides)
    adjacency, edges, non_edges = hold_out(KEY, to_arrays(graph), 40)
    edges, non_edges = unique_pairs(edges), np.asarray(non_edges)
    assert len(edges) == len(graph.edges) * 5 // 85 and is_among(edges, graph.edges).all()
    rest = graph.replace(edges=graph.edges[~is_among(graph.edges, edges)])
    np.testing.assert_array_equal(adjacency @ np.eye(200, dtype=np.float32), rest.adjacency.toarray())
    assert len(unique_pairs(non_edges)) >= 38 and not is_among(non_edges, graph.edges).any()
    assert np.not_equal(*(sides[non_edges] if bipartite else non_edges).T).all()


def test_the_steps_compose_under_jit_and_vmap_with_the_graph_closed_over(attacker):
    graph, keys = attacker.graph, jax.random.split(KEY)

    def steps(key):
        pairs = least_likely_pairs(fit_proxy(key, graph, attacker.schedule), graph, 5)
        return homophily_bridges(key, graph, pairs)

    mapped, plain = jax.jit(jax.vmap(steps))(keys), steps(keys[1])
    jax.tree.map(lambda both, one: np.testing.assert_array_equal(both[1], one), mapped, plain)
    assert (mapped.edges[0] != mapped.edges[1]).any()


def test_the_proxy_is_trained_once_even_if_a_trace_asks_first(attacker):
    fresh = attacker.replace(proxy=attacker.proxy.replace(key=jax.random.key(5)))
    seen = []
    jax.eval_shape(lambda: seen.append(fresh.proxy()))
    assert fresh.proxy() is seen[0]
    assert np.isfinite(fresh.proxy().embed(attacker.graph)).all()


@pytest.mark.parametrize(
    ("count", "candidates"),
    [(-1, [(0, 1)]), (1.5, None), (2, [(0, 1)]), (1, [(0, 200)]), (1, np.eye(2, dtype=bool))],
    ids=str,
)
def test_the_search_refuses_counts_and_candidates_that_cannot_be(attacker, count, candidates):
    with pytest.raises(InputError):
        least_likely_pairs(attacker.proxy(), attacker.graph, count, candidates)


def test_the_search_of_all_pairs_refuses_what_it_would_rank_wrongly(attacker):
    proxy, graph = attacker.proxy(), attacker.graph
    with pytest.raises(InputError, match="decoder"):
        least_likely_pairs(proxy.replace(model=models.gae(decoder=MlpDecoder())), graph, 3)
    with pytest.raises(InputError, match="bipartite"):
        least_likely_pairs(proxy, graph.replace(sides=np.arange(200) < 100), 3)


def test_the_proxies_of_two_threads_train_side_by_side(attacker, monkeypatch):
    both_training = threading.Barrier(2, timeout=30)
    monkeypatch.setattr(Proxy, "fit", lambda proxy: both_training.wait())
    with ThreadPoolExecutor(2) as threads:
        assert sorted(threads.map(lambda _: attacker.proxy.replace()(), range(2))) == [0, 1]
