"""Defences as pytrees around a model."""

import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import struct
from numpy.testing import assert_allclose, assert_array_equal

from jgraphatk import graph as jg
from jgraphatk.defenses import Defense, Purifier, chain, fit_pipeline, reweighted
from jgraphatk.defenses.clean_part import once
from jgraphatk.errors import SettingError

KEY = jax.random.key(0)
STAR = jg.make_graph([(0, 1), (0, 2), (0, 3), (2, 3)], np.eye(4), node_ids=["hub", "a", "b", "c"])


class Degrees(struct.PyTreeNode):
    """A model whose logit is a node's degree, times a weight."""

    weight: jax.Array
    trained_on: jax.Array

    def __call__(self, graph):
        return self.weight * graph.adjacency.row_sums()[:, None]


def fit(key, graph):
    return Degrees(jax.random.uniform(key), graph.adjacency.row_sums())


class Cut(Purifier):
    node: int

    def purify(self, key, graph):
        rows, columns, _ = graph.adjacency.entries()
        return reweighted(graph, (rows != self.node) & (columns != self.node))


def drop_leaves(key, graph):
    return graph.replace(edges=graph.edges[(graph.degrees[graph.edges] > 1).all(1)])


def degrees(defense, graph=STAR):
    pipeline = fit_pipeline(KEY, fit, STAR, defense)
    return pipeline(graph)[:, 0] / pipeline.members.weight


def test_each_purifier_acts_where_it_is_given():
    pipeline = fit_pipeline(KEY, fit, STAR, Defense(training=Cut(1), inference=Cut(0)))
    assert_array_equal(pipeline.members.trained_on, [2, 0, 2, 2])
    assert_allclose(
        jax.jit(lambda p, g: p(g))(pipeline, jg.to_arrays(STAR))[:, 0] / pipeline.members.weight, [0, 0, 1, 1]
    )


def test_a_chain_acts_in_order():
    cut, leaves = Defense(inference=Cut(3)), Defense(inference=drop_leaves)
    assert_allclose(degrees(chain(leaves, cut)), [1, 0, 1, 0])
    with pytest.raises(SettingError, match="every edge"):
        degrees(chain(cut, leaves))


@pytest.mark.parametrize("transform", [lambda f: f, jax.jit])
def test_an_ensemble_averages_members_that_differ(transform):
    pipeline = transform(lambda key: fit_pipeline(key, fit, STAR, Defense(members=3)))(KEY)
    weights = np.asarray(pipeline.members.weight)
    assert len(set(weights)) == 3
    assert_allclose(
        transform(pipeline.logits)(jg.to_arrays(STAR))[:, 0], weights.mean() * STAR.degrees, rtol=1e-6
    )


def test_a_host_purifier_sees_the_rounded_graph_and_passes_gradients_straight_through():
    def fake_degree(weights):
        fake = jg.Injection(jnp.ones((2, 4)), jnp.array([(0, 4), (2, 4), (3, 4), (0, 5)]), weights)
        return degrees(Defense(inference=drop_leaves), jg.inject(STAR, fake))[4:].sum()

    value, gradient = jax.jit(jax.value_and_grad(fake_degree))(jnp.array([0.9, 0.8, 0.1, 0.7]))
    assert value == pytest.approx(1.8)  # The second fake node is a leaf.
    assert_allclose(gradient, [1, 1, 1, 0], rtol=1e-6)


def test_a_host_purifier_is_shown_the_users_ids():
    def block_hub(key, graph):
        return graph.replace(edges=graph.edges[(graph.node_names()[graph.edges] != "hub").all(1)])

    attacked = jg.inject(jg.to_arrays(STAR), jg.Injection(np.ones((1, 4)), np.array([(1, 4)])))
    assert_allclose(degrees(Defense(inference=block_hub).for_graph(STAR), attacked), [0, 1, 1, 1, 1])


def test_a_purifier_that_drops_a_node_is_refused():
    with pytest.raises(SettingError, match="keep all 4 nodes"):
        degrees(Defense(inference=lambda key, graph: jg.subgraph(graph, np.arange(4) != 1)))


def test_a_host_purifier_is_not_shown_the_users_held_out_edges():
    whole, shown = jg.with_edge_split(STAR, [(0, 2)], [(0, 3)]), []
    training_graph = STAR.replace(edges=STAR.edges[[0, 3]])
    defense = Defense(training=lambda key, graph: shown.append(graph) or graph)
    fit_pipeline(KEY, fit, training_graph, defense.for_graph(whole))
    assert shown[0].held_out_edges is None
    assert shown[0].edges.tolist() == [[0, 1], [2, 3]]


def test_a_chain_of_anything_but_defences_is_refused():
    with pytest.raises(SettingError, match="not a list"):
        chain([Defense(), Defense()])


def test_shared_work_is_returned_although_another_thread_clears_it_at_once():
    class Cleared(dict):
        def __setitem__(self, identity, value):
            pass

    assert once(types.SimpleNamespace(kept=Cleared()), lambda: 7, None) == 7
