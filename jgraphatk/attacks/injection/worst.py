"""The worst case of node injection: a portfolio of attacks with nothing to tune."""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, PRNGKeyArray

from jgraphatk.attacks.injection.gafnc import gafnc
from jgraphatk.attacks.injection.greedy import class_fakes, concentrated
from jgraphatk.attacks.injection.imgia import imgia
from jgraphatk.attacks.injection.random import random_injection
from jgraphatk.attacks.injection.search import Search
from jgraphatk.attacks.losses import success_rate
from jgraphatk.attacks.portfolio import Entry, Worst, check_untraced, run_race, with_race
from jgraphatk.attacks.problem import Problem, Victim
from jgraphatk.defenses.purifier import has_costly_purifier
from jgraphatk.errors import SettingError
from jgraphatk.graph import Injection, attach_mask, inject
from jgraphatk.keys import stream
from jgraphatk.training import Classifier
from jgraphatk.training.imitation import imitate
from jgraphatk.training.trained import is_slow

_ROUNDS, _GROWTH, _HEATS = 25, 4, (2, 1)  # All search a little, two search more, and one searches long.
_MOST_ROUNDS = _ROUNDS * _GROWTH ** len(_HEATS)
_SMALL = 30_000  # Past this many entries in the adjacency, searches get shorter.
_FINE = 0.5  # The `reach` of a search for the targets that are nearly won.
_COSTLY, _SLOW = 0.4, 0.1  # Their share of the rounds behind a costly purifier, and on a slow model.


class Poisoning(Problem):
    """A problem whose victim will be trained anew, so that `worst` judges an attack by that.

    Attributes:
      retrained: the logits on the injected graph after training on it.
    """

    retrained: Callable[[Injection], Float[Array, "n+m classes"]] = struct.field(pytree_node=False)


class _Lead(NamedTuple):
    """An entry's fake nodes, the search that improves them, and the rounds that it has last had."""

    injection: Injection
    search: Search
    rounds: int

    def searched(self, key: PRNGKeyArray, growth: int = _GROWTH) -> "_Lead":
        start, rounds, budget = self.injection, growth * self.rounds, self.search.problem.budget
        # With as many rows as the budget has, all searches share a compilation.
        rows = jnp.pad(jnp.asarray(start.features), ((0, budget.nodes - start.num_nodes), (0, 0)))
        rows = rows.clip(budget.low, budget.high)
        found = self.search(key, Injection(rows, start.edges, start.weights), _MOST_ROUNDS, rounds)
        return _Lead(found.replace(labels=start.labels, losses=found.losses[:rounds]), self.search, rounds)


def worst(key: PRNGKeyArray, problem: Problem) -> Worst:
    """Races a portfolio of attacks, searches on from the leaders, and keeps what wins the most targets.

    Its entries follow the victim's gradient through any purifier, attack a GCN that imitates the victim, and
    search on the victim's outputs alone. Each is judged by the victim's real outputs, with the labels that
    the attacker has. It picks its work by those results, so it cannot run under `jit` or `vmap`.

    Args:
      key: for the attacks' random draws.
      problem: the victim, the graph, the targets and the budget.

    Returns:
      The fake nodes and their edges. Its `race` names the winner, and says if the gradient was masked.
    """
    check_untraced()
    retrained = problem.retrained if isinstance(problem, Poisoning) else None
    problem = Problem(**{name: value for name, value in vars(problem).items() if name != "retrained"})
    clean = success_rate(problem, problem.victim(problem.graph))

    def harm(injection: Injection) -> float:
        logits = retrained(injection) if retrained else problem.victim(inject(problem.graph, injection))
        return float(success_rate(problem, logits) - clean)

    entries = _entries(stream(key, "imitation"), problem, is_poisoning=retrained is not None)
    lead, race = run_race(
        key, entries, lambda lead: harm(lead.injection), lambda k, lead: lead.searched(k), _HEATS
    )
    # A detector's scores move a little with the number of nodes, so even dropping idle ones is judged.
    return with_race(max(_without_idle(lead.injection, problem.num_nodes), lead.injection, key=harm), race)


