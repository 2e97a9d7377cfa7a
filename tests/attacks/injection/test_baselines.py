"""Each baseline as a whole, under the dense budget."""

import jax
import pytest

from jgraphatk.attacks.injection import random_injection
from jgraphatk.graph import check_injection, dense_budget, inject, injection_budget
from jgraphatk.settings.inject import INJECTION_ATTACKS


@pytest.mark.parametrize("name", ["gnia", "tdgia", "afgsm", "gafnc", "pgd", "lpgia"])
def test_it_beats_random_injection_and_its_untrained_self_in_a_box_that_excludes_zero(
    name, small_graph, problem
):
    # Seven nodes do not divide into TDGIA's batches.
    budget = dense_budget(small_graph, injection_budget(small_graph, 7, max_degree=8), 0.01, 1)
    problem, method = problem.replace(budget=budget), INJECTION_ATTACKS[name]

    def errors(injection):
        check_injection(small_graph, injection, budget)
        predicted = problem.victim.logits(inject(small_graph, injection))[:200].argmax(1)
        return ((predicted != small_graph.labels) & problem.is_target).sum()

    quick = {"attack_steps": 60} if "attack_steps" in method.defaults else {}
    key = jax.random.key(0)
    attacked = errors(method.load()(key, problem, **quick))
    assert attacked > errors(random_injection(key, problem)) + 2
    if quick:
        assert attacked > errors(method.load()(key, problem, attack_steps=1)) + 2
