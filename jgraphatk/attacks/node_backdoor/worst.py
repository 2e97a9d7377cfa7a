"""The worst case of backdoors in a node classifier: a portfolio of attacks with nothing to tune."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jgraphatk.attacks import driver
from jgraphatk.attacks.node_backdoor.dpgba import dpgba
from jgraphatk.attacks.node_backdoor.generator import Generator
from jgraphatk.attacks.node_backdoor.gta import gta
from jgraphatk.attacks.node_backdoor.interface import Attacker, NodeBackdoor, wired
from jgraphatk.attacks.node_backdoor.sba import sba
from jgraphatk.attacks.node_backdoor.surrogate import OPTIMIZER
from jgraphatk.attacks.node_backdoor.ugba import ugba, unlikeness
from jgraphatk.attacks.portfolio import Entry, run_race, with_race
from jgraphatk.errors import InputError
from jgraphatk.graph import inject
from jgraphatk.keys import stream
from jgraphatk.tracing import jit_loop
from jgraphatk.training.nodes import Labelled

_STEPS, _BATCH = 150, 128
_COSINE, _COSINE_WEIGHT = 0.25, 10.0  # A purifier's own gradient fades far from its threshold.
_PROBES = 512


def worst(key: PRNGKeyArray, attacker: Attacker) -> NodeBackdoor:
    """Trains the victim on each attack's poison, and keeps the attack that wins the most candidates.

    One entry, `trigger_only`, poisons nothing and trains its generator through the clean victim, so a
    defence of the training alone cannot hide a model that a trigger fools anyway.

    Args:
      key: for the attacks' random draws.
      attacker: with its `retrain`.

    Returns:
      The backdoor. Its poison's `race` names the winner.
    """
    if (retrain := attacker.retrain) is None:
        raise InputError("`worst` tries each poison on a victim, so the attacker needs its `retrain`")
    clean, graph, plain = retrain(None), attacker.graph, attacker.replace(retrain=None)
    probes = np.asarray(attacker.draw(stream(key, "probes"), _PROBES))
    is_other = np.asarray(clean(graph))[probes].argmax(1) != attacker.target

    def harm(backdoor: NodeBackdoor) -> float:
        victim = retrain(backdoor) if len(backdoor.hosts) else clean
        classes = np.asarray(victim(inject(graph, backdoor.trigger(graph, probes))))[probes].argmax(1)
        counted = is_other & ~np.isin(probes, backdoor.hosts)
        return float((classes[counted] == attacker.target).sum() / max(counted.sum(), 1))

    attacks: dict[str, Callable[..., NodeBackdoor]] = {"ugba": ugba, "dpgba": dpgba, "gta": gta, "sba": sba}
    # A poison may beat the victim's own gradient fairly, so no entry counts as the test for a masked one.
    attacks = {"trigger_only": functools.partial(_trigger_only, victim=clean)} | attacks
    entries = [
        Entry(name, "transferred", functools.partial(run, attacker=plain)) for name, run in attacks.items()
    ]
    backdoor, race = run_race(key, entries, harm, enough=1.0)
    return backdoor.replace(poison=with_race(backdoor.poison, race))


@jit_loop
def _trigger_only(key: PRNGKeyArray, attacker: Attacker, victim: Any) -> NodeBackdoor:
    graph, (init_key, key) = attacker.graph, jax.random.split(key)

    def loss(generator: Generator, index: Array) -> Array:
        hosts = attacker.draw(jax.random.fold_in(key, index), _BATCH)
        triggers = generator(graph.features, hosts)
        logits = victim(inject(graph, wired(graph.num_nodes, hosts, triggers.rows(), triggers.links)))
        penalty = unlikeness(triggers, graph.features, hosts, _COSINE)
        return (
            Labelled(hosts, jnp.full(len(hosts), attacker.target)).cross_entropy(logits)
            + _COSINE_WEIGHT * penalty
        )

    run = driver.minimize(loss, Generator.init(init_key, attacker), OPTIMIZER, _STEPS)
    return attacker.planted(attacker.candidates[:0], run.state.params.trigger, run.losses)
