import functools

import jax
import numpy as np
import pytest

from jgraphatk.defenses.robust import robust
from jgraphatk.graph import Injection, inject, split_links, to_arrays
from jgraphatk.models.autoencoder import gae
from jgraphatk.models.networks import gat_encoder, gcn_encoder, sage_encoder
from jgraphatk.training import LinkPredictor

GROUPS = 4


def untrained(encoder, graph):
    model = gae(encoder)
    init = jax.jit(functools.partial(model.init, method="encode"))
    return LinkPredictor(model, init(jax.random.key(0), to_arrays(graph)))


@pytest.fixture(scope="module")
def pairs(small_graph):
    return split_links(jax.random.key(0), small_graph).test_negatives


def test_scores_match_a_dense_gcn(small_graph, pairs):
    model = untrained(gcn_encoder, small_graph)
    first, second = (np.asarray(layer["kernel"]) for layer in model.variables["params"]["encoder"].values())

    def logits(group):
        looped = small_graph.adjacency.toarray() * (np.arange(200) % GROUPS != group) + np.eye(200)
        normal = looped / np.sqrt(np.outer(looped.sum(1), looped.sum(1)))
        embeddings = normal @ (normal @ (small_graph.features @ first)).clip(0) @ second
        return embeddings[pairs].prod(1).sum(1)

    scores = robust(neighbor_groups=GROUPS).score_links(model, to_arrays(small_graph), pairs)
    np.testing.assert_allclose(scores, np.min(list(map(logits, range(GROUPS))), 0), atol=1e-4)


@pytest.mark.parametrize("encoder", [gcn_encoder, gat_encoder, sage_encoder])
def test_no_single_node_lifts_a_score_however_strong(encoder, small_graph, pairs):
    # With a group per node, one pass leaves out the new node alone, so the clean score is the ceiling.
    model, defense = untrained(encoder, small_graph), robust(neighbor_groups=201)
    ceiling, undefended = model.score(small_graph, pairs), []
    for strength in (-1, 1):
        bridge = Injection(np.full((1, 96), 100.0 * strength), np.stack([pairs[0], [200, 200]], 1))
        attacked = inject(to_arrays(small_graph), bridge)
        assert (defense.score_links(model, attacked, pairs) <= ceiling + 1e-4).all()
        undefended.append(model.score(attacked, pairs)[0])
    assert max(undefended) > ceiling[0] + 100


def test_the_lowest_score_has_a_gradient_to_two_bridges(small_graph, pairs):
    model, defense = untrained(gcn_encoder, small_graph), robust(neighbor_groups=GROUPS)
    edges = np.stack([np.tile(pairs[0], 2), [200, 200, 201, 201]], 1)

    @jax.jit
    @jax.value_and_grad
    def score(rows, defense):
        return defense.score_links(model, inject(small_graph, Injection(rows, edges)), pairs[:1])[0]

    rows = np.ones((2, 96), np.float32)
    before, slope = jax.device_get(score(rows, defense))
    assert score(rows + 0.01 * slope, defense)[0] - before == pytest.approx(0.01 * (slope**2).sum(), rel=0.1)
