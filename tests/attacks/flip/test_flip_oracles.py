"""The attacks' arithmetic, against brute force and dense NumPy."""

import dataclasses
from importlib import import_module

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from jgraphatk.attacks.flip import candidates, dice, grbcd, make_problem, nettack, prbcd
from jgraphatk.attacks.flip.interface import Flips
from jgraphatk.attacks.flip.meta_gradient import first_weights, meta_gradient
from jgraphatk.attacks.projections import project
from jgraphatk.graph import Injection, flip_budget, inject, to_arrays
from jgraphatk.graph.pairs import is_among, unique_pairs
from jgraphatk.settings.classifiers import CLASSIFIERS

meta, net = (import_module(f"jgraphatk.attacks.flip.{name}") for name in ("metattack", "nettack"))
KEY = jax.random.key(0)


def margins(logits, labels):
    is_own = np.eye(logits.shape[-1], dtype=bool)[labels]
    return (logits * is_own).sum(-1) - np.where(is_own, -np.inf, logits).max(-1)


def dense_gcn(problem, graph, normalized):
    first, second = jax.device_get(list(problem.victim.variables["params"].values()))
    hidden = np.maximum(normalized @ (graph.features @ first["kernel"]) + first["bias"], 0)
    return normalized @ hidden @ second["kernel"] + second["bias"]


def test_one_flip_of_prbcd_is_among_the_best_of_all_pairs(graph, split, problem, single_flips):
    pairs, normalized = single_flips
    chances = jax.nn.softmax(dense_gcn(problem, graph, normalized))
    harms = -margins(np.asarray(chances), graph.labels)[:, split.test].mean(1)
    found = prbcd(KEY, problem.replace(budget=flip_budget(graph, 1)), attack_steps=30).used_flips()
    assert (harms > harms[is_among(pairs, found)]).mean() < 0.01


def test_a_round_of_grbcd_takes_the_steepest_pairs_of_a_dense_gradient(graph, split, problem):
    first, second = problem.victim.variables["params"].values()
    adjacency, features = graph.adjacency.toarray(), graph.features.toarray()

    def loss(flips):
        looped = adjacency + (1 - 2 * adjacency) * (flips + flips.T) + np.eye(40)
        normalized = looped / jnp.sqrt(jnp.outer(looped.sum(1), looped.sum(1)))
        hidden = jax.nn.relu(normalized @ features @ first["kernel"] + first["bias"][None])
        logits = (normalized @ hidden @ second["kernel"] + second["bias"][None])[split.test]
        own = jax.nn.log_softmax(logits)[np.arange(len(logits)), graph.labels[split.test]]
        return -own.mean(where=logits.argmax(1) == graph.labels[split.test])

    slopes = np.triu(jax.jit(jax.grad(loss))(np.zeros((40, 40), np.float32)), 1)
    steepest = np.stack(np.divmod(np.argsort(-slopes, None)[:6], 40), 1)
    found = grbcd(KEY, problem, attack_steps=1).used_flips()
    np.testing.assert_array_equal(unique_pairs(found), unique_pairs(steepest))


def test_nettack_takes_the_flips_of_a_brute_force_search_at_each_target(graph, split, problem):
    targets, messages = split.test[:2], graph.features @ np.asarray(jax.jit(net.linear_surrogate)(problem))

    def margin_after(adjacency, target, node):
        flipped = adjacency.copy()
        flipped[target, node] = flipped[node, target] = 1 - flipped[target, node]
        looped = flipped + np.eye(40)
        normalized = looped / np.sqrt(np.outer(looped.sum(1), looped.sum(1)))
        is_allowed = flipped.sum(1)[[target, node]].all()
        margin = margins((normalized @ normalized @ messages)[target], graph.labels[target])
        return margin if is_allowed else np.inf, node, flipped

    expected = []
    for target in targets:
        adjacency, free = graph.adjacency.toarray(), set(range(40)) - {target}
        for _ in range(3):
            _, node, adjacency = min(margin_after(adjacency, target, node) for node in free)
            free.remove(node)
            expected.append((target, node))
    two = make_problem(problem.victim, graph, split, problem.budget, targets=targets)
    found = nettack(KEY, two, degree_test=False).used_flips()
    np.testing.assert_array_equal(unique_pairs(found), unique_pairs(np.array(expected)))


