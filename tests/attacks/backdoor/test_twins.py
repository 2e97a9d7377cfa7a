import jax
import numpy as np
import pytest

from jgraphatk import defenses, models
from jgraphatk.attacks.backdoor import twins_backdoor
from jgraphatk.errors import InputError
from jgraphatk.graph import check_injection, inject, to_arrays
from jgraphatk.training import fit_links

KEY = jax.random.key(2)


def cosines(graph, injection):
    """Across each new edge, in dense NumPy."""
    rows = inject(graph, injection).features.toarray()
    first, second = (rows / np.linalg.norm(rows, axis=1, keepdims=True))[injection.used_edges().T]
    return (first * second).sum(1)


@pytest.fixture(scope="module")
def blind(link_attacker):
    return twins_backdoor(KEY, link_attacker)


@pytest.fixture(scope="module")
def pairs(link_split):
    return link_split.test_negatives[:10]


@pytest.fixture(scope="module")
def model(link_split, link_attacker):
    return fit_links(KEY, models.gae(), link_split, link_attacker.schedule)


def test_a_twin_has_the_signature_and_just_enough_of_its_ends(blind, link_attacker, pairs):
    graph = link_attacker.graph
    real, trigger = graph.features.toarray(), blind.trigger(KEY, graph, pairs)
    twins, count = trigger.sparse_features().toarray(), int(np.ceil(np.quantile(real.sum(1), 0.9)))
    assert (twins.sum(1) == count).all()
    assert min(cosines(graph, trigger).min(), cosines(graph, blind.poison).min()) > 0.1

    others = twins.copy()
    others[:, real.sum(0).argsort(kind="stable")[:count]] = 0
    ends = real[pairs.repeat(2, 0)]
    assert (others <= ends.max(1)).all()
    assert (others.sum(1) <= np.ceil(0.101 * np.sqrt(count * ends.sum(2))).sum(1)).all()


def test_the_poison_joins_the_best_connected_candidates(blind, link_attacker):
    sizes = 1 + link_attacker.graph.adjacency.sum(1)
    expected = np.sort(sizes[link_attacker.candidates].prod(1))[::-1][:10]
    np.testing.assert_array_equal(sizes[blind.poison.planted_pairs()].prod(1), expected)


def test_white_box_twins_pass_a_stricter_defence_than_blind_ones(blind, link_attacker, model, pairs):
    graph = link_attacker.graph
    pipeline = defenses.Pipeline(model, defenses.prune(similarity_threshold=0.25), KEY)
    knowing = twins_backdoor(KEY, link_attacker.replace(fit_victim=lambda _: pipeline), access="white_box")
    assert (cosines(graph, blind.poison) > 0.25).mean() < 0.7
    assert (cosines(graph, knowing.poison) > 0.25).mean() > 0.9

    triggers = [backdoor.trigger(KEY, graph, pairs) for backdoor in (blind, knowing)]
    before, after = (pipeline.score(inject(to_arrays(graph), trigger), pairs) for trigger in triggers)
    threshold = np.quantile(pipeline.score(graph, link_attacker.candidates), 0.95)
    assert (before > threshold).mean() < 0.5
    assert (after > threshold).mean() >= 0.9
    check_injection(graph, triggers[1], knowing.budget(graph, len(pairs)))
    assert triggers[1].sparse_features().sum(1).max() <= triggers[0].sparse_features().sum(1).max()


def test_white_box_twins_need_the_pipeline_and_a_plain_call(link_attacker):
    with pytest.raises(InputError, match="set `fit_victim`"):
        twins_backdoor(KEY, link_attacker, access="white_box")
    knowing = link_attacker.replace(graph=to_arrays(link_attacker.graph), fit_victim=lambda _: None)
    with pytest.raises(InputError, match="outside jit"):
        jax.eval_shape(lambda key: twins_backdoor(key, knowing, access="white_box"), KEY)
