import importlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jgraphatk import defenses
from jgraphatk.attacks.injection import greedy, worst
from jgraphatk.attacks.losses import success_rate
from jgraphatk.errors import InputError
from jgraphatk.graph import check_injection, inject
from jgraphatk.sparse import DenseMatrix

KEY = jax.random.key(0)


@pytest.fixture(autouse=True)
def short_searches(monkeypatch):
    monkeypatch.setattr(importlib.import_module(worst.__module__), "_ROUNDS", 8)


def harm(problem, injection):
    graphs = inject(problem.graph, injection), problem.graph
    attacked, clean = (float(success_rate(problem, problem.victim(graph))) for graph in graphs)
    return attacked - clean


@pytest.fixture(scope="module")
def plain_harm(problem):
    return harm(problem, greedy(KEY, problem))


def test_it_reports_its_winner_truly_and_does_as_much_harm_as_greedy(small_graph, problem, plain_harm):
    found = worst(KEY, problem)
    check_injection(small_graph, found, problem.budget)
    assert (
        harm(problem, found)
        == pytest.approx(found.race.harms[found.race.winner])
        == max(found.race.harms.values())
    )
    assert harm(problem, found) >= plain_harm > 0.03 and not found.race.masked_gradient
    assert len(np.unique(found.edges[:, 1])) == found.num_nodes


def test_a_masked_gradient_is_reported_and_protects_nothing(problem, plain_harm):
    masked = problem.replace(victim=jax.tree_util.Partial(lambda graph: jnp.round(problem.victim(graph), 1)))
    found = worst(KEY, masked)
    assert found.race.masked_gradient and harm(masked, found) >= 0.85 * plain_harm


def test_an_attack_that_sees_the_purifier_passes_it(problem):
    pipeline = defenses.Pipeline(problem.victim, defenses.prune(similarity_threshold=0.3), KEY)
    defended = problem.replace(victim=pipeline)

    def surviving(injection):
        purified = pipeline.defense.inference(KEY, inject(problem.graph, injection))
        return purified.adjacency.row_sums()[problem.num_nodes :].sum() / len(injection.used_edges())

    blind, adapted = greedy(KEY, problem), greedy(KEY, defended)
    assert surviving(adapted) > surviving(blind) + 0.3 and harm(defended, adapted) > harm(defended, blind)


def test_a_purifier_that_lays_the_edges_out_anew_is_attacked_as_part_of_the_victim(problem):
    class Densify(defenses.Purifier):
        def purify(self, key, graph):
            return graph.replace(adjacency=DenseMatrix(graph.adjacency @ jnp.eye(graph.num_nodes)))

    def is_apart(defense):
        victim = defenses.Pipeline(problem.victim, defense, KEY)
        return problem.replace(victim=victim).without_purifier()[1] is not None

    assert not is_apart(defenses.Defense(inference=Densify()))
    assert all(map(is_apart, [defenses.noise(), defenses.chain(defenses.prune(), defenses.screen())]))


def test_it_is_refused_under_a_transformation(problem):
    with pytest.raises(InputError, match="outside jit"):
        jax.jit(worst)(KEY, problem)
