import itertools

import hypothesis
import jax
import numpy as np
import pytest
from hypothesis import strategies as st

from jgraphatk import data
from jgraphatk.attacks.backdoor.homophily import homophily_bridges
from jgraphatk.defenses import detectors, rank_suspects, suspicion
from jgraphatk.defenses.detectors import DETECTORS, bridge
from jgraphatk.defenses.detectors.combined import standardize
from jgraphatk.defenses.screen import screen
from jgraphatk.errors import InputError
from jgraphatk.graph import inject, make_graph, split_links
from jgraphatk.settings.defenses import DEFENSES

KEY = jax.random.key(0)
THRESHOLD = DEFENSES["screen"].defaults["screen_threshold"]


@pytest.fixture(scope="module")
def bridged():
    split = split_links(KEY, data.synthetic())
    return inject(split.train_graph, homophily_bridges(KEY, split.train_graph, split.test_negatives[:30]))


def test_statistics_by_hand():
    graph = make_graph([[0, 1], [1, 2]], [[1, 1, 0], [1, 0, 0], [0, 0, 1], [0, 0, 0]])
    np.testing.assert_allclose(detectors.feature_count(graph), [2**0.5, 1, 1, 0])
    np.testing.assert_allclose(detectors.degree(graph), np.log([2, 3, 2, 1]))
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


def test_bridge_motif_matches_its_definition(small_graph, monkeypatch):
    codes = np.random.default_rng(0).normal(size=(200, 5))
    monkeypatch.setattr(bridge, "linear_codes", lambda matrix: codes)
    monkeypatch.setattr(bridge, "_EDGES_AT_ONCE", 7)
    neighbours = [np.flatnonzero(row) for row in small_graph.adjacency.toarray()]

    def unit(vector):
        return vector / np.linalg.norm(vector)

    def message(u, t, hops):
        others = [message(w, u, hops - 1) for w in neighbours[u] if hops and w != t]
        return unit(unit(codes[u] - codes.mean(0)) + sum(others))

    def score(t):
        pairs = itertools.combinations([message(u, t, 2) for u in neighbours[t]], 2)
        return 1 - np.mean([a @ b for a, b in pairs]) if len(neighbours[t]) > 1 else np.nan

    np.testing.assert_allclose(detectors.bridge_motif(small_graph)[:40], list(map(score, range(40))))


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


@pytest.mark.filterwarnings("error::RuntimeWarning")
@hypothesis.given(st.integers(1, 9), st.integers(1, 4), st.integers(0, 12), st.sampled_from([0, 0.4, 1]))
def test_degenerate_graphs_get_finite_scores(nodes, columns, edges, density):
    rng = np.random.default_rng(nodes)
    rows = rng.random((nodes, columns)) < density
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
    assert list(ranked.columns) == ["node", "score", "reason"]
    assert ranked.score.is_monotonic_decreasing
    np.testing.assert_array_equal(ranked.set_index("node").score[names], suspicion(bridged))
    assert ranked.node[:20].isin(names[1500:]).all()
    assert ranked.reason[0].startswith(DETECTORS["feature_count"].reason)
    assert ranked.reason.iloc[-1] == "nothing unusual"


def test_a_graph_without_features_is_judged_by_its_edges(bridged):
    reasons = set(rank_suspects(make_graph(bridged.edges, None)).reason.str.split("; ").explode())
    assert DETECTORS["bridge"].reason in reasons
    assert reasons <= {DETECTORS["bridge"].reason, DETECTORS["degree"].reason, "nothing unusual"}


def test_screen_cuts_off_the_bridges_and_few_others(bridged):
    screened = screen().inference(KEY, bridged)
    flagged = suspicion(bridged) > THRESHOLD
    assert not screened.degrees[flagged].any()
    assert len(screened.edges) == bridged.adjacency[~flagged][:, ~flagged].nnz // 2
    assert flagged[1500:].mean() >= 0.9 and flagged[:1500].mean() < 0.03


def test_screen_refuses_to_cut_off_everything():
    with pytest.raises(InputError, match="raise --screen_threshold"):
        screen(screen_threshold=0).training(KEY, make_graph([[0, 1], [0, 2]], np.eye(3)))


@pytest.mark.parametrize("name", ["cora", "citeseer"])
def test_real_graphs_lose_their_bridges_at_few_false_alarms(name, real_data):
    split = split_links(KEY, data.load(name))
    graph = split.train_graph
    flagged = suspicion(inject(graph, homophily_bridges(KEY, graph, split.test_negatives[:40]))) > THRESHOLD
    assert flagged[graph.num_nodes :].mean() >= 0.9
    assert (suspicion(graph) > THRESHOLD).mean() < 0.03
