import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import norm

from jgraphatk.attacks.injection import imgia, imgia_e1, imgia_sampled, make_problem, random_injection
from jgraphatk.attacks.injection.features import normal_features
from jgraphatk.graph import inject, split_nodes

KEY = jax.random.key(0)


def accuracy(graph, problem, injection):
    predicted = np.asarray(problem.victim.logits(inject(graph, injection))).argmax(1)[: graph.num_nodes]
    return (predicted == graph.labels)[np.asarray(problem.is_target)].mean()


def test_binary_columns_are_sampled_at_the_papers_rate(small_graph, problem):
    budget = dataclasses.replace(problem.budget, nodes=4000, features=4000 * small_graph.num_features)
    rows = jax.jit(normal_features)(KEY, problem.replace(budget=budget))
    p = small_graph.features.mean(0).astype(float).clip(1e-9)
    np.testing.assert_allclose(rows.mean(0), norm.sf(0.5, p, np.sqrt(p * (1 - p))), atol=0.03)


def test_it_beats_random_injection_and_its_variant_with_random_links(small_graph, problem):
    random = accuracy(small_graph, problem, random_injection(KEY, problem))
    e1, full = (
        accuracy(small_graph, problem, f(KEY, problem, homophily_weight=0.0)) for f in (imgia_e1, imgia)
    )
    assert full < random - 0.05
    assert full < e1 < random


def test_the_ablation_keeps_features_that_no_victim_chose(small_graph, problem):
    other = problem.replace(labels=(problem.labels + 1) % small_graph.num_classes)
    kept, moved = ([f(KEY, each).features for each in (problem, other)] for f in (imgia_sampled, imgia))
    assert np.array_equal(*kept) and np.any(kept[0]) and not np.array_equal(*moved)


def test_homophily_rises_with_its_weight(small_graph, problem):
    attacked = [
        inject(small_graph, imgia(KEY, problem, homophily_weight=weight)) for weight in (0.0, 0.1, 10.0)
    ]
    none, some, much = (graph.homophily[small_graph.num_nodes :].mean() for graph in attacked)
    assert none + 0.05 < some < much - 0.05


def test_a_targeted_attack_moves_nodes_into_the_class_with_rows_of_real_length(signed_graph, narrow_problem):
    injection = imgia(KEY, narrow_problem, homophily_weight=0.0)
    before, after = (
        (narrow_problem.victim.logits(graph).argmax(1)[: signed_graph.num_nodes] == 1).sum()
        for graph in (signed_graph, inject(signed_graph, injection))
    )
    assert after >= before + 5
    typical = np.sqrt(signed_graph.features.power(2).sum(1).mean())
    assert np.linalg.norm(injection.features, axis=1).max() == pytest.approx(typical, rel=0.01)


def test_the_victim_may_be_any_differentiable_function(small_graph, problem):
    centres = jnp.asarray(small_graph.features.T @ np.eye(3)[small_graph.labels], jnp.float32)
    centres = 10 * (centres / centres.sum(0, keepdims=True) - 1 / small_graph.num_features)

    def vote(graph):
        return graph.adjacency @ (graph.features @ centres)

    own = make_problem(vote, small_graph, split_nodes(KEY, small_graph), problem.budget)
    injection = imgia(KEY, own, homophily_weight=0.0)
    right = [
        ((graph.adjacency @ (graph.features @ np.asarray(centres))).argmax(1) == graph.labels).sum()
        for graph in (small_graph, inject(small_graph, injection))
    ]
    assert right[1] <= right[0] - 8
