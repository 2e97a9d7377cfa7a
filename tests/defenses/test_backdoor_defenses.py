"""Prune+LD, OD and RIGBD, and the hook through which a defence judges labels."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from jgraphatk import graph as jg
from jgraphatk import models
from jgraphatk.defenses import Defense, chain, fit_pipeline, od, prune_ld, rigbd
from jgraphatk.defenses.rigbd import leading_run, thinned
from jgraphatk.errors import SettingError
from jgraphatk.graph.arrays import to_host
from jgraphatk.training import fit_nodes, node_data
from jgraphatk.training.nodes import Labelled

KEY = jax.random.key(0)
PATH = jg.make_graph([(0, 1), (1, 2), (2, 3)], [[1, 0], [1, 0], [0, 1], [0, 1]], [0, 0, 1, 1])


def verdicts(defense):
    def fit(key, seen, trust):
        return trust(node_data(seen, jg.NodeSplit(*[np.arange(4)] * 3)), 2)

    return fit_pipeline(KEY, fit, PATH, defense).members.tolist()


def test_the_loss_learns_drops_and_unlearns():
    chances = np.array([[0.5, 0.5], [0.2, 0.8], [0.9, 0.1], [0.3, 0.7]], np.float32)
    labelled = Labelled(np.arange(4), np.array([0, 1, 1, 0]), np.array([1, 1, 0, -1]))
    assert labelled.cross_entropy(np.log(chances)) == pytest.approx(-np.log(0.5 * 0.8) / 2 + 0.3)


def test_prune_ld_drops_both_ends_of_a_deleted_edge_and_a_chain_takes_the_least_trust():
    assert verdicts(prune_ld()) == [1, 0, 0, 1]
    other = Defense(trust=jax.tree_util.Partial(lambda *_: np.array([-1, 1, -1, 1])))
    assert verdicts(chain(prune_ld(), other)) == [-1, 0, -1, 1]


def test_a_training_without_labels_is_refused():
    with pytest.raises(SettingError, match="takes `trust`"):
        fit_pipeline(KEY, lambda key, seen: None, PATH, rigbd())


def test_od_cuts_off_the_rows_that_are_unlike_all_others(small_graph):
    odd = jg.Injection(np.full((4, 96), 3.0), np.array([(node, 200 + node) for node in range(4)]))
    purified = od(outlier_share=0.02).training(KEY, jg.inject(small_graph, odd))
    assert_array_equal(to_host(purified).edges, small_graph.edges)


@pytest.mark.parametrize(
    ("labels", "count"), [([2, 2, 0, 2, 1, 0, 2], 4), ([1, 0, 0, 1, 1, 1, 1], 1), ([1] * 7, 7)]
)
def test_rigbd_cuts_before_two_other_labels_in_a_row(labels, count):
    found = jax.jit(leading_run)(np.arange(7.0), np.array(labels[::-1]))
    assert found.tolist() == [False] * (7 - count) + [True] * count


def test_thinning_is_symmetric_and_leaves_no_node_alone(small_graph):
    thin = jax.jit(thinned)(KEY, jg.to_arrays(small_graph), 0.5)
    left = to_host(thin)
    assert_array_equal(thin.adjacency.row_sums(), left.degrees)
    assert_array_equal(left.degrees > 0, small_graph.degrees > 0)
    assert 0.45 < len(left.edges) / len(small_graph.edges) < 0.65


@pytest.mark.parametrize("defense", [prune_ld, od, rigbd])
def test_a_defended_training_traces_on_a_batch_of_keys(small_graph, defense):
    split, model = jg.split_nodes(KEY, small_graph), models.gcn(3)

    def fit(key, seen, trust=None):
        return fit_nodes(key, model, seen, split, trust=trust)

    def logits(key, graph):
        return fit_pipeline(key, fit, graph, defense())(graph)

    batched = jax.vmap(logits, (0, None))
    assert jax.eval_shape(batched, jax.random.split(KEY), jg.to_arrays(small_graph)).shape == (2, 200, 3)
