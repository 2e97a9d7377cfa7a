import hypothesis
import jax
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import strategies as st

from jgraphatk.attacks.backdoor.homophily import homophily_bridges
from jgraphatk.defenses import noise, purify, similarity
from jgraphatk.defenses.pruning import jaccard, prune
from jgraphatk.defenses.rdlf import drop_random_edges
from jgraphatk.errors import InputError
from jgraphatk.graph import inject, make_graph
from jgraphatk.graph.pairs import is_among, unique_pairs
from jgraphatk.settings.defenses import LINK_DEFENSES, DefenseConfig, LinkDefenseConfig

KEY = jax.random.key(0)

# Which of (training, inference) each defence changes.
PHASES = {
    "none": (False, False),
    "purify": (True, False),
    "noise": (False, True),
    "jaccard": (True, True),
    "prune": (True, True),
    "rdlf": (True, True),
    "screen": (True, True),
    "robust": (False, False),
}


def with_bridges(graph):
    return inject(graph, homophily_bridges(KEY, graph, np.arange(12).reshape(6, 2)))


def continuous(graph):
    features = graph.features.copy()
    features.data = np.random.default_rng(0).uniform(1, 5, features.nnz).astype(np.float32)
    return graph.replace(features=features)


def dense_cosines(graph):
    rows = graph.features.toarray().astype(float)
    rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-300)
    return rows @ rows.T


@pytest.mark.parametrize("name", LINK_DEFENSES)
def test_every_defence_keeps_the_nodes_and_knows_nothing_of_the_attack(name, small_graph):
    graph = with_bridges(small_graph)
    before = graph.replace().digest
    disguised = graph.replace(num_fake_nodes=0, labels=np.zeros_like(graph.labels))
    defense = LinkDefenseConfig(defense=name).bind("defense")()
    for purifier, acts in zip((defense.training, defense.inference), PHASES[name], strict=True):
        result = purifier(KEY, graph)
        assert (result.digest != before) == acts
        assert (result.features.shape, result.num_fake_nodes) == (graph.features.shape, 6)
        assert result.features.dtype == np.float32 and result.features.data.all()
        np.testing.assert_array_equal(result.edges, unique_pairs(result.edges))
        assert purifier(KEY, disguised).replace(labels=graph.labels).digest == result.digest
    assert graph.replace().digest == before


def test_settings_reach_only_their_own_defence():
    assert DefenseConfig(defense="rdlf").bind("defense")().members == 5
    assert DefenseConfig(defense="rdlf", ensemble_size=2).bind("defense")().members == 2
    with pytest.raises(InputError, match="no effect"):
        DefenseConfig(defense="prune", defense_rate=0.1)
    with pytest.raises(InputError, match="unknown"):
        DefenseConfig(defense="robust")


@hypothesis.given(st.integers(0, 2**16), st.sampled_from([1e-30, 1.0, 1e30]))
def test_edge_similarities_match_dense_ones(seed, scale):
    rng = np.random.default_rng(seed)
    rows = scale * rng.normal(size=(12, 5)) * (rng.random((12, 5)) < 0.3)
    graph = make_graph(rng.integers(12, size=(rng.integers(30), 2)), rows, scale_features="no")
    u, v = graph.edges.T
    held = rows != 0
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(similarity, "_ENTRIES_AT_ONCE", 7)
        cosines, jaccards = similarity.edge_cosines(graph), similarity.edge_jaccards(graph)
    np.testing.assert_allclose(cosines, dense_cosines(graph)[u, v], atol=1e-6)
    np.testing.assert_allclose(jaccards, (held[u] & held[v]).sum(1) / (held[u] | held[v]).sum(1).clip(1))


def test_pruning_by_hand():
    # Along the path, the Jaccard similarities are 1/3, 0 and 0, and the cosines 1/2, 0 and 0.
    graph = make_graph([[0, 1], [1, 2], [2, 3]], [[1, 1, 0], [0, 1, 1], [1, 0, 0], [0, 0, 0]])
    for defense in (jaccard(), prune(), jaccard(similarity_threshold=1 / 3)):
        assert defense.training(KEY, graph).edges.tolist() == [[0, 1]]
    for defense in (jaccard(similarity_threshold=0.34), prune(similarity_threshold=0.5)):
        with pytest.raises(InputError, match="every edge"):
            defense.inference(KEY, graph)


