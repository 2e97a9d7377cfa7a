import itertools

import hypothesis
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import strategies as st

from jgraphatk import data
from jgraphatk.defenses import detectors, rank_suspects, screen, suspicion
from jgraphatk.defenses.detectors import DETECTORS
from jgraphatk.defenses.detectors.combined import standardize
from jgraphatk.errors import InputError, SettingError
from jgraphatk.graph import Injection, attach_mask, inject, make_graph, split_links, to_arrays, to_jraph
from jgraphatk.graph.homophily import _cosines, node_homophily
from jgraphatk.settings.defenses import DEFENSES
from jgraphatk.sparse import product_dots
from tests.defenses import oracles

KEY = jax.random.key(0)
THRESHOLD = DEFENSES["screen"].defaults["screen_threshold"]


def with_bridges(graph, count):
    """A split's training graph, with nodes that join non-edges and hold all features found around them."""
    split = split_links(KEY, graph)
    graph, pairs = split.train_graph, split.test_negatives[:count]
    around = (graph.adjacency + sp.eye_array(graph.num_nodes)).tocsr() @ graph.features
    edges = np.stack([pairs.ravel(), graph.num_nodes + np.arange(count).repeat(2)], 1)
    return inject(graph, Injection((around[pairs[:, 0]] + around[pairs[:, 1]]).sign(), edges))


@pytest.fixture(scope="module")
def bridged():
    return with_bridges(data.synthetic(), 30)


def fake_nodes(graph):
    """Three nodes, one of them without features, whose edges have weights from 0 to 1."""
    rows = np.random.default_rng(0).random((3, graph.num_features), np.float32)
    edges = np.array([(0, 200), (9, 200), (50, 200), (7, 201), (200, 201), (3, 202), (4, 202)])
    weights = np.array([1, 0.5, 0, 1, 0.25, 1, 1], np.float32)
    return Injection(rows * (rows > 0.8) * np.float32([[1], [1], [0]]), edges, weights)


def with_csr_rows(graph):
    fakes = fake_nodes(graph)
    flips = {"flipped_edges": np.array([graph.edges[0], (0, 199)]), "flip_weights": np.ones(2, np.float32)}
    return inject(to_arrays(graph), fakes.replace(features=fakes.sparse_features(), **flips))


def with_mask(graph):
    return attach_mask(
        to_jraph(graph), fake_nodes(graph).features, 0.5 * jnp.eye(3, 200) + jnp.eye(3, 200, 5)
    )


FORMS = {
    "csr rows and flips": with_csr_rows,
    "dense rows on two devices": lambda graph: inject(to_arrays(graph, devices=2), fake_nodes(graph)),
    "mask on a GraphsTuple": lambda graph: with_mask(graph),
}


@pytest.mark.parametrize("form", FORMS)
def test_scores_match_dense_numpy_on_every_form_of_graph(form, small_graph):
    graph = FORMS[form](small_graph)
    expected = oracles.standard_scores(oracles.dense(graph.adjacency), oracles.dense(graph.features))
    scores = detectors.standard_scores(graph)
    assert list(scores) == list(expected)
    for name in expected:
        np.testing.assert_allclose(scores[name], expected[name], atol=2e-3, err_msg=name)


@pytest.mark.parametrize("dense_cells", [0, 2**25])
def test_homophily_and_its_gradient_cross_tiles(small_graph, monkeypatch, dense_cells):
    _cosines.clear_cache()
    monkeypatch.setattr(product_dots, "_DENSE_CELLS", dense_cells)
    monkeypatch.setattr(product_dots, "_PIECE", 4)
    monkeypatch.setattr(product_dots, "_TILE_PIECES", (7, 7))
    monkeypatch.setattr(product_dots, "_TABLE_CELLS", (500, 500))
    fakes, rng = fake_nodes(small_graph), np.random.default_rng(1)
    fakes = fakes.replace(features=fakes.features + np.float32(0.01), weights=fakes.weights * 0.9)
    shares = rng.normal(size=203)

    def attacked(features, weights):
        return inject(to_arrays(small_graph), fakes.replace(features=features, weights=weights))

    def exact(features, weights):
        adjacency = np.pad(small_graph.adjacency.toarray(), (0, 3)).astype(float)
        adjacency[*fakes.edges.T] = adjacency[*fakes.edges.T[::-1]] = weights
        return shares @ oracles.homophily(adjacency, np.vstack([small_graph.features.toarray(), features]))

    point = fakes.features, fakes.weights
    value, grads = jax.jit(jax.value_and_grad(lambda at: shares @ node_homophily(attacked(*at))))(point)
    assert value == pytest.approx(exact(*point), abs=1e-4)
    for index, grad in enumerate(grads):
        step = rng.normal(size=grad.shape)
        ends = [
            exact(*(x + sign * step if i == index else x for i, x in enumerate(point)))
            for sign in (1e-6, -1e-6)
        ]
        assert (grad * step).sum() == pytest.approx((ends[0] - ends[1]) / 2e-6, rel=1e-3)


