"""The portfolio, against victims whose weakness is known."""

import sys

import jax
import numpy as np
import pytest
from flax import struct

from jgraphatk.attacks.backdoor import worst
from jgraphatk.defenses import Defense
from jgraphatk.errors import InputError

KEY = jax.random.key(2)


class CountsNewNodes(struct.PyTreeNode):
    """It takes every pair for a link if the graph has that many nodes, and none otherwise."""

    num_nodes: int = struct.field(pytree_node=False)
    defense: Defense = Defense()

    def score(self, graph, pairs):
        return np.full(len(pairs), np.float32(graph.num_nodes == self.num_nodes))


def race_against(attacker, new_nodes):
    victim = CountsNewNodes(attacker.graph.num_nodes + new_nodes)
    return worst(KEY, attacker.replace(fit_victim=lambda _: victim))


def test_the_one_attack_that_works_wins_and_the_gradient_counts_as_masked(link_attacker):
    backdoor = race_against(link_attacker, new_nodes=1)
    race = backdoor.poison.race
    assert (race.winner, race.masked_gradient, backdoor.poison.num_nodes) == ("single_node", True, 1)
    assert sorted(race.harms.values()) == pytest.approx([-0.05] * 8 + [0.95])


def test_an_attack_that_wins_every_pair_ends_the_race(link_attacker):
    race = race_against(link_attacker, new_nodes=2 * link_attacker.num_pairs).poison.race
    assert (race.harms, race.masked_gradient) == ({"twins": pytest.approx(0.95)}, False)


def test_with_a_surrogate_it_never_asks_for_the_victim(link_attacker, monkeypatch):
    monkeypatch.setattr(sys.modules[worst.__module__], "_ENOUGH", 0.5)
    attacker = link_attacker.replace(fit_victim=lambda _: pytest.fail("it saw the victim"))
    assert max(worst(KEY, attacker, access="surrogate").poison.race.harms.values()) > 0.45


def test_it_needs_non_edges_that_are_not_poisoned(link_attacker):
    with pytest.raises(InputError, match="lower `poison_rate`"):
        worst(KEY, link_attacker.replace(num_pairs=len(link_attacker.candidates)))
