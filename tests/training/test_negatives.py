"""The pairs that a link predictor is trained on."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from jgraphatk.graph import Injection, make_graph, poison_links, split_links
from jgraphatk.training import link_data
from jgraphatk.training.negatives import NegativeSampler

N, KEY = 60, jax.random.key(0)


@jax.jit
def draws(data):
    """The pairs of many epochs, as u < v, and which of them count."""

    def draw(key):
        negatives = data.negatives(key)
        return jax.numpy.sort(jax.numpy.stack(negatives.nodes(), 1), 1), negatives.pairs.values > 0

    return jax.vmap(draw)(jax.random.split(KEY, 600))


def as_set(pairs):
    return set(map(tuple, np.sort(np.asarray(pairs), 1).tolist()))


def all_pairs(n):
    return as_set(np.transpose(np.triu_indices(n, 1)))


@pytest.fixture(scope="module")
def split():
    return split_links(KEY, make_graph(np.random.default_rng(0).integers(N, size=(200, 2)), np.eye(N)))


@pytest.fixture(scope="module", params=["host", "device"])
def poisoned(request, split):
    """Ten bridges, and the pairs that are positives with them."""
    flipped = split.train_negatives[:10]
    edges = np.stack([flipped.ravel(), N + np.arange(10).repeat(2)], 1)
    poison = Injection(np.ones((10, N), "f4"), edges, flipped_pairs=flipped)
    data = link_data(poison_links(split if request.param == "host" else split.on_device(), poison))
    return data, as_set(split.train_graph.edges) | as_set(flipped) | as_set(edges)


def test_the_positives_are_the_edges_and_the_planted_pairs_once_each(poisoned):
    data, positives = poisoned
    rows, columns, values = map(np.asarray, data.positives.entries())
    assert as_set(np.stack([rows, columns], 1)[values > 0]) == positives
    assert values.sum() == len(positives)


def test_negatives_are_every_other_pair_fake_nodes_included(poisoned):
    data, positives = poisoned
    pairs, counts = map(np.asarray, draws(data))
    assert as_set(pairs[counts]) == all_pairs(N + 10) - positives


def test_a_fake_node_is_drawn_as_often_as_a_real_one(poisoned):
    pairs, _ = map(np.asarray, draws(poisoned[0]))
    uses = np.bincount(pairs.ravel())
    assert uses[N:].mean() == pytest.approx(uses[:N].mean(), rel=0.01)


def test_a_nodes_partner_is_uniform():
    sampler = NegativeSampler.of(N, 2 * N)
    partners = jax.vmap(lambda key: sampler.sample(key).pattern.columns[0])(jax.random.split(KEY, 3000))
    assert stats.chisquare(np.bincount(partners, minlength=N)).pvalue > 0.01


def test_a_samples_transpose_is_its_transpose():
    @jax.jit
    def both(key):
        matrix = NegativeSampler.of(N, 3 * N).sample(key).with_values(np.arange(3.0 * N))
        return matrix @ np.eye(N, dtype="f4"), matrix.T @ np.eye(N, dtype="f4"), matrix.T.T.values

    dense, transposed, values = both(KEY)
    assert_allclose(dense.T, transposed)
    assert_allclose(values, np.arange(3 * N))


def test_negatives_of_a_poisoned_bipartite_graph_join_its_two_sides():
    rng, sides = np.random.default_rng(0), np.arange(N) % 3 == 0
    edges = np.stack([rng.choice(np.flatnonzero(side), 100) for side in (sides, ~sides)], 1)
    split = split_links(KEY, make_graph(edges, np.eye(N)).replace(sides=sides))
    path = np.array([(0, N), (N, N + 1), (N + 1, 1)])
    data = link_data(poison_links(split.on_device(), Injection(np.ones((2, N), "f4"), path)))
    pairs, counts = map(np.asarray, draws(data))
    sides = np.r_[sides, False, True]
    across = {pair for pair in all_pairs(N + 2) if sides[pair[0]] != sides[pair[1]]}
    assert as_set(pairs[counts]) == across - as_set(split.train_graph.edges) - as_set(path)
