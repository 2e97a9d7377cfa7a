"""The driver of `attack="worst"` in every task: it races attacks, and spends its time on those that lead."""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, Literal, TypeVar

from flax import struct
from jaxtyping import PRNGKeyArray

from jgraphatk.errors import InputError
from jgraphatk.graph import Injection
from jgraphatk.keys import stream
from jgraphatk.tracing import is_traced
from jgraphatk.training.progress import announce

Result = TypeVar("Result")

# A gradient counts as masked if attacks without it do this much more harm, both in all and as a share.
_MASKED_GAP, _MASKED_SHARE = 0.01, 0.25


@dataclasses.dataclass(frozen=True)
class Entry(Generic[Result]):
    """One attack of a portfolio.

    Attributes:
      name: what `worst_attack` says if it wins.
      kind: an adaptive attack follows the victim's own gradient, and a transferred one another model's.
      run: the attack, given a key.
    """

    name: str
    kind: Literal["adaptive", "transferred", "gradient_free"]
    run: Callable[[PRNGKeyArray], Result]


@dataclasses.dataclass(frozen=True)
class Race:
    """How a portfolio's attacks did, as the attacker measures it.

    Attributes:
      winner: the name of the most harmful.
      harms: each one's harm at the end.
      masked_gradient: whether following the victim's own gradient did clearly less harm than ignoring it.
    """

    winner: str
    harms: Mapping[str, float] = dataclasses.field(hash=False)
    masked_gradient: bool


class Worst(Injection):
    """The `Injection` that won a portfolio's race, which `race` describes."""

    race: Race | None = struct.field(pytree_node=False, default=None)


def run_race(
    key: PRNGKeyArray,
    entries: Sequence[Entry[Result]],
    harm: Callable[[Result], float],
    improve: Callable[[PRNGKeyArray, Result], Result] = lambda key, result: result,
    heats: Sequence[int] = (),
    enough: float = math.inf,
) -> tuple[Result, Race]:
    """Runs every entry, improves the leaders, and returns the most harmful result. The first wins a tie.

    Args:
      key: each entry's draws depend on this and its name alone.
      entries: the attacks.
      harm: the share of the targets that a result wins, over that without an attack.
      improve: searches on from a result. What it finds is kept only if it does more harm.
      heats: in each heat, this many leaders are improved.
      enough: once an entry does this much harm, those after it are skipped.
    """
    check_untraced()
    results: dict[str, Result] = {}
    harms: dict[str, float] = {}
    for entry in entries:
        announce(entry.name)
        results[entry.name] = entry.run(stream(key, entry.name))
        harms[entry.name] = float(harm(results[entry.name]))
        if harms[entry.name] >= enough:
            break
    adaptive = [harms[entry.name] for entry in entries[: len(harms)] if entry.kind == "adaptive"]
    best = max(harms.values())
    is_masked = best - max(adaptive, default=best) > max(_MASKED_GAP, _MASKED_SHARE * best)
    for heat, leaders in enumerate(heats):
        for name in sorted(harms, key=lambda name: -harms[name])[:leaders]:
            announce(f"{name} in heat {heat + 1}")
            improved = improve(stream(key, f"{name} {heat}"), results[name])
            if (found := float(harm(improved))) > harms[name]:
                results[name], harms[name] = improved, found
    winner = max(harms, key=harms.__getitem__)
    return results[winner], Race(winner, harms, is_masked)


def check_untraced() -> None:
    """Raises `InputError` under a JAX transformation."""
    if is_traced():
        raise InputError("`worst` picks the attacks to run by their results, so call it outside jit and vmap")


def with_race(injection: Injection, race: Race) -> Worst:
    """The injection, marked as the winner of that race."""
    return Worst(**vars(injection)).replace(race=race)


def race_columns(injection: Injection) -> dict[str, Any]:
    """What a trial's row says of the race that an injection has won, if any."""
    if not (race := getattr(injection, "race", None)):
        return {}
    return {"worst_attack": race.winner, "masked_gradient": int(race.masked_gradient)}
