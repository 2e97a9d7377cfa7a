"""What a setup's trials show, in plain words. An effect is claimed only if its interval excludes zero."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import pandas as pd

from jgraphatk.report.certificates import BARS, CERTIFIED, certificate_facts, certificate_headline
from jgraphatk.report.study import LABEL_ACCESS, Setup, Study, as_text, counted
from jgraphatk.report.victims import masked_trials, places, tally
from jgraphatk.settings.tasks import Measure, Task
from jgraphatk.sweeps import format_mean_std

Fact = tuple[str, str]  # A topic and a sentence or two.

ONE_SEED = "One seed gives figures, but no conclusion."

_ROLES = ("attacked", "control", "baseline", "baseline")  # Of a measure's columns.
_DETECTOR = {"detect_auroc": "AUROC", "detect_recall": "flagged at 1% false alarms"}
_EASE = {0.5: "are easy to spot", 0.1: "can be spotted only in part", 0: "are hard to spot"}  # By recall.
_ATTACKER = {
    ("threat", "evasion"): "It attacked a trained model.",
    ("threat", "poisoning"): "It attacked the training graph.",
    ("access", "white_box"): "It had the victim itself.",
    ("access", "transfer"): "It worked through a surrogate.",
    (LABEL_ACCESS, "true"): "It knew the true labels of the test nodes, the worst case for a defender.",
    (LABEL_ACCESS, "predicted"): "It knew no test label and used its own predictions instead.",
}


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
    """The finding of one setup, in the words of its task."""
    task, name, failed = study.task, setup.describe(study.naming), len(setup.errors)
    seeds = counted(len(setup.trials), "seed") + (f", {failed:,} failed" if failed else "")
    if setup.trials.empty:
        return Finding(name, seeds, "Every trial failed.", [("Cause", as_text(setup.errors.iloc[0]))], {})

    chance, measures = task.chance, [measure for measure in task.measures if setup.has(measure.attacked)]
    readings: list[Measure] = []
    if setup.has(CERTIFIED) and not setup.is_at(chance):
        headline = certificate_headline(setup) if len(setup.trials) > 1 else ONE_SEED
        facts, charts = (
            certificate_facts(setup),
            {chance.title: [_bar(setup, *bar) for bar in BARS if setup.has(bar[-1])]},
        )
    elif setup.is_at(chance) or not measures:
        headline = "No attack was run."
        model = f"{chance.title} on the clean graph is {setup.mean(chance.score):.1%}"
        if setup.is_at(chance):
            level = setup.mean(chance.level) if isinstance(chance.level, str) else chance.level
            headline = f"The clean model is no better than {chance.name}, so no conclusion is drawn."
            model += f", and {chance.name} gets {level:.1%}. Check the features, the labels and the training"
        facts = [("Model", f"{model}.")]
        charts = {chance.title: [_bar(setup, "clean model", "baseline", chance.score)]}
    else:
        readings = [measure for measure in measures if measure.claim == measures[0].claim]
        headline = _headline(task, setup, readings) if len(setup.trials) > 1 else ONE_SEED
        facts, charts = list(_facts(task, setup, measures, readings)), _charts(task, setup, measures)

    facts += masking([setup])
    if setup.is_defended:
        facts += _defense(study, setup, readings)
        if readings and not setup.is_adapted:
            headline += " The attack was not adapted to the defence."
    for caution in task.cautions:
        if count := (setup.trials.filter(caution.columns) > caution.limit).any(axis=1).sum():
            facts.append(("Caution", caution.text.format(seeds=counted(count, "seed"))))
    if failed:
        facts.append(("Failures", f"{counted(failed, 'failed trial')} left out, which may bias these means."))
    return Finding(name, seeds, headline, facts, charts)


def claims(measure: Measure) -> tuple[str, str]:
    """What an attack does if it moves the measure its own way, and the other way."""
    return measure.claim or (f"worsens {measure.title.lower()}", f"improves {measure.title.lower()}")


def attacker(setup: Setup) -> Iterator[str]:
    """What the attacker knew and wanted."""
    yield from (text for (name, value), text in _ATTACKER.items() if setup.settings.get(name) == value)
    if setup.is_adapted and setup.is_defended:
        yield "It was adapted to the defence."
    if (position := setup.settings.get("target_class")) is not None:
        yield f"It chose class {setup.text('target_class_name')} (target_class={position})."


def masking(setups: Iterable[Setup]) -> Iterator[Fact]:
    """A warning if the gradient was masked in any of their trials."""
    if count := masked_trials(setups):
        cause = "attacks that ignore it did clearly more harm than those that follow it"
        advice = "A white-box gradient attack alone would make this pipeline look safer than it is"
        yield "Caution", f"The gradient was masked in {counted(count, 'trial')}: {cause}. {advice}."


def _headline(task: Task, setup: Setup, readings: Sequence[Measure]) -> str:
    words, lead = task.wording, readings[0]
    harms, helps = claims(lead)
    effects = [lead.harm * setup.difference(each.attacked, each.baseline).sign for each in readings]
    if not any(effects):
        return f"These seeds do not show that {words.actor.lower()} {harms}."
    if next(filter(None, effects)) < 0:
        return f"{words.actor} backfires: it {helps}."
    if not _has_control(task, setup):
        return f"{words.actor} alone {harms}; nothing was poisoned."
    claim, gains = f"{words.actor} {harms}", [setup.difference(*each.columns[:2]) for each in readings]
    if words.no_gain and all(lead.harm * gain.mean <= 0 for gain in gains):
        return f"{claim}{words.no_gain}."
    if any(lead.harm * setup.difference(each.control, each.control_baseline).sign > 0 for each in readings):
        claim += f", even in a {words.roles[1]}"
    if gains[0].seeds:
        claim += words.verdicts[1 - lead.harm * gains[0].sign].format(words.roles[1])
    return f"{claim}{lead.condition if len({gain.sign for gain in gains}) > 1 else ''}."


def _has_control(task: Task, setup: Setup) -> bool:
    return setup.mean(task.poison) != 0


def _facts(
    task: Task, setup: Setup, measures: Sequence[Measure], readings: Sequence[Measure]
) -> Iterator[Fact]:
    def tell(sentence: str, measure: Measure, other: str) -> str:
        shares = {role: f"{setup.mean(getattr(measure, role)):.1%}" for role in _ROLES}
        change = setup.difference(measure.attacked, other).in_words()
        text = sentence.format(title=measure.title, change=change, other=f"{setup.mean(other):.1%}", **shares)
        return text if setup.has(other) else ""

    told = {"Effect": [tell(task.wording.effect, each, each.baseline) for each in readings]}
    if _has_control(task, setup):
        side_effect = "{title} moved from {other} to {attacked}: {change}."
        others = [each for each in measures if each not in readings]
        told["Control"] = [tell(task.wording.control, each, each.control) for each in readings]
        told["Side effect"] = [tell(side_effect, each, each.baseline or each.control) for each in others]
    if winners := tally(setup.trials.get("worst_attack", pd.Series()).dropna()):
        told["Won by"] = [f"{winners}."]
    told["Attacker"] = list(attacker(setup))
    yield from ((topic, " ".join(sentences)) for topic, sentences in told.items() if any(sentences))

    if setup.has("detect_auroc"):
        auroc, recall = map(setup.mean, _DETECTOR)
        ease = next(words for least, words in _EASE.items() if not recall < least)
        nodes, edges = (setup.mean(f"injected_{part}") for part in ("nodes", "edges"))
        subject = f"{counted(nodes, 'fake node')} with {counted(edges, 'edge')}" if nodes else "test triggers"
        flagged = f"at 1% false alarms the default detector flagged {recall:.1%} of them"
        yield (
            "Visibility",
            f"The {subject} {ease}: {flagged}. Its AUROC was {auroc:.1%}, where chance is 50%.",
        )


def _charts(task: Task, setup: Setup, measures: Sequence[Measure]) -> dict[str, list[Bar]]:
    # Without a poison the victim is the control, and every second bar would repeat another.
    shown = slice(None) if _has_control(task, setup) else slice(1, None, 2)
    bars = {
        measure.title: list(zip(task.wording.roles, _ROLES, measure.columns, strict=False))[shown]
        for measure in measures
        if measure.claim
    }
    bars["The default detector"] = [(label, "detector", metric) for metric, label in _DETECTOR.items()]
    charts = {
        title: [_bar(setup, *bar) for bar in each if setup.has(bar[-1])] for title, each in bars.items()
    }
    return {title: chart for title, chart in charts.items() if chart}


def _defense(study: Study, setup: Setup, readings: Sequence[Measure]) -> Iterator[Fact]:
    if readings:
        arena, victim = places(study)[setup]
        moved = " and ".join(
            f"{measure.title.lower()} by {change.in_words()}{remark}"
            for measure in readings
            for change, remark in arena.defense_effects(study, victim, measure)
        )
        ran = sum(each.has(readings[0].attacked) for each in victim.attacks)
        worst = f"the worst of the {ran} attacks" if ran > 1 else "the only attack"
        told = f"Under {worst} run on it, and against the worst case without it, the defence moved {moved}."
        unpaired = "Add none to --defense, with the same seeds, to see what the defence changes under attack."
        yield "Defence", f"{told if moved else unpaired} {victim.caveat}".strip()
    if setup.has("defense_cost"):
        yield "Its price", f"With no attack, the defence moved the score by {setup.defense_price.in_words()}."


def _bar(setup: Setup, label: str, role: str, metric: str) -> Bar:
    return Bar(label, role, setup.mean(metric), format_mean_std(setup.mean(metric), setup.std(metric)))
