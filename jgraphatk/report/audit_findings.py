"""What an audit shows of one pipeline, in plain words."""

from collections.abc import Iterator

import pandas as pd

from jgraphatk.report.audits import Audit, Curve
from jgraphatk.report.findings import ONE_SEED, Fact, Finding, attacker, claims, finding, masking
from jgraphatk.report.intervals import paired
from jgraphatk.report.study import LABEL_ACCESS, Study, counted
from jgraphatk.report.victims import tally


def audit_finding(study: Study, audit: Audit, curve: Curve) -> Finding:
    """Whether the pipeline holds up better than the plain model, and whether it stays above an MLP."""
    sample, failed = next(iter(curve.top.attacks)), sum(len(setup.errors) for setup in curve.setups)
    name = f"{curve.top.name} on {sample.describe(['dataset', LABEL_ACCESS, *audit.conditions])}"
    seeds = counted(len(curve.values), "seed") + f", {counted(failed, 'failed trial')}" * bool(failed)
    if curve.top.sample.is_at(study.task.chance):
        return finding(study, curve.top.sample)._replace(setup=name)

    headline = _headline(audit, curve) if len(curve.values) > 1 else ONE_SEED
    return Finding(name, seeds, headline, list(_facts(audit, curve)), {})


def _headline(audit: Audit, curve: Curve) -> str:
    name, clean, worst = curve.top.name, curve.values.iloc[:, 0], curve.values.iloc[:, -1]
    unadapted = " No attack was adapted to it." * (not all(each.is_adapted for each in curve.rungs.values()))
    if paired(clean, audit.floor).mean <= 0:
        return f"Even on the clean graph, {name} does no better than an MLP."
    if audit.plain and (lead := audit.lead(curve)).seeds > 1:
        plain = f"a plain {audit.plain.top.settings['model']}"
        if not (sign := -audit.measure.harm * lead.sign):
            return f"These seeds do not show that {name} holds up better or worse than {plain}.{unadapted}"
        return (
            f"In the worst case, {name} holds up {'better' if sign > 0 else 'worse'} than {plain}.{unadapted}"
        )
    harms = claims(audit.measure)[0]
    if audit.measure.harm * paired(worst, clean).sign <= 0:
        return f"These seeds do not show that any attack on {name} {harms}.{unadapted}"
    endings = {1: ", but not to that of an MLP", 0: "", -1: " to below that of an MLP"}
    return f"The worst attack on {name} {harms}{endings[paired(worst, audit.floor).sign]}.{unadapted}"


def _facts(audit: Audit, curve: Curve) -> Iterator[Fact]:
    clean, worst, title = curve.values.iloc[:, 0], curve.values.iloc[:, -1], audit.measure.title
    moved = f"{clean.mean():.1%} with no attack to {worst.mean():.1%} at {_budget(audit, -1)}"
    yield "Effect", f"{title} went from {moved}: {paired(worst, clean).in_words()}."

    if len(area := audit.area(curve)):
        told = f"{audit.area_title} is {area.mean():.1%}."
        if audit.plain and (lead := audit.lead(curve)).seeds:
            told += f" It differs from that of {audit.plain.top.name} by {lead.in_words()}."
        yield "Area", told
    if len(audit.floor):
        gaps = [paired(curve.values[place], audit.floor).mean for place in curve.values]
        below = next((place for place, gap in enumerate(gaps) if gap <= 0), None)
        where = "stays above that at every budget"
        if below is not None:
            where = f"is no higher from {_budget(audit, below - 1)} on" if below else "is never above that"
        yield (
            "MLP",
            f"An MLP, which ignores the edges, gets {audit.floor.mean():.1%}. The mean curve {where}.",
        )

    won = pd.concat(trials["winner"] for trials in curve.trials.values())
    yield "Won by", f"{tally(won)}, over {counted(len(won), 'trial')}."
    if sentences := list(attacker(max(curve.setups, key=lambda setup: setup.is_adapted))):
        yield "Attacker", " ".join(sentences)
    yield from masking(curve.setups)
    if caveat := next(filter(None, (victim.caveat for victim in curve.rungs.values())), ""):
        yield "Caution", caveat


def _budget(audit: Audit, rung: int) -> str:
    return f"{audit.ladder.setting}={audit.ladder.rungs[rung]:g}"
