"""The worst case of edge flips: a portfolio of attacks with nothing to tune."""

import functools
from collections.abc import Callable
from typing import Any

from jaxtyping import PRNGKeyArray

from jgraphatk.attacks.flip.greedy import grbcd
from jgraphatk.attacks.flip.prbcd import prbcd
from jgraphatk.attacks.flip.random import random_flips
from jgraphatk.attacks.losses import success_rate
from jgraphatk.attacks.portfolio import Entry, Worst, run_race, with_race
from jgraphatk.attacks.problem import Problem
from jgraphatk.graph import Injection, inject


def worst(key: PRNGKeyArray, problem: Problem) -> Worst:
    """Runs a portfolio of attacks, and keeps the one that wins the most targets.

    Args:
      key: for the attacks' random draws.
      problem: the victim, the graph, the targets and a `flip_budget`.

    Returns:
      The flips. Its `race` names the winner, and says if the gradient was masked.
    """

    def on(problem: Problem, attack: Callable[..., Injection], **settings: Any) -> Callable[..., Injection]:
        return functools.partial(attack, problem=problem, **settings)

    entries = [
        Entry("prbcd", "adaptive", on(problem, prbcd)),
        Entry("grbcd", "adaptive", on(problem, grbcd)),
        Entry("random", "gradient_free", on(problem, random_flips)),
    ]
    if problem.surrogate is not None:
        entries.append(
            Entry("prbcd_transfer", "transferred", on(problem.replace(victim=problem.surrogate), prbcd))
        )
    clean = success_rate(problem, problem.victim(problem.graph))

    def harm(injection: Injection) -> float:
        return float(success_rate(problem, problem.victim(inject(problem.graph, injection))) - clean)

    return with_race(*run_race(key, entries, harm))
