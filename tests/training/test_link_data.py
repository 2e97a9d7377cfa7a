import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from jgraphatk.graph import Injection, make_graph, poison_links, split_links
from jgraphatk.graph.splits import make_link_split
from jgraphatk.training.link_data import link_data

N = 60


@jax.jit
def negatives_of_every_shift(data):
    """Each shift's pairs, read from embeddings that hold the nodes' ids, and which of them count."""
    rows, columns, _ = data.negatives.pairs.entries()

    def negatives(shift):
        seated, counts = data.negatives.rotated(
            shift, jnp.arange(data.graph.num_rows)[:, None], data.positives
        )
        return jnp.sort(jnp.stack([rows, seated[columns, 0]], 1), 1), counts

    return jax.lax.map(negatives, jnp.arange(data.negatives.pairs.shape[1]))


def as_set(pairs):
    return set(map(tuple, np.asarray(pairs).tolist()))


@pytest.fixture(scope="module")
def graph():
    return make_graph(np.random.default_rng(0).integers(N, size=(200, 2)), np.eye(N))


def test_fresh_negatives_are_all_the_non_edges_among_original_nodes(graph):
    key = jax.random.key(0)
    split = split_links(key, graph)
    flipped = split.train_negatives[:1]
    poison = Injection(
        np.ones((1, N), "f4"), np.array([(N, node) for node in flipped[0]]), flipped_pairs=flipped
    )
    pairs, counts = map(np.asarray, negatives_of_every_shift(link_data(key, poison_links(split, poison))))
    seen = as_set(pairs[counts])
    allowed = as_set(np.transpose(np.triu_indices(N, 1))) - as_set(split.train_graph.edges) - as_set(flipped)
    assert seen <= allowed
    assert len(seen) > 0.98 * len(allowed)
    assert as_set(pairs[0][counts[0]]) == as_set(split.train_negatives[1:])


def test_an_epochs_negatives_are_uniform():
    ring = make_graph([(node, (node + 1) % N) for node in range(N)], np.eye(N))
    ring_split, tally = split_links(jax.random.key(0), ring), np.zeros((N, N))
    rng = np.random.default_rng(0)
    for seed in range(150):
        split = make_link_split(rng, ring_split.train_graph, ring_split.val_edges, ring_split.test_edges)
        pairs, counts = map(np.asarray, negatives_of_every_shift(link_data(jax.random.key(seed), split)))
        shift = rng.integers(N)
        np.add.at(tally, tuple(pairs[shift][counts[shift]].T), 1)
    allowed = np.triu(ring_split.train_graph.adjacency.toarray() == 0, 1)
    assert tally[~allowed].sum() == 0
    assert stats.chisquare(tally[allowed]).pvalue > 0.01


def test_negatives_of_a_bipartite_graph_join_its_two_sides():
    rng, key, sides = np.random.default_rng(0), jax.random.key(0), np.arange(N) % 3 == 0
    edges = np.stack([rng.choice(np.flatnonzero(side), 100) for side in (sides, ~sides)], 1)
    split = split_links(key, make_graph(edges, np.eye(N)).replace(sides=sides))
    pairs, counts = map(np.asarray, negatives_of_every_shift(link_data(key, split)))
    assert counts.sum() > 1000
    assert (sides[pairs[counts]].sum(1) == 1).all()
    assert not as_set(pairs[counts]) & as_set(split.train_graph.edges)
