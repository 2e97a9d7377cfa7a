"""The samplers against the exact laws that the certificates assume."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import chisquare

from jgraphatk import models
from jgraphatk.certificates import BiSmoothing, SparseSmoothing, count_votes, noise, votes
from jgraphatk.errors import DivergedError, SettingError
from jgraphatk.graph import attach_edges, make_graph, to_arrays
from jgraphatk.training import Classifier
from jgraphatk.training.locality import receptive_field
from tests.certificates import oracles

KEY, RNG = jax.random.key(0), np.random.default_rng(3)
EDGES = [
    (0, 1),
    (0, 3),
    (1, 2),
    (2, 3),
]  # A cycle, on which coins that mix the ends' numbers would be linked.
FEATURES, PARAMS = np.float32(RNG.normal(size=(5, 3))), oracles.random_gcn(RNG, 3, 3)
GRAPH, GCN = (
    make_graph(EDGES, FEATURES, scale_features="no"),
    Classifier(models.gcn(3, 8), {"params": PARAMS}),
)


@pytest.mark.parametrize(
    ("law", "exact"),
    [(BiSmoothing(0.5, 0.2), oracles.bi_smoothed), (SparseSmoothing(0.5, 0.3), oracles.sparsely_smoothed)],
    ids=["bi", "sparse"],
)
def test_whole_samples_come_as_often_as_their_law_says(law, exact):
    graph, samples = make_graph(EDGES), 20_000
    draw = jax.vmap(lambda key: law.sample(key, graph).adjacency @ jnp.eye(4))
    drawn, counts = np.unique(jax.jit(draw)(jax.random.split(KEY, samples)), axis=0, return_counts=True)
    assert np.isin(drawn, (0, 1)).all() and (drawn == drawn.transpose(0, 2, 1)).all()
    chances = exact(EDGES, 4, law)
    expected = [samples * chances[frozenset(zip(*np.triu(each).nonzero(), strict=True))] for each in drawn]
    assert chisquare(counts, expected).pvalue > 0.01


@pytest.mark.parametrize("law", [BiSmoothing(0.5, 0.2), BiSmoothing(0.7, 0.7)], ids=["all", "survivors"])
def test_votes_follow_the_exact_shares(law):
    samples = 20_001 if law.survival > 0.1 else 300_001
    counted = count_votes(KEY, GCN, GRAPH, law, samples)
    shares = oracles.vote_shares(PARAMS, oracles.bi_smoothed(EDGES, 5, law), FEATURES).clip(0, 1)
    assert (counted.sum(1) == samples).all() and ((shares > 0.001) & (shares < 0.5)).any()
    assert (abs(counted - samples * shares) <= 4 * np.sqrt(samples * shares * (1 - shares)) + 1e-6).all()


def test_a_buffer_that_overflows_is_an_error(monkeypatch):
    monkeypatch.setattr(noise, "buffer_size", lambda mean, variance: 2)
    monkeypatch.setattr(votes, "buffer_size", lambda mean, variance: 2)
    for law in BiSmoothing(0.7, 0.7), SparseSmoothing(0.5, 0.25):
        with pytest.raises(DivergedError, match="overflowed"):
            count_votes(KEY, GCN, GRAPH, law, 5000)


def test_too_many_additions_are_refused_at_once():
    with pytest.raises(SettingError, match="lower it"):
        SparseSmoothing(0.4, 0.5).sample(KEY, make_graph([(0, 9999)]))


def test_a_model_that_reads_the_whole_graph_gets_no_certificate_against_fake_nodes():
    def centred(graph):
        return GCN(graph) - GCN(graph).mean(0, keepdims=True)

    with pytest.raises(SettingError, match="no path leads"):
        count_votes(KEY, jax.tree_util.Partial(centred), GRAPH, BiSmoothing(), 10)


@pytest.mark.parametrize("law", [BiSmoothing(), SparseSmoothing()], ids=["bi", "sparse"])
def test_a_model_that_reads_deleted_edges_gets_no_certificate(law):
    def unweighted(graph):
        (rows, columns, _), own = graph.adjacency.entries(), graph.features @ jnp.eye(3)
        return own.at[rows].add(own[columns])

    with pytest.raises(SettingError, match="whose weight is 0"):
        count_votes(KEY, jax.tree_util.Partial(unweighted), GRAPH, law, 10)


@pytest.mark.parametrize("make", [models.gcn, models.sage, models.gat, models.Sgc])
def test_the_receptive_field_is_the_farthest_that_a_fake_node_reaches(make):
    path = to_arrays(make_graph([(node, node + 1) for node in range(5)], RNG.random((6, 3))))
    model = Classifier(make(3), make(3).init(KEY, path))
    linked = model(attach_edges(path, jnp.ones((1, 3)), np.array([(0, 6)]), jnp.ones(1)))[:6]
    assert (abs(linked - model(path)).max(1) > 1e-6).sum() == receptive_field(model)
