"""The worst case of edge flips: a portfolio of attacks with nothing to tune."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from jgraphatk.attacks.flip.greedy import grbcd
from jgraphatk.attacks.flip.interface import Flips
from jgraphatk.attacks.flip.links import LinkProblem
from jgraphatk.attacks.flip.metattack import fits_in_memory, metattack
from jgraphatk.attacks.flip.poisoning import Retraining, differentiable
from jgraphatk.attacks.flip.prbcd import prbcd
from jgraphatk.attacks.flip.random import dice, random_flips
from jgraphatk.attacks.losses import success_rate
from jgraphatk.attacks.portfolio import Entry, Race, Worst, check_untraced, run_race, with_race
from jgraphatk.attacks.problem import Problem, Purify, Victim
from jgraphatk.errors import DivergedError
from jgraphatk.graph import GraphArrays, Injection, inject
from jgraphatk.keys import stream
from jgraphatk.training.imitation import imitate

_ROUNDS = 250  # Of Metattack, at most.


def worst(key: PRNGKeyArray, problem: Problem) -> Worst:
    """Runs a portfolio of attacks, and keeps the one that wins the most targets.

    Args:
      key: for the attacks' random draws.
      problem: the victim, the graph, the targets and a `flip_budget`.

    Returns:
      The flips. Its `race` names the winner, and says if the gradient was masked.
    """
    check_untraced()
    is_poisoning, is_linking = isinstance(problem.victim, Retraining), isinstance(problem, LinkProblem)
    clean, has_gradient = success_rate(problem, problem.victim(problem.graph)), _has_gradient(problem)

    def harm(injection: Injection) -> float:
        return float(success_rate(problem, problem.victim(inject(problem.graph, injection))) - clean)

    def entry(name: str, kind: Any, attack: Callable[..., Injection], victim: Any = problem.victim) -> Entry:
        def run(key: PRNGKeyArray) -> Injection:
            with contextlib.suppress(DivergedError):
                if has_gradient or kind != "adaptive":
                    return attack(key, problem.replace(victim=victim))
            return Flips.none(1).injection(problem)  # It loses, and the race reports a masked gradient.

        return Entry(name, kind, run)

    entries = [entry("prbcd", "adaptive", prbcd)]
    if not is_poisoning:
        entries.append(entry("grbcd", "adaptive", grbcd))
    elif fits_in_memory(problem, int(problem.is_train.sum())):
        entries.append(entry("metattack", "transferred", functools.partial(metattack, attack_steps=_ROUNDS)))
    if problem.surrogate is not None:
        entries.append(entry("prbcd_transfer", "transferred", prbcd, problem.surrogate))
    if not is_linking:
        entries.append(entry("dice", "gradient_free", dice))
    best, race = run_race(key, [*entries, entry("random", "gradient_free", random_flips)], harm)
    if (race.masked_gradient or not has_gradient) and not (is_poisoning or is_linking):
        # The surrogate knows neither the victim's own mistakes nor its purifiers.
        name, copy = "prbcd_imitation", _imitation(stream(key, "imitation"), problem)
        found = entry(name, "transferred", prbcd, copy).run(stream(key, name))
        harms = {**race.harms, name: harm(found)}
        winner = max(harms, key=harms.__getitem__)
        best, race = found if winner == name else best, Race(winner, harms, masked_gradient=True)
    return with_race(best, race)


def _has_gradient(problem: Problem) -> bool:
    def total(weights: Array) -> Array:
        return differentiable(problem)(Flips.none(1)._replace(weights=weights).applied(problem)).sum()

    try:
        jax.eval_shape(jax.grad(total), jnp.zeros(1, jnp.float32))
    except (ValueError, NotImplementedError):  # From a model that ignores edge weights, or calls the host.
        return False
    return True


def _imitation(key: PRNGKeyArray, problem: Problem) -> Victim:
    """A GCN that imitates the victim's model, behind the victim's purifiers."""
    bare, purify = problem.without_purifier()
    seen = problem.graph if purify is None else purify(problem.graph)
    copy = imitate(key, seen, bare.victim(seen))
    return copy if purify is None else jax.tree_util.Partial(_behind, purify, copy)


def _behind(purify: Purify, model: Victim, graph: GraphArrays) -> Array:
    return model(purify(graph))
