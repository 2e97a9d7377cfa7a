"""Certificates beside attacks, and the trial that reports both."""

import jax
import numpy as np
import pytest

from jgraphatk import graph as jg
from jgraphatk import models
from jgraphatk.attacks import flip, injection
from jgraphatk.certificates import (
    BiSmoothing,
    SparseSmoothing,
    certifies_flips,
    count_votes,
    injection_radii,
    vote_bounds,
)
from jgraphatk.errors import InputError
from jgraphatk.evaluation import certify_trial
from jgraphatk.graph.pairs import is_among
from jgraphatk.report import write_report
from jgraphatk.settings import CertifyConfig
from jgraphatk.sweeps import grid, sweep
from jgraphatk.training import fit_nodes

KEY = jax.random.key(0)


@pytest.mark.parametrize("kind", ["fakes", "flips"])
def test_our_attacks_break_no_certified_node_but_do_break_others(small_graph, kind):
    noise = BiSmoothing(0.3, 0.3) if kind == "fakes" else SparseSmoothing(0.7, 0.0)
    split = jg.split_nodes(KEY, small_graph)
    base = fit_nodes(KEY, models.gcn(3), small_graph, split, perturb=noise)

    def smoothed(graph):
        return vote_bounds(count_votes(KEY, base, graph, noise, 1000)[:200])

    clean = smoothed(small_graph)
    if kind == "fakes":
        budget = jg.dense_budget(small_graph, jg.injection_budget(small_graph, 1, 1, 1), -100, 100)
        is_safe, attack = injection_radii(clean, noise, 1) >= 1, injection.pgd
    else:
        budget, attack = jg.flip_budget(small_graph, 1), flip.prbcd
        is_safe = certifies_flips(clean, noise, 1, 0) & certifies_flips(clean, noise, 0, 1)
    is_right, nearest = clean.classes == small_graph.labels, np.argsort(clean.lower)

    def broken(among):
        """The weakest of those nodes that an attack on it alone makes another class win at."""
        for node in nearest[(among & is_right)[nearest]][:5]:
            problem = injection.make_problem(base, small_graph, split, budget, targets=np.array([node]))
            attacked = jg.inject(small_graph, attack(KEY, problem, attack_steps=20))
            yield count_votes(KEY, base, attacked, noise, 1000)[node].argmax() != clean.classes[node]

    assert is_safe.sum() > 20 and not any(broken(is_safe))
    assert any(broken(~is_safe))


def test_the_attack_keeps_to_each_kind_of_flip(small_graph):
    config = CertifyConfig(
        attack=flip.random_flips, added_edges=3, deleted_edges=40, samples=50, max_epochs=5
    )
    trial = certify_trial(small_graph, config, 0)
    assert 0 < (~is_among(trial.graph.edges, small_graph.edges)).sum() <= 3
    assert 0 < (~is_among(small_graph.edges, trial.graph.edges)).sum() <= 40
    assert trial.record["accuracy_certified"] == 0 < trial.record["accuracy_attacked"]


def test_a_sweep_gives_both_bounds_and_draws_them(tmp_path):
    attacks, budgets = [injection.random_injection, "none"], [5, 80]
    configs = grid(CertifyConfig, dataset="synthetic:200", attack=attacks, fake_nodes=budgets, max_epochs=40)
    rows = sweep(configs, out=tmp_path, seeds=2)
    few, many = (rows[rows.fake_nodes == count] for count in budgets)
    assert (few.accuracy_certified > 0.2).all() and (few.accuracy_certified <= few.accuracy_smoothed).all()
    assert not (rows.accuracy_attacked < rows.accuracy_certified).any()
    assert not many.accuracy_certified.any() and not many.certified_singly.any()
    assert (many.certified_collectively > 0.8).all()
    page = write_report(tmp_path).read_text("utf-8")
    assert "each with a confidence of 99%" in page and "not clearly above that of an MLP" in page
    assert (tmp_path / "report" / "certify-bounds.pdf").exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"added_edges": 0}, "above 0"),
        ({"added_edges": 1, "fake_nodes": 3}, "`fake_nodes` has no effect"),
        ({"edge_addition": 0.01}, "`edge_addition` has no effect"),
        ({"defense": "prune"}, "choose from none"),
        ({"defense": "jgraphatk.defenses:screen"}, "the smoothing is the defence"),
        ({"screen_threshold": 1.0}, "`screen_threshold` has no effect"),
    ],
)
def test_settings_that_make_no_certificate_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        CertifyConfig(**settings)