def test_the_degree_test_agrees_with_the_likelihood_ratio_in_64_bits():
    def likelihood(degrees):
        count, total = (degrees >= 2).sum(), np.log(degrees[degrees >= 2]).sum()
        exponent = 1 + count / (total - count * np.log(1.5))
        return count * np.log(exponent) + count * exponent * np.log(2) - (exponent + 1) * total

    def statistic(node):
        after = degrees + np.bincount([0, node], minlength=len(clean))
        return 2 * (likelihood(clean) + likelihood(after) - likelihood(np.r_[clean, after]))

    clean = np.random.default_rng(0).zipf(2.0, 1000).clip(max=60).astype(float)
    degrees = clean + np.bincount(np.flatnonzero(clean == 1)[:3], minlength=1000)
    exact = np.array([statistic(node) for node in range(1, 1000)])
    found = jax.jit(net.passes_degree_test)(clean, degrees, 0, np.ones(1000))[1:]
    is_clear = abs(exact - 0.004) > 1e-4
    assert 0 < found.mean() < 1 and is_clear.mean() > 0.9
    np.testing.assert_array_equal(found[is_clear], exact[is_clear] < 0.004)


@pytest.fixture(scope="module")
def dense_meta_gradient(graph, split, problem):
    """Autodiff through the paper's training, on a dense adjacency."""
    features, wanted = graph.features.toarray(), np.eye(3)[graph.labels]

    def loss(weights, adjacency, nodes):
        looped = adjacency + np.eye(40)
        normalized = looped / jnp.sqrt(jnp.outer(looped.sum(1), looped.sum(1)))
        logits = normalized @ normalized @ features @ weights[0] @ weights[1]
        return -(wanted * jax.nn.log_softmax(logits)).sum(1)[nodes].mean()

    def after_training(adjacency, key):
        def step(_, state):
            slopes = jax.grad(loss)(state[0], adjacency, split.train)
            velocities = [0.9 * velocity + slope for velocity, slope in zip(state[1], slopes, strict=True)]
            return [
                old - 0.1 * velocity for old, velocity in zip(state[0], velocities, strict=True)
            ], velocities

        weights = first_weights(key, problem)
        trained, _ = jax.lax.fori_loop(0, 100, step, (weights, [0 * part for part in weights]))
        return loss(trained, adjacency, split.test)

    return jax.jit(jax.value_and_grad(after_training))


def test_the_meta_gradient_equals_a_dense_one(graph, split, problem, dense_meta_gradient):
    flips = Injection(np.zeros((0, 24)), graph.edges[:0], flipped_edges=np.array([graph.edges[0], (0, 39)]))
    loss, slopes = dense_meta_gradient(inject(graph, flips).adjacency.toarray(), KEY)
    found, parts = jax.jit(meta_gradient)(KEY, problem, inject(problem.graph, flips), split.train)
    (rows, columns, values), wide, left, right = jax.device_get(parts)
    np.add.at(sparse := np.zeros(wide.shape), (rows, columns), values)
    half, is_pair = sparse @ wide.T + left @ right.T, ~np.eye(40, dtype=bool)
    assert float(found) == pytest.approx(float(loss), rel=1e-4)
    np.testing.assert_allclose(
        (half + half.T)[is_pair], (slopes + slopes.T)[is_pair], atol=1e-4 * abs(slopes).max()
    )


def test_metattack_flips_the_best_pair_of_the_dense_meta_gradient_in_each_round(
    graph, problem, dense_meta_gradient, monkeypatch
):
    monkeypatch.setattr(meta, "_TILE_ROWS", (16, 16))  # Three tiles, of which the last overlaps.
    adjacency, is_free, expected = graph.adjacency.toarray(), ~np.eye(40, dtype=bool), []
    for index in range(5):
        _, slopes = jax.device_get(dense_meta_gradient(adjacency, jax.random.fold_in(KEY, index)))
        isolates = adjacency * (np.minimum.outer(adjacency.sum(1), adjacency.sum(1)) == 1) > 0
        pair = np.divmod(((slopes + slopes.T) * (1 - 2 * adjacency) * (is_free & ~isolates)).argmax(), 40)
        for ends in pair, pair[::-1]:
            adjacency[ends], is_free[ends] = 1 - adjacency[ends], False
        expected.append(sorted(pair))
    found = meta.metattack(KEY, problem.replace(budget=flip_budget(graph, 5))).used_flips()
    np.testing.assert_array_equal(np.sort(found), expected)