def _entries(key: PRNGKeyArray, whole: Problem, is_poisoning: bool) -> list[Entry[_Lead]]:
    problem, purify = whole.without_purifier()
    model, seen = _weights_only(problem.victim), problem.graph if purify is None else purify(problem.graph)
    copy, rounds = imitate(key, seen, model(seen)), _rounds(whole)
    problem = problem.replace(victim=model, surrogate=None)
    adaptive, queries = Search(problem, model, purify), Search(problem, copy, purify)
    transfer = Search(problem.replace(victim=copy), copy, purify)

    def search(method: Search, concentration: float, quiet: bool) -> Callable[[PRNGKeyArray], _Lead]:
        posed = problem.replace(victim=method.guide, budget=concentrated(problem, concentration))
        return lambda key: _Lead(class_fakes(key, posed, quiet), method, rounds).searched(key, 1)

    def whole_attack(attack: Callable[..., Injection], method: Search) -> Callable[[PRNGKeyArray], _Lead]:
        posed = problem.replace(victim=method.guide, graph=seen)
        return lambda key: _Lead(attack(key, posed), method, rounds)

    has_gradient, is_defended = _has_gradient(problem), purify is not None
    entries: list[Entry[_Lead]] = [
        Entry("greedy", "adaptive", search(adaptive, 4, False)),
        Entry("greedy_quiet", "adaptive", search(adaptive, 4, True)),
        Entry("greedy_spread", "adaptive", search(adaptive, 1, True)),
        Entry("greedy_fine", "adaptive", search(adaptive.replace(reach=_FINE), 1, is_defended)),
        *([] if is_slow(model) else [Entry("imgia", "adaptive", whole_attack(imgia, adaptive))]),
    ] * has_gradient
    entries += [
        Entry("greedy_transfer", "transferred", search(transfer, 4, is_defended)),
        Entry("greedy_transfer_spread", "transferred", search(transfer, 1, True)),
        Entry("greedy_queries", "gradient_free", search(queries, 4, is_defended)),
        Entry("random", "gradient_free", whole_attack(random_injection, queries)),
    ]
    return entries + [Entry("gafnc_transfer", "transferred", whole_attack(gafnc, transfer))] * is_poisoning


def _rounds(problem: Problem) -> int:
    """The rounds of an entry's first search. They depend on sizes and never on a clock, so a seed repeats."""
    share = math.sqrt(min(1, _SMALL / len(problem.graph.adjacency.entries().values)))
    share *= _COSTLY if has_costly_purifier(problem.victim) else 1
    return max(2, round(_ROUNDS * share * (_SLOW if is_slow(problem.victim) else 1)))


def _weights_only(model: Victim) -> Victim:
    """Without the record of its training, a GCN shares its compilations with one that imitates it."""
    return Classifier(model.model, model.variables) if type(model) is Classifier else model


def _has_gradient(problem: Problem) -> bool:
    def total(features: Array, mask: Array) -> Array:
        return problem.victim(attach_mask(problem.graph, features, mask)).sum()

    try:
        jax.eval_shape(
            jax.grad(total, (0, 1)), jnp.ones((1, problem.num_features)), jnp.ones((1, problem.num_nodes))
        )
    except (SettingError, ValueError, NotImplementedError):  # From a jraph model, a callback and a primitive.
        return False
    return True


def _without_idle(injection: Injection, n: int) -> Injection:
    """The injection without the fake nodes that have lost all their edges."""
    reals, fakes = injection.used_edges().T
    busy, places = np.unique(fakes - n, return_inverse=True)
    rows, labels = jax.tree.map(lambda part: np.asarray(part)[busy], (injection.features, injection.labels))
    return Injection(rows, np.stack([reals, n + places], 1), labels=labels, losses=injection.losses)
