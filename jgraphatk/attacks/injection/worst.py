"""The worst case of node injection: a portfolio of attacks with nothing to tune."""

from jaxtyping import PRNGKeyArray

from jgraphatk.attacks.injection.greedy import greedy
from jgraphatk.attacks.injection.random import random_injection
from jgraphatk.attacks.losses import success_rate
from jgraphatk.attacks.portfolio import Entry, Worst, run_race, with_race
from jgraphatk.attacks.problem import Problem
from jgraphatk.graph import Injection, inject


def worst(key: PRNGKeyArray, problem: Problem) -> Worst:
    """Runs a portfolio of attacks, and keeps the one that wins the most targets.

    Args:
      key: for the attacks' random draws.
      problem: the victim, the graph, the targets and the budget.

    Returns:
      The fake nodes and their edges. Its `race` names the winner, and says if the gradient was masked.
    """
    entries = [
        Entry("greedy", "adaptive", lambda key: greedy(key, problem)),
        Entry("random", "gradient_free", lambda key: random_injection(key, problem)),
    ]
    if problem.surrogate is not None:
        transfer = problem.replace(victim=problem.surrogate)
        entries.append(Entry("greedy_transfer", "transferred", lambda key: greedy(key, transfer)))
    clean = success_rate(problem, problem.victim(problem.graph))

    def harm(injection: Injection) -> float:
        return float(success_rate(problem, problem.victim(inject(problem.graph, injection))) - clean)

    return with_race(*run_race(key, entries, harm))
