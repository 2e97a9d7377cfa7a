import hypothesis
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import strategies as st

from jgraphatk.defenses import chain, jaccard, noise, prune, purify, rdlf, robust, screen
from jgraphatk.defenses.ranks import quantiles
from jgraphatk.errors import InputError, SettingError
from jgraphatk.graph import Injection, inject, make_graph, to_arrays
from jgraphatk.graph.arrays import to_host
from jgraphatk.models.gnn_guard import GnnGuard
from jgraphatk.models.rgat import Rgat
from jgraphatk.settings.defenses import LINK_DEFENSES, DefenseConfig, LinkDefenseConfig
from tests.defenses.oracles import dense, unit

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
PURIFIERS = [name for name, phases in PHASES.items() if any(phases)]


def defense_of(name):
    return LinkDefenseConfig(defense=name).bind("defense")()


def purifier_of(name):
    return defense_of(name).training or defense_of(name).inference


def bridges(graph):
    edges = np.stack([np.arange(12), graph.num_nodes + np.arange(12) // 2], 1)
    return Injection((graph.features[:6] + graph.features[100:106] + graph.features[150:156]).sign(), edges)


def with_bridges(graph):
    return inject(to_arrays(graph), bridges(graph))


def continuous(graph):
    features = graph.features.copy()
    features.data = np.random.default_rng(0).uniform(1, 5, features.nnz).astype(np.float32)
    return graph.replace(features=features)


def edges_of(graph):
    return to_host(graph).edges.tolist()


def matrices(graph):
    return np.hstack([dense(graph.adjacency), dense(graph.features)])


@pytest.mark.parametrize("name", LINK_DEFENSES)
def test_each_defence_acts_in_its_phases(name):
    assert (defense_of(name).training is not None, defense_of(name).inference is not None) == PHASES[name]


@pytest.mark.parametrize("name", PURIFIERS)
def test_a_purifier_does_the_same_to_blocks_and_to_a_graph_laid_out_anew(name, small_graph):
    purifier, blocks = purifier_of(name), with_bridges(small_graph)
    keys = jax.random.split(KEY)
    batch = jax.jit(jax.vmap(purifier, (0, None)))(keys, blocks)
    for index, key in enumerate(keys):
        result = jax.tree.map(lambda part, index=index: part[index], batch)
        expected = purifier(key, inject(small_graph, bridges(small_graph)))
        np.testing.assert_array_equal(dense(result.adjacency), dense(result.adjacency).T)
        assert np.isin(matrices(result), (0, 1)).all() and (matrices(result) != matrices(blocks)).any()
        np.testing.assert_array_equal(matrices(result), matrices(expected))


@pytest.mark.parametrize("name", PURIFIERS)
def test_gradients_reach_the_fake_nodes_and_are_finite_at_zero(name, small_graph):
    fakes = bridges(small_graph)
    features, weights = fakes.features.toarray(), np.ones(12, np.float32)
    features[0], weights[[2, 3, 4]] = 0, 0

    def loss(features, weights):
        relaxed = inject(small_graph, fakes.replace(features=features, weights=weights))
        graph = purifier_of(name)(KEY, relaxed)
        # Only the noise changes features. The others' gradient to them must come through the edges.
        return (graph.features if name == "noise" else graph.adjacency).row_sums().sum()

    to_features, to_weights = jax.jit(jax.grad(loss, (0, 1)))(features, weights)
    assert np.isfinite(to_features).all() and np.isfinite(to_weights).all()
    assert to_features.any() == (name != "rdlf") and to_weights.any() == (name != "noise")


def test_ascent_brings_a_pruned_edge_back():
    graph, edges = make_graph([(0, 1)], [[1, 1, 0], [1, 1, 0]]), np.array([(0, 2)])

    @jax.jit
    @jax.value_and_grad
    def degree(row):
        return prune().inference(KEY, inject(graph, Injection(row, edges))).adjacency.row_sums()[2]

    row = jnp.array([[0.0, 0.0, 1.0]])
    before, slope = degree(row)
    assert (before, degree(row + 0.1 * slope)[0]) == (0, 1)


@pytest.mark.parametrize("name", ["purify", "noise", "jaccard", "prune"])
def test_defences_that_need_features_refuse_a_graph_without_any(name):
    with pytest.raises(SettingError, match=f"{name} judges by the nodes' features"):
        purifier_of(name)(KEY, make_graph([(0, 1), (1, 2)]))


@pytest.mark.parametrize("model", [GnnGuard, Rgat])
def test_so_do_the_models_that_compare_features(model):
    with pytest.raises(SettingError, match="has none"):
        model(2).init(KEY, to_arrays(make_graph([(0, 1), (1, 2)])))


@pytest.mark.parametrize(
    "defense, name, value",
    [
        (purify, "defense_rate", 2),
        (noise, "defense_rate", -0.1),
        (rdlf, "defense_rate", float("nan")),
        (rdlf, "ensemble_size", 2.5),
        (prune, "similarity_threshold", 10),
        (jaccard, "similarity_threshold", "low"),
        (screen, "screen_threshold", -1),
        (screen, "screen_threshold", None),
        (robust, "neighbor_groups", 1),
    ],
)
def test_bad_settings_are_refused(defense, name, value):
    with pytest.raises(InputError, match=name):
        defense(**{name: value})


def test_settings_reach_only_their_own_defence():
    assert DefenseConfig(defense="rdlf").bind("defense")().members == 5
    assert DefenseConfig(defense="rdlf", ensemble_size=2).bind("defense")().members == 2
    with pytest.raises(InputError, match="no effect"):
        DefenseConfig(defense="prune", defense_rate=0.1)
    with pytest.raises(InputError, match="unknown"):
        DefenseConfig(defense="robust")


@hypothesis.given(st.integers(0, 2**16), st.sampled_from([0, 0.3, 0.9]))
def test_quantiles_match_numpy(seed, missing):
    rng = np.random.default_rng(seed)
    values = np.where(rng.random(40) < missing, np.nan, rng.exponential(size=40).round(1))
    values[0] = 0
    found = jax.jit(quantiles)(values, 0.5, 0.9)
    np.testing.assert_allclose(found, np.nanquantile(values, [0.5, 0.9]), atol=1e-5)


@hypothesis.given(st.integers(0, 2**16), st.sampled_from([1e-30, 1.0, 1e30]), st.floats(0, 0.5))
def test_pruning_matches_dense_similarities(seed, scale, threshold):
    rng = np.random.default_rng(seed)
    rows = scale * rng.normal(size=(12, 20)) * (rng.random((12, 20)) < 0.15)
    edges, held = rng.integers(12, size=(rng.integers(20), 2)), rows != 0
    cases = [
        (prune, rows, unit(rows) @ unit(rows).T > threshold + 1e-6),
        (
            jaccard,
            held,
            (held[None] & held[:, None]).sum(2) / (held[None] | held[:, None]).sum(2).clip(1)
            >= threshold - 1e-6,
        ),
    ]
    for defense, features, kept in cases:
        graph = make_graph(edges, features, scale_features="no")
        pruned = defense(similarity_threshold=threshold).training.purify(KEY, to_arrays(graph))
        np.testing.assert_array_equal(dense(pruned.adjacency), graph.adjacency.toarray() * kept)


def test_pruning_by_hand():
    # Along the path, the Jaccard similarities are 1/3, 0 and 0, and the cosines 1/2, 0 and 0.
    graph = make_graph([[0, 1], [1, 2], [2, 3]], [[1, 1, 0], [0, 1, 1], [1, 0, 0], [0, 0, 0]])
    for defense in (jaccard(), prune(), jaccard(similarity_threshold=1 / 3)):
        assert edges_of(defense.training(KEY, graph)) == [[0, 1]]
    for defense in (jaccard(similarity_threshold=0.34), prune(similarity_threshold=0.5)):
        with pytest.raises(InputError, match="every edge"):
            defense.inference(KEY, graph)


def test_jaccard_compares_continuous_features_by_cosine():
    graph = make_graph([[0, 1], [0, 2]], [[1, 2], [2, 1], [-1, -2]])
    assert edges_of(jaccard().training(KEY, graph)) == [[0, 1]]


@pytest.mark.parametrize("rate", [0, 0.02, 0.2])
def test_purify_swaps_exactly_the_extreme_pairs(rate, small_graph):
    before, count = np.triu(small_graph.adjacency.toarray()), round(rate * len(small_graph.edges))
    after = np.triu(dense(purify(defense_rate=rate).training(KEY, small_graph).adjacency))
    cosines = (rows := unit(small_graph.features.toarray())) @ rows.T
    lowest, highest = np.sort(cosines[before > 0])[:count], np.sort(-cosines[np.triu(before == 0, 1)])[:count]
    np.testing.assert_allclose(np.sort(cosines[after < before]), lowest, atol=1e-6)
    np.testing.assert_allclose(np.sort(-cosines[after > before]), highest, atol=1e-6)


def test_purify_refuses_what_it_cannot_do(small_graph):
    with pytest.raises(InputError, match="bipartite"):
        purify().training(KEY, small_graph.replace(sides=np.arange(200) < 100))
    with pytest.raises(InputError, match="at most 250,000 nodes"):
        purify().training(KEY, make_graph([[0, 1]], np.ones((250_001, 1))))


def test_purify_adds_what_pairs_there_are():
    graph = make_graph([(0, 1), (0, 2), (0, 3), (1, 2), (1, 3)], [[1, 0], [0, 1], [1, 1], [1, 1]])
    purified = dense(purify(defense_rate=0.4).training(KEY, graph).adjacency)
    assert (purified[0, 1], purified[2, 3], purified.sum(), purified.trace()) == (0, 1, 8, 0)


def test_noise_flips_zeros_and_ones_alike(small_graph):
    before, after = small_graph.features.toarray(), dense(noise().inference(KEY, small_graph).features)
    flipped = after != before
    assert np.isin(after, (0, 1)).all()
    assert flipped[before == 0].mean() == pytest.approx(0.1, abs=0.01)
    assert flipped[before == 1].mean() == pytest.approx(0.1, abs=0.02)
    assert flipped.any(0).all() and flipped.any(1).all()


def test_noisy_rows_can_be_compared(small_graph):
    noisy = chain(noise(), prune(similarity_threshold=0.2)).inference(KEY, small_graph)
    rows = unit(dense(noisy.features))
    expected = small_graph.adjacency.toarray() * (rows @ rows.T > 0.2 + 1e-6)
    np.testing.assert_array_equal(dense(noisy.adjacency), expected)


def test_continuous_noise_has_the_nodes_scale():
    rows = np.repeat([[0.01], [100.0]], 20_000, axis=1) * (np.arange(20_000) % 2)
    change = dense(noise().inference(KEY, make_graph([], rows, scale_features="no")).features) - rows.astype(
        "f"
    )
    np.testing.assert_allclose((change != 0).mean(1), 0.1, atol=0.01)
    np.testing.assert_allclose([row[row != 0].std() for row in change], [0.01, 100], rtol=0.06)


@pytest.mark.parametrize("prepare", [lambda graph: graph, continuous])
def test_a_rows_noise_depends_on_its_id_and_the_key_alone(prepare, small_graph):
    graph, purifier = prepare(small_graph), noise().inference
    fakes = bridges(graph)
    clean = dense(noise().inference(KEY, graph).features)
    triggered = dense(purifier(KEY, with_bridges(graph)).features)
    np.testing.assert_array_equal(triggered[:200], clean)
    assert (triggered[200:] != fakes.features.toarray()).any()
    on_two_devices = inject(to_arrays(graph, devices=2), fakes.replace(features=fakes.features.toarray()))
    assert (dense(purifier(jax.random.key(1), graph).features) != clean).any()
    np.testing.assert_allclose(dense(purifier(KEY, on_two_devices).features), triggered, atol=1e-5)


def test_noise_past_32_bits_and_past_its_limit():
    graph = make_graph([], sp.eye_array(100_000))
    counts = noise(defense_rate=1e-5).inference(KEY, graph).features.row_sums()
    assert counts[50_000:].sum() == pytest.approx(100_000, rel=0.01)
    for rate in (0.0, 1e-30):
        assert (noise(defense_rate=rate).inference(KEY, graph).features.row_sums() == 1).all()
    with pytest.raises(InputError, match="lower `defense_rate`"):
        noise().inference(KEY, graph)


def test_rdlf_drops_an_exact_count_uniformly(small_graph):
    rows, columns, weights = to_arrays(small_graph).adjacency.entries()
    draws = jax.vmap(rdlf(defense_rate=0.25).training, (0, None))(
        jax.random.split(KEY, 200), to_arrays(small_graph)
    )
    dropped = np.asarray(draws.adjacency.values)[:, (rows < columns) & (weights > 0)] == 0
    assert (dropped.sum(1) == round(0.25 * len(small_graph.edges))).all()
    assert dropped.mean(0).std() == pytest.approx(np.sqrt(0.25 * 0.75 / 200), rel=0.15)


def test_rdlf_drops_nearly_the_same_edges_from_an_attacked_graph(small_graph):
    purifier = rdlf(defense_rate=0.25).training
    clean, attacked = (dense(purifier(KEY, g).adjacency) for g in (small_graph, with_bridges(small_graph)))
    assert (clean != attacked[:200, :200]).sum() <= 2 * 3


@pytest.mark.parametrize("name", ["noise", "rdlf", "screen"])
def test_wide_numbers_change_nothing(name, small_graph):
    expected = matrices(purifier_of(name)(KEY, small_graph))
    with jax.enable_x64(True):
        np.testing.assert_array_equal(matrices(purifier_of(name)(KEY, small_graph)), expected)