def test_jaccard_compares_continuous_features_by_cosine():
    graph = make_graph([[0, 1], [0, 2]], [[1, 2], [2, 1], [-1, -2]])
    assert jaccard().training(KEY, graph).edges.tolist() == [[0, 1]]


def test_purify_swaps_exactly_the_extreme_pairs(small_graph):
    graph, count = small_graph, round(0.2 * len(small_graph.edges))
    edges, cosines = purify.rewire_by_cosine(KEY, graph, 0.2).edges, dense_cosines(graph)
    dropped, added = graph.edges[~is_among(graph.edges, edges)], edges[~is_among(edges, graph.edges)]
    non_edges = np.nonzero(np.triu(graph.adjacency.toarray() == 0, 1))
    lowest, highest = np.sort(cosines[*graph.edges.T])[:count], np.sort(cosines[non_edges])[-count:]
    np.testing.assert_allclose(np.sort(cosines[*dropped.T]), lowest, atol=1e-6)
    np.testing.assert_allclose(np.sort(cosines[*added.T]), highest, atol=1e-6)


def test_purify_refuses_what_it_cannot_do(small_graph):
    with pytest.raises(InputError, match="bipartite"):
        purify.purify().training(KEY, small_graph.replace(sides=np.arange(200) < 100))
    with pytest.raises(InputError, match="at most 250,000 nodes"):
        purify.purify().training(KEY, make_graph([[0, 1]], np.ones((250_001, 1))))


def test_noise_flips_zeros_and_ones_alike(small_graph, monkeypatch):
    expected = noise.perturb_features(KEY, small_graph, 0.1)
    monkeypatch.setattr(noise, "_GAPS_AT_ONCE", 100)
    noisy = noise.perturb_features(KEY, small_graph, 0.1)
    before = small_graph.features.toarray()
    flipped = noisy.features.toarray() != before
    assert noisy.has_binary_features and noisy.digest == expected.digest
    assert flipped[before == 0].mean() == pytest.approx(0.1, abs=0.01)
    assert flipped[before == 1].mean() == pytest.approx(0.1, abs=0.02)
    assert flipped.any(0).all() and flipped.any(1).all()


def test_continuous_noise_has_the_nodes_scale():
    rows = np.repeat([[0.01], [100.0]], 20_000, axis=1) * (np.arange(20_000) % 2)
    change = noise.perturb_features(
        KEY, make_graph([], rows, scale_features="no"), 0.1
    ).features.toarray() - rows.astype("f")
    np.testing.assert_allclose((change != 0).mean(1), 0.1, atol=0.01)
    np.testing.assert_allclose([row[row != 0].std() for row in change], [0.01, 100], rtol=0.06)


@pytest.mark.parametrize("prepare", [lambda graph: graph, continuous])
def test_original_nodes_get_the_same_noise_with_and_without_triggers(prepare, small_graph):
    graph = prepare(small_graph)
    clean, triggered = (noise.perturb_features(KEY, g, 0.1).features for g in (graph, with_bridges(graph)))
    assert (clean != triggered[:200]).nnz == 0
    assert (triggered[200:] != with_bridges(graph).features[200:]).nnz > 0
    assert (clean != noise.perturb_features(jax.random.key(1), graph, 0.1).features).nnz > 0


def test_noise_past_32_bits_and_past_its_limit():
    graph = make_graph([], sp.eye_array(100_000))
    assert noise.perturb_features(KEY, graph, 1e-5).features[50_000:].nnz == pytest.approx(100_000, rel=0.01)
    for rate in (0.0, 1e-30):
        assert noise.perturb_features(KEY, graph, rate).digest == graph.digest
    with pytest.raises(InputError, match="lower --defense_rate"):
        noise.perturb_features(KEY, graph, 0.1)


def test_rdlf_drops_an_exact_count_uniformly(small_graph):
    edges = small_graph.edges
    draws = (drop_random_edges(jax.random.key(seed), small_graph, 0.25) for seed in range(200))
    dropped = np.stack([~is_among(edges, draw.edges) for draw in draws])
    assert (dropped.sum(1) == round(0.25 * len(edges))).all()
    assert dropped.mean(0).std() == pytest.approx(np.sqrt(0.25 * 0.75 / 200), rel=0.15)


def test_rdlf_drops_nearly_the_same_edges_from_an_attacked_graph(small_graph):
    clean, attacked = (
        drop_random_edges(KEY, g, 0.25).edges for g in (small_graph, with_bridges(small_graph))
    )
    assert (~is_among(clean, attacked)).sum() <= 3
