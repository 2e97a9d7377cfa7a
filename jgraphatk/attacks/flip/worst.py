"""The worst case of edge flips: a portfolio of attacks with nothing to tune."""

import functools
from collections.abc import Callable
from typing import Any

from jaxtyping import PRNGKeyArray

from jgraphatk.attacks.flip.greedy import grbcd
from jgraphatk.attacks.flip.interface import Flips
from jgraphatk.attacks.flip.links import LinkProblem
from jgraphatk.attacks.flip.metattack import fits_in_memory, metattack
from jgraphatk.attacks.flip.poisoning import Retraining
from jgraphatk.attacks.flip.prbcd import prbcd
from jgraphatk.attacks.flip.random import dice, random_flips
from jgraphatk.attacks.losses import success_rate
from jgraphatk.attacks.portfolio import Entry, Worst, run_race, with_race
from jgraphatk.attacks.problem import Problem
from jgraphatk.errors import DivergedError
from jgraphatk.graph import Injection, inject

_ROUNDS = 250  # Of Metattack, at most.


def worst(key: PRNGKeyArray, problem: Problem) -> Worst:
    """Runs a portfolio of attacks, and keeps the one that wins the most targets.

    Args:
      key: for the attacks' random draws.
      problem: the victim, the graph, the targets and a `flip_budget`.

    Returns:
      The flips. Its `race` names the winner, and says if the gradient was masked.
    """

    def entry(name: str, kind: Any, attack: Callable[..., Injection], victim: Any = problem.victim) -> Entry:
        def run(key: PRNGKeyArray) -> Injection:
            try:
                return attack(key, problem.replace(victim=victim))
            except DivergedError:  # It loses the race, which then reports a masked gradient.
                return Flips.none(1).injection(problem)

        return Entry(name, kind, run)

    is_poisoning = isinstance(problem.victim, Retraining)
    entries = [entry("prbcd", "adaptive", prbcd)]
    if not is_poisoning:
        entries.append(entry("grbcd", "adaptive", grbcd))
    elif fits_in_memory(problem, int(problem.is_train.sum())):
        entries.append(entry("metattack", "transferred", functools.partial(metattack, attack_steps=_ROUNDS)))
    if problem.surrogate is not None:
        entries.append(entry("prbcd_transfer", "transferred", prbcd, problem.surrogate))
    if not isinstance(problem, LinkProblem):
        entries.append(entry("dice", "gradient_free", dice))
    entries.append(entry("random", "gradient_free", random_flips))
    clean = success_rate(problem, problem.victim(problem.graph))

    def harm(injection: Injection) -> float:
        return float(success_rate(problem, problem.victim(inject(problem.graph, injection))) - clean)

    return with_race(*run_race(key, entries, harm))