def test_dice_deletes_within_classes_and_adds_between_them_about_equally_often(graph, problem):
    flips = np.concatenate([dice(jax.random.key(seed), problem).used_flips() for seed in range(40)])
    was_edge = is_among(flips, graph.edges)
    np.testing.assert_array_equal(was_edge, np.equal(*graph.labels[flips].T))
    assert 0.4 < was_edge.mean() < 0.6 and np.asarray(problem.is_target)[flips].any(1).all()


@given(arrays(np.float32, 12, elements=st.floats(-2, 3, width=32)), st.integers(1, 12))
def test_the_projection_equals_one_that_sorts_the_breakpoints(values, total):
    shifts = np.unique(np.r_[0, values, values - 1].clip(min=0).astype(float))
    sums = np.clip(values - shifts[:, None], 0, 1).sum(1)
    expected = np.clip(values - np.interp(total, sums[::-1], shifts[::-1]), 0, 1)
    np.testing.assert_allclose(jax.jit(project)(values, total), expected, atol=2e-3 * total)


_walk = jax.jit(
    lambda problem, flips, total: candidates.affordable(problem, candidates.distinct(problem, flips), total)
)


@given(
    st.lists(st.tuples(st.integers(0, 5), st.integers(1, 5), st.integers(0, 4)), min_size=12, max_size=12),
    st.integers(1, 5),
)
def test_the_local_projection_equals_a_walk_in_python(graph, problem, rows, total):
    pairs = np.array([(node, (node + gap) % 6) for node, gap, _ in rows])
    weights = np.array([quarters / 4 for *_, quarters in rows], np.float32)
    room, left, seen, expected = graph.degrees // 2 * 1.0, total, set(), np.zeros(12)
    for index, (pair, weight) in enumerate(zip(pairs, weights, strict=True)):
        if weight and frozenset(pair) not in seen:
            seen.add(frozenset(pair))
            if room[pair].min() >= weight:
                if (left := left - weight) < 0:
                    break
                room[pair] -= weight
                expected[index] = weight
    capped = problem.replace(budget=dataclasses.replace(problem.budget, flips_per_degree=0.5))
    np.testing.assert_array_equal(_walk(capped, Flips(pairs, weights), total).weights, expected)


def test_blocks_reach_every_pair_at_a_targets_neighbourhood_equally_often(graph, split, problem):
    one = make_problem(problem.victim, graph, split, problem.budget, targets=split.test[:1])
    near = np.r_[split.test[0], graph.adjacency[split.test[:1]].indices]
    draw = jax.jit(lambda one: jax.vmap(candidates.sampler(KEY, one, 23, 4000))(jnp.arange(4000)))
    pairs, allowed = jax.device_get(draw(one))
    np.add.at(counts := np.zeros((40, 40)), tuple(pairs[allowed].T), 1)
    assert not counts.diagonal().any() and counts[near].sum() == counts.sum()
    np.testing.assert_allclose(counts[counts > 0], 23 * 4000 / (40 * len(near)), rtol=0.25)
    assert (counts > 0).sum() == 39 * len(near)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_relaxed_graph_at_0_and_1_equals_the_flipped_graph(name, graph, problem):
    pairs = np.array([graph.edges[0], graph.edges[5][::-1], (0, 39), (38, 1), (2, 37), (0, 39), (7, 7)])
    weights, model = np.array([1, 0, 1, 1, 0, 0, 0], np.float32), CLASSIFIERS[name].load()(3)
    whole = Injection(np.zeros((0, 24)), pairs[:0], flipped_edges=pairs[weights > 0])

    @jax.jit
    def both(relaxed, flipped):
        variables = model.init(KEY, flipped)
        return model.apply(variables, relaxed.applied(problem)), model.apply(variables, flipped)

    np.testing.assert_allclose(*both(Flips(pairs, weights), to_arrays(inject(graph, whole))), atol=1e-5)
