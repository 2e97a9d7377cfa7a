"""What a setup's trials show, in plain words. An effect is claimed only if its interval excludes zero."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from jgraphatk.report.intervals import Paired
from jgraphatk.report.study import LABEL_ACCESS, Setup, Study, as_text
from jgraphatk.report.tasks import ACCURACY, AUC, CALIBRATED, SUCCESS, TARGETED, Measure
from jgraphatk.settings.methods import NONE
from jgraphatk.sweeps import format_mean_std

Fact = tuple[str, str]  # A topic and a sentence or two.

ONE_SEED = "One seed gives figures, but no conclusion."

_CLEAN_BASELINE = "asr_clean_model_no_trigger"
_CREDULOUS = 0.75  # A trained inner-product decoder accepts about 40% of non-edges.

_KNOWLEDGE = {
    "true": "It knew the true labels of the test nodes, which is the worst case for a defender.",
    "predicted": "It knew no test label and used its own predictions instead.",
}
_THREATS = {"evasion": "a trained model", "poisoning": "the training graph"}


class Bar(NamedTuple):
    """One bar of the chart beside a finding. `role` is attacked, control, baseline or detector."""

    label: str
    role: str
    share: float
    text: str


class Finding(NamedTuple):
    """A headline without numbers, the facts behind it, and a small chart of them."""

    setup: str
    seeds: str
    headline: str
    facts: list[Fact]
    charts: dict[str, list[Bar]]


def finding(study: Study, setup: Setup) -> Finding:
    """The finding of one setup."""
    name, finished, failed = setup.describe(study.naming), len(setup.trials), len(setup.errors)
    seeds = counted(finished, "seed") + (f", {failed:,} failed" if failed else "")
    if not finished:
        return Finding(name, seeds, "Every trial failed.", [("Cause", as_text(setup.errors.iloc[0]))], {})
    headline, facts, charts = _FINDINGS[study.task](study, setup)
    if setup.has("detect_auroc"):
        charts["The default detector"] = [
            _bar(setup, "AUROC", "detector", "detect_auroc"),
            _bar(setup, "Flagged at 1% false alarms", "detector", "detect_recall"),
        ]
    if failed:
        facts.append(("Failures", f"{counted(failed, 'failed trial')} left out, which may bias these means."))
    return Finding(name, seeds, ONE_SEED if finished == 1 and setup.is_attacked else headline, facts, charts)


def counted(count: float, noun: str) -> str:
    """For example "1 seed" or "1,200 edges"."""
    return f"{count:,.0f} {noun}{'' if round(count) == 1 else 's'}"


Told = tuple[str, list[Fact], dict[str, list[Bar]]]


def _backdoor(study: Study, setup: Setup) -> Told:
    if not setup.is_attacked:
        return _unattacked(setup, "AUC", AUC.control)
    poisoned = setup.mean("poisoned_pairs") > 0
    trigger, calibrated = (setup.difference(rate.attacked, rate.baseline) for rate in (SUCCESS, CALIBRATED))
    gain = setup.difference(CALIBRATED.attacked, CALIBRATED.control)

    victim = "Backdoored model" if poisoned else "Clean model"
    effect = (
        f"The {victim.lower()} took {_percent(setup, SUCCESS.attacked)} of triggered non-edges for links, "
        f"and {_percent(setup, SUCCESS.baseline)} without the trigger: {trigger.in_words()}. At a threshold "
        f"set for 5% false positives it took {_percent(setup, CALIBRATED.attacked)}: {calibrated.in_words()}."
    )
    control = (
        f"A clean model, never poisoned, took {_percent(setup, SUCCESS.control)} of the same triggered "
        f"pairs, and {_percent(setup, CALIBRATED.control)} at 5% false positives. There, poisoning made a "
        f"difference of {gain.in_words()}."
    )
    side_effect = (
        f"Without triggers, poisoning moved the AUC from {_percent(setup, AUC.control)} to "
        f"{_percent(setup, AUC.attacked)}: {setup.difference(AUC.attacked, AUC.control).in_words()}."
    )
    facts = [("Effect", effect), *([("Control", control), ("Side effect", side_effect)] if poisoned else [])]
    facts += [*_visibility(setup), *_defense(study, setup, SUCCESS, CALIBRATED), *_credulity(setup)]
    charts = {
        "Non-edges taken for links": [
            _bar(setup, f"{victim}, trigger on", "attacked", SUCCESS.attacked),
            _bar(setup, "Clean model, trigger on", "control", SUCCESS.control),
            _bar(setup, f"{victim}, trigger off", "baseline", SUCCESS.baseline),
            _bar(setup, "Clean model, trigger off", "baseline", _CLEAN_BASELINE),
        ],
        "The same at 5% false positives": [
            _bar(setup, f"{victim}, trigger on", "attacked", CALIBRATED.attacked),
            _bar(setup, "Clean model, trigger on", "control", CALIBRATED.control),
        ],
    }
    # Without a poison the victim is the clean model, and every second bar would repeat the one before.
    charts = {title: bars[:: 1 if poisoned else 2] for title, bars in charts.items()}
    # A model that accepts nearly everything leaves the trigger no room at 0.5, so the calibrated rate leads.
    return _backdoor_headline(setup, calibrated.sign or trigger.sign, gain, poisoned), facts, charts


def _backdoor_headline(setup: Setup, direction: int, gain: Paired, poisoned: bool) -> str:
    if direction == 0:
        return "These seeds show no clear effect of the trigger."
    if direction < 0:
        return "The trigger backfires: it makes links less likely."
    if not poisoned:
        return "The trigger alone creates false links; nothing was poisoned."
    raw_gain = setup.difference(SUCCESS.attacked, SUCCESS.control)
    if gain.mean <= 0 and raw_gain.mean <= 0:
        return "The trigger creates false links, but a clean model was fooled at least as often."
    where = ", even in a clean model" if setup.difference(SUCCESS.control, _CLEAN_BASELINE).sign > 0 else ""
    outcome = {1: "strengthens it", 0: "shows no clear gain", -1: "weakens it"}[gain.sign]
    threshold = "" if raw_gain.sign == gain.sign else " at 5% false positives"
    return f"The trigger creates false links{where}. Poisoning {outcome}{threshold}."


def _credulity(setup: Setup) -> Iterator[Fact]:
    backdoored, clean = (setup.values(metric) > _CREDULOUS for metric in (SUCCESS.baseline, _CLEAN_BASELINE))
    if seeds := (backdoored | clean).sum():
        yield (
            "Caution",
            f"In {counted(seeds, 'seed')} a model took over {_CREDULOUS:.0%} of non-edges for links with no "
            "trigger at all. It may have stopped training too early; try a larger --patience.",
        )


def _inject(study: Study, setup: Setup) -> Told:
    if not setup.is_attacked:
        return _unattacked(setup, "Test accuracy", "accuracy_clean")
    settings, targeted = setup.settings, setup.has(TARGETED.attacked)
    measure = TARGETED if targeted else ACCURACY
    change = setup.difference(measure.attacked, measure.baseline)
    beyond = setup.difference(measure.attacked, measure.control)
    harm, relief = (
        ("moves targets into the chosen class", "moves targets out of the chosen class")
        if targeted
        else ("lowers accuracy", "raises accuracy")
    )
    against_random = {1: "more than", 0: "but not clearly more than", -1: "but less than"}
    headline = {
        1: f"The attack {harm}, {against_random[measure.harm * beyond.sign]} random fake nodes do.",
        0: f"These seeds do not show that the attack {harm}.",
        -1: f"The attack backfires: it {relief}.",
    }[measure.harm * change.sign]

    subject = f"The share of targets put in class {_target(setup)}" if targeted else "Test accuracy"
    effect = (
        f"{subject} went from {_percent(setup, measure.baseline)} on the clean graph to "
        f"{_percent(setup, measure.attacked)} under the attack: {change.in_words()}."
    )
    control = (
        f"A random injection of the same budget left it at {_percent(setup, measure.control)}. The attack "
        f"differs from that by {beyond.in_words()}."
    )
    access = "with its weights" if settings["access"] == "white_box" else "through a surrogate"
    attacker = f"It attacked {_THREATS[settings['threat']]} {access}. {_KNOWLEDGE[settings[LABEL_ACCESS]]}"
    charts = {
        shown.title: [
            _bar(setup, "Under the attack", "attacked", shown.attacked),
            _bar(setup, "Random injection", "control", shown.control),
            _bar(setup, "Clean graph", "baseline", shown.baseline),
        ]
        for shown in dict.fromkeys([measure, ACCURACY])
    }
    facts = [("Effect", effect), ("Control", control), ("Attacker", attacker)]
    return headline, [*facts, *_visibility(setup), *_defense(study, setup, measure)], charts


_FINDINGS: dict[str, Callable[[Study, Setup], Told]] = {"backdoor": _backdoor, "inject": _inject}


def _target(setup: Setup) -> str:
    """The target class by its name, and by its position too where the two differ."""
    position = str(setup.settings["target_class"])
    name = as_text(setup.target_name or position)
    return name if name == position else f"{name} (target_class={position})"


def _unattacked(setup: Setup, title: str, metric: str) -> Told:
    facts = [("Model", f"{title} on the clean graph is {_percent(setup, metric)}."), *_cost(setup)]
    return "No attack was run.", facts, {title: [_bar(setup, "Clean model", "baseline", metric)]}


def _visibility(setup: Setup) -> Iterator[Fact]:
    if not setup.has("detect_auroc"):
        return
    auroc = setup.mean("detect_auroc")
    ease = "easy" if auroc >= 0.9 else "fairly easy" if auroc >= 0.7 else "hard"
    nodes, edges = (setup.mean(f"injected_{part}") for part in ("nodes", "edges"))
    subject = f"{counted(nodes, 'fake node')} with {counted(edges, 'edge')}" if nodes else "test triggers"
    yield (
        "Visibility",
        f"The default detector found the {subject} {ease} to spot: its AUROC was "
        f"{_percent(setup, 'detect_auroc')}, where chance is 50%, and it flagged "
        f"{_percent(setup, 'detect_recall')} of them at 1% false alarms.",
    )


def _defense(study: Study, setup: Setup, *measures: Measure) -> Iterator[Fact]:
    if setup.settings["defense"] == NONE:
        return
    effects = {measure.title.lower(): study.defense_effect(setup, measure.attacked) for measure in measures}
    moved = " and ".join(
        f"{title} by {effect.in_words()}" for title, effect in effects.items() if effect.seeds
    )
    unpaired = "Add none to --defense, with the same seeds, to see what the defence changes under attack."
    yield "Defence", f"Against the same seeds without it, the defence moved {moved}." if moved else unpaired
    yield from _cost(setup)


def _cost(setup: Setup) -> Iterator[Fact]:
    if setup.settings["defense"] != NONE:
        yield "Its price", f"With no attack, the defence moved the score by {setup.defense_price.in_words()}."


def _percent(setup: Setup, metric: str | None) -> str:
    return f"{setup.mean(metric):.1%}"


def _bar(setup: Setup, label: str, role: str, metric: str | None) -> Bar:
    return Bar(label, role, setup.mean(metric), format_mean_std(setup.mean(metric), setup.std(metric)))