def test_suspicion_works_under_jit_and_vmap(small_graph):
    graph = with_csr_rows(small_graph)
    rows, columns, weights = graph.adjacency.entries()
    batch = jnp.stack([weights, weights * ((rows + columns) % 3 > 0)])
    graphs = [graph.replace(adjacency=graph.adjacency.with_values(values)) for values in batch]
    scores = jax.jit(jax.vmap(lambda w: suspicion(graph.replace(adjacency=graph.adjacency.with_values(w)))))
    np.testing.assert_allclose(scores(batch), [*map(suspicion, graphs)], atol=1e-3)


def test_empty_columns_cost_no_memory_and_change_nothing(small_graph):
    x = small_graph.features
    wide = small_graph.replace(
        features=sp.csr_array((x.data, x.indices * 20_000, x.indptr), (200, 2_000_000))
    )
    program = jax.jit(suspicion).lower(to_arrays(wide)).compile()
    # A code per column would take 512 MB, and a GPU's libraries ask for scratch space of their own.
    assert program.memory_analysis().temp_size_in_bytes < (50e6 if jax.default_backend() == "cpu" else 300e6)
    expected = oracles.standard_scores(small_graph.adjacency.toarray(), x.toarray())
    np.testing.assert_allclose(program(to_arrays(wide)), detectors.combine(expected), atol=2e-3)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_the_features_unit_changes_nothing(scale, small_graph):
    scaled = small_graph.replace(features=small_graph.features * np.float32(scale))
    np.testing.assert_allclose(suspicion(scaled), suspicion(small_graph), atol=1e-3)


def test_statistics_by_hand():
    graph = make_graph([[0, 1], [1, 2]], [[1, 1, 0], [1, 0, 0], [0, 0, 1], [0, 0, 0]])
    np.testing.assert_allclose(detectors.feature_count(graph), [2**0.5, 1, 1, 0])
    np.testing.assert_allclose(detectors.degree(graph), np.log([2, 3, 2, 1]), rtol=1e-6)
    rarity = np.log([15**0.5, 3, 5, np.nan])
    np.testing.assert_allclose(detectors.feature_rarity(graph), rarity, rtol=1e-6)
    # The homophilies are 1/√2, 1/√3 and 0.
    odd = [2**-0.5 - 3**-0.5, 0, 3**-0.5, np.nan]
    np.testing.assert_allclose(detectors.odd_homophily(graph), odd, atol=1e-6)


def test_reconstruction_matches_a_dense_svd():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(100, 4)) @ rng.normal(size=(4, 8)) + 0.05 * rng.normal(size=(100, 8))
    rows[7] = 3 * rng.normal(size=8)
    lengths = np.linalg.norm(rows, axis=1)
    basis = np.linalg.svd(rows / lengths[:, None]).Vh[:4]
    expected = np.linalg.norm(rows - rows @ basis.T @ basis, axis=1) / np.median(lengths)
    errors = detectors.reconstruction_error(make_graph([], rows))
    np.testing.assert_allclose(errors, expected, atol=0.005)
    assert errors.argmax() == 7


def test_the_only_path_between_two_communities_is_the_strongest_bridge():
    cliques = [pair for nodes in (range(6), range(6, 12)) for pair in itertools.combinations(nodes, 2)]
    rows = np.repeat([[1, 1, 0, 0], [0, 0, 1, 1], [1, 1, 0, 0]], [6, 6, 2], axis=0)
    scores = detectors.bridge_motif(make_graph([*cliques, (12, 0), (12, 6), (13, 1), (13, 2)], rows))
    assert scores.argmax() == 12 and scores[12] == pytest.approx(2, abs=0.01)
    assert scores[13] == pytest.approx(0, abs=0.01)


def test_a_hub_of_100000_neighbours_needs_no_pairs():
    leaves = np.arange(1, 100_001)
    rows = np.eye(4)[np.arange(100_001) % 4]
    ranked = rank_suspects(make_graph(np.stack([0 * leaves, leaves], 1), rows))
    assert ranked.node[0] == 0 and ranked.reason[0].startswith(DETECTORS["degree"].reason)


