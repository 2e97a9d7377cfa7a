"""Training on a graph that changes in each epoch, and the two adversaries."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jgraphatk import defenses, models
from jgraphatk import graph as jg
from jgraphatk.attacks import flip, injection
from jgraphatk.errors import SettingError
from jgraphatk.settings import Schedule
from jgraphatk.training import fit_nodes, node_data
from jgraphatk.training.nodes import Labelled, _with_pseudo_labels

KEY = jax.random.key(0)


@pytest.fixture(scope="module")
def trained(small_graph):
    split = jg.split_by_class(KEY, small_graph)
    return split, fit_nodes(KEY, models.gcn(3), small_graph, split)


def dense(matrix):
    return np.asarray(matrix @ jnp.eye(matrix.shape[1]))


def attacked_by(defense, small_graph, trained):
    (split, model), data = trained, node_data(small_graph, trained[0])
    attacked = jax.jit(lambda: defense.perturb(KEY, model, data.graph, data.train))()
    assert data.train.cross_entropy(model(attacked)) > 1.5 * data.train.cross_entropy(model(data.graph))
    return attacked, np.isin(np.arange(200), split.train)


def test_the_flips_are_a_share_of_the_edges_at_the_scored_nodes(small_graph, trained):
    attacked, is_scored = attacked_by(flip.adversarial(adversary_ratio=0.1), small_graph, trained)
    adjacency = dense(attacked.adjacency)
    assert np.isin(adjacency, (0, 1)).all() and (adjacency == adjacency.T).all()
    flips = (adjacency != small_graph.adjacency.toarray()).sum() / 2
    assert flips == round(0.1 * is_scored[small_graph.edges].any(1).sum())


def test_the_fake_nodes_are_like_real_ones_and_link_to_the_scored_nodes(small_graph, trained):
    attacked, is_scored = attacked_by(injection.adversarial(), small_graph, trained)
    links, rows = dense(attacked.adjacency)[200:], dense(attacked.features)[200:]
    assert len(rows) == 6 and np.isin(rows, (0, 1)).all() and np.isin(links, (0, 1)).all()
    assert is_scored[links.nonzero()[1]].all()
    assert links.sum(1).mean() == pytest.approx(small_graph.degrees.mean(), rel=0.3)
    assert rows.sum(1).mean() == pytest.approx(small_graph.feature_counts.mean(), rel=0.3)


def test_only_nodes_outside_the_split_get_a_teachers_label(small_graph, trained):
    split, predicted = trained[0], (small_graph.labels + 1) % 3
    labels, is_learnt = _with_pseudo_labels(
        node_data(small_graph, split), predicted, split.test
    ).train.spread(200)
    assert np.flatnonzero(~is_learnt).tolist() == np.union1d(split.val, split.test).tolist()
    expected = np.where(np.isin(np.arange(200), split.train), small_graph.labels, predicted)
    assert (labels == expected).all()


def test_soft_errors_by_hand():
    logits, nodes = jnp.array([[2.0, 0, 1], [0, 3, 0], [9, 0, 0]]), jnp.arange(3)
    labelled = Labelled(nodes, jnp.array([0, 2, 1]), jnp.array([1, 1, 0]))
    assert labelled.soft_errors(logits) == pytest.approx((np.tanh(-1) + np.tanh(3)) / 2, rel=1e-5)


def test_each_epoch_trains_on_what_perturb_returns(small_graph, trained):
    def cut_all(key, model, graph, nodes):
        return defenses.reweighted(graph, 0.0)

    given = KEY, models.gcn(3)
    perturbed = fit_nodes(*given, small_graph, trained[0], perturb=jax.tree_util.Partial(cut_all))
    edgeless = fit_nodes(*given, defenses.reweighted(jg.to_arrays(small_graph), 0.0), trained[0])
    np.testing.assert_allclose(perturbed.losses, edgeless.losses, rtol=1e-4, atol=1e-5)


def test_adversarial_training_runs_under_vmap_and_lowers_the_attacked_loss(small_graph, trained):
    def fit(key, seen, **options):
        return fit_nodes(key, models.gcn(3), seen, trained[0], Schedule(30, 0, 0.01), **options)

    def losses(key):
        return defenses.fit_pipeline(key, fit, small_graph, flip.adversarial()).members.losses.train

    first, second = jax.jit(jax.vmap(losses))(jax.random.split(KEY))
    assert first[-5:].mean() < first[:5].mean() and (first != second).any()


def test_a_fit_that_takes_no_adversary_is_refused(small_graph):
    with pytest.raises(SettingError, match="`perturb`, `self_training`"):
        defenses.fit_pipeline(KEY, lambda key, seen: None, small_graph, flip.adversarial())
    with pytest.raises(SettingError, match="only one"):
        defenses.chain(flip.adversarial(), injection.adversarial())
