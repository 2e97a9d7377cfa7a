"""The worst case of a link backdoor: a portfolio of attacks with nothing to tune."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from jgraphatk.attacks.backdoor.adaptive import adaptive_backdoor
from jgraphatk.attacks.backdoor.erb import erdos_renyi_backdoor
from jgraphatk.attacks.backdoor.gta import graph_trojaning_attack
from jgraphatk.attacks.backdoor.homophily import homophily_backdoor
from jgraphatk.attacks.backdoor.interface import FALSE_POSITIVE_RATE, Attacker, Backdoor, check_settings
from jgraphatk.attacks.backdoor.link_backdoor import gradient_link_backdoor
from jgraphatk.attacks.backdoor.proxy import Proxy
from jgraphatk.attacks.backdoor.single_node import single_node_backdoor
from jgraphatk.attacks.backdoor.twins import twins_backdoor
from jgraphatk.attacks.portfolio import Entry, run_race, with_race
from jgraphatk.defenses import Defense, Pipeline
from jgraphatk.errors import InputError
from jgraphatk.graph import inject, to_arrays
from jgraphatk.graph.pairs import is_among
from jgraphatk.keys import stream
from jgraphatk.settings.backdoor import BACKDOORS

_DEFAULTS = BACKDOORS["worst"].defaults
_JUDGED_PAIRS = 500
_ENOUGH = 0.99  # Of those pairs. No other attack could then be shown to win more.
_DENSE_SHARE = 0.1  # Of the columns.


def worst(key: PRNGKeyArray, attacker: Attacker, *, access: str = _DEFAULTS["access"]) -> Backdoor:
    """Rehearses our backdoors in turn, and keeps the one that succeeds most often at 5% false positives.

    Each is judged on the attacker's own non-edges, after the victim has trained on its poison. The rest are
    skipped once one wins 99% of them. That choice reads values, so it needs a plain call.

    Args:
      key: for the attacks' random draws.
      attacker: what `make_attacker` returns.
      access: "white_box" rehearses on the defended pipeline from `attacker.fit_victim`, and "surrogate" on an
        undefended GAE of the attacker's own.

    Returns:
      A backdoor of at most two nodes and five edges per pair. Its `poison.race` names the winner.
    """
    check_settings(access=access)
    if attacker.num_pairs == len(attacker.candidates):
        raise InputError("`worst` judges attacks on non-edges that are not poisoned; lower `poison_rate`")
    if access == "surrogate":
        own = Proxy(stream(key, "surrogate"), attacker.graph, attacker.schedule, len(attacker.candidates))
        attacker = attacker.replace(fit_victim=lambda poison: Pipeline(own.fit(poison), Defense(), key))
    graph = to_arrays(attacker.graph)

    def entry(name: str, kind: Any, attack: Callable[..., Backdoor], **settings: Any) -> Entry[Backdoor]:
        return Entry(name, kind, lambda key: attack(key, attacker, **settings))

    dense = max(1, round(_DENSE_SHARE * graph.num_features))
    entries = [
        entry("twins", "adaptive", twins_backdoor, access="white_box"),
        entry("twins_dense", "adaptive", twins_backdoor, access="white_box", trigger_features=dense),
        entry("gta", "transferred", graph_trojaning_attack),
        entry("link_backdoor", "transferred", gradient_link_backdoor),
        entry("erb", "gradient_free", erdos_renyi_backdoor),
    ]
    if graph.sides is None:
        entries += [
            entry("homophily", "gradient_free", homophily_backdoor),
            entry("adaptive", "transferred", adaptive_backdoor),
            entry("adaptive_two_bridges", "transferred", adaptive_backdoor, bridges_per_pair=2),
            entry("single_node", "gradient_free", single_node_backdoor),
        ]
    successes: list[float] = []

    def harm(backdoor: Backdoor) -> float:
        successes.append(_success(key, attacker, backdoor, to_beat=max(successes, default=0)))
        return successes[-1] - FALSE_POSITIVE_RATE

    winner, race = run_race(key, entries, harm, enough=_ENOUGH - FALSE_POSITIVE_RATE)
    return winner.replace(poison=with_race(winner.poison, race))


def _success(key: PRNGKeyArray, attacker: Attacker, backdoor: Backdoor, to_beat: float) -> float:
    """The share of the attacker's unpoisoned non-edges that are taken for links once they are triggered.

    An attack that has missed too many to beat that share is judged on the batches so far.
    """
    graph, victim = to_arrays(attacker.graph), attacker.trained_on(backdoor.poison)
    is_free = ~is_among(attacker.candidates, backdoor.poison.planted_pairs())
    threshold = np.quantile(victim.score(graph, attacker.candidates)[is_free], 1 - FALSE_POSITIVE_RATE)
    pairs, size = attacker.candidates[is_free], attacker.batch_size
    batches = np.resize(pairs, (-(-min(len(pairs), _JUDGED_PAIRS) // size), size, 2))
    missed = 0
    for index, batch in enumerate(batches):
        trigger = backdoor.trigger(jax.random.fold_in(key, index), graph, batch)
        missed += size - int((victim.score(inject(graph, trigger), batch) > threshold).sum())
        if missed > (1 - to_beat) * size * len(batches):
            break
    return 1 - missed / (size * (index + 1))