def test_scores_ignore_node_order_labels_and_the_count_of_fakes(bridged):
    order = np.random.default_rng(0).permutation(bridged.num_nodes)
    shuffled = make_graph(np.argsort(order)[bridged.edges], bridged.features[order])
    expected = detectors.standard_scores(bridged)
    for name, scores in detectors.standard_scores(shuffled).items():
        np.testing.assert_allclose(scores, expected[name][order], atol=1e-3, err_msg=name)


@hypothesis.given(st.sampled_from([(1, 1), (9, 4)]), st.integers(0, 12), st.sampled_from([0.05, 0.6, 1]))
def test_degenerate_graphs_get_finite_scores(shape, edges, density):
    nodes, rng = shape[0], np.random.default_rng(edges)
    rows = rng.random(shape) < density
    rows[0, 0] = True
    graph = make_graph(rng.integers(nodes, size=(edges, 2)), rows)
    ranked = rank_suspects(graph)
    assert np.isfinite(ranked.score).all() and sorted(ranked.node) == list(range(nodes))


def test_nothing_stands_out_where_all_nodes_are_alike():
    ring = np.stack([np.arange(50), np.roll(np.arange(50), 1)], 1)
    assert suspicion(make_graph(ring, np.tile([0.3, 0.7, 0.1, 0.9], (50, 1)))).max() < 0.1


def test_standard_scores_resist_contamination():
    scores = np.concatenate([np.random.default_rng(0).normal(5, 2, 9800), np.full(200, 1e9), [np.nan]])
    standard = standardize(scores)
    assert standard[:9800].std() == pytest.approx(1, abs=0.08) and standard[-1] == 0


def test_combination_by_hand():
    scores = {"feature_count": np.array([3.0, -9.0]), "feature_rarity": np.array([4.0, 2.0])}
    weighted = {name: z / DETECTORS[name].weight for name, z in scores.items()}
    np.testing.assert_allclose(detectors.combine(weighted), [5, 2])


def test_suspects_are_ranked_under_the_users_ids(bridged):
    names = np.array([f"user{row}" for row in range(bridged.num_nodes)])
    ranked = rank_suspects(bridged.replace(num_fake_nodes=0, node_ids=names))
    assert list(ranked.columns) == ["node", "score", "reason", "flagged", "row", *DETECTORS]
    assert ranked.score.is_monotonic_decreasing
    np.testing.assert_allclose(ranked.set_index("node").score[names], suspicion(bridged), atol=1e-4)
    assert ranked.node[:20].isin(names[1500:]).all()
    assert ranked.reason[0].startswith(DETECTORS["feature_count"].reason)
    assert ranked.reason.iloc[-1] == "nothing unusual"


def test_a_graph_without_features_is_judged_by_its_edges(bridged):
    graph = make_graph(bridged.edges, None)
    ranked = rank_suspects(graph)
    assert list(detectors.standard_scores(graph)) == ["degree", "bridge"]
    np.testing.assert_allclose(np.sort(ranked.score), np.sort(suspicion(graph)), atol=1e-4)
    with pytest.raises(SettingError, match="has none"):
        detectors.feature_rarity(graph)
    reasons = set(ranked.reason.str.split("; ").explode())
    assert DETECTORS["bridge"].reason in reasons
    assert reasons <= {DETECTORS["bridge"].reason, DETECTORS["degree"].reason, "nothing unusual"}


def test_screen_cuts_off_the_bridges_and_few_others(bridged):
    screened = screen().inference(KEY, bridged)
    flagged = np.asarray(suspicion(bridged)) > THRESHOLD
    expected = bridged.adjacency.toarray() * np.outer(~flagged, ~flagged)
    np.testing.assert_array_equal(oracles.dense(screened.adjacency), expected)
    assert flagged[1500:].mean() >= 0.9 and flagged[:1500].mean() < 0.03


def test_screen_refuses_to_cut_off_everything():
    with pytest.raises(InputError, match="raise `screen_threshold`"):
        screen(screen_threshold=0).training(KEY, make_graph([[0, 1], [0, 2]], np.eye(3)))


@pytest.mark.parametrize("name", ["cora", "citeseer"])
def test_real_graphs_lose_their_bridges_at_few_false_alarms(name, real_data):
    graph = with_bridges(data.load(name), 40)
    flagged = suspicion(graph) > THRESHOLD
    assert flagged[-40:].mean() >= 0.9 and flagged[:-40].mean() < 0.03
