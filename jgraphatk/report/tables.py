"""The tables of a study, as text that is ready for any format."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from jgraphatk.report.intervals import CONFIDENCE
from jgraphatk.report.study import Setup, Study, as_text, describe
from jgraphatk.report.tasks import ACCURACY, AUC, CALIBRATED, REPORTED, SUCCESS, TARGETED, Measure
from jgraphatk.settings.methods import NONE
from jgraphatk.sweeps import format_mean_std

_BLANK = "–"
_SPREAD = "Mean ± standard deviation over n seeds, in %."
_PAIRED = f"Differences are in points, with {CONFIDENCE:.0%} intervals paired by seed."


class Table(NamedTuple):
    """A table as unescaped text.

    Attributes:
      name: the stem of its files.
      header: each column's group (or "") and title.
      labels: how many of the first columns name a row.
      rules: the rows that get a line above, because the data, budget, access or model changes there.
    """

    name: str
    title: str
    caption: str
    header: list[tuple[str, str]]
    labels: int
    rows: list[list[str]]
    rules: set[int]

    @property
    def spans(self) -> list[tuple[str, int]]:
        """The header's upper row: each group with its number of columns."""
        return [
            (group, len(list(run))) for group, run in itertools.groupby(self.header, lambda cell: cell[0])
        ]


class _Column(NamedTuple):
    group: str
    title: str
    cell: Callable[[Setup], str]


def tables(study: Study) -> list[Table]:
    """Those of the task's tables that have something to show."""
    every = [*_TABLES[study.task](study), _defenses(study), _detectors(study)]
    return [table for table in every if table.rows]


def _backdoor(study: Study) -> Iterator[Table]:
    success = [
        _spread("Backdoored model", "trigger on", "asr"),
        _spread("Backdoored model", "trigger off", "asr_no_trigger"),
        _spread("Clean model", "trigger on", "asr_clean_model"),
        _spread("Clean model", "trigger off", "asr_clean_model_no_trigger"),
        _spread("At 5% false positives", "backdoored", CALIBRATED.attacked),
        _spread("At 5% false positives", "clean", CALIBRATED.control),
    ]
    caption = f"The share of held-out non-edges taken for links. {_SPREAD}"
    yield _table(study, "success", "Attack success and its controls", caption, success)
    effects = [
        _difference("Trigger on − off", "at 0.5", SUCCESS.attacked, SUCCESS.baseline),
        _difference("Trigger on − off", "at 5% false positives", CALIBRATED.attacked, CALIBRATED.baseline),
        _difference("Backdoored − clean model", "at 0.5", SUCCESS.attacked, SUCCESS.control),
        _difference(
            "Backdoored − clean model", "at 5% false positives", CALIBRATED.attacked, CALIBRATED.control
        ),
    ]
    yield _table(study, "effects", "What the trigger and the poison each add", _PAIRED, effects)
    quality = [
        _spread("AUC", "clean", AUC.control),
        _spread("AUC", "backdoored", AUC.attacked),
        _difference("AUC", "difference", AUC.attacked, AUC.control),
        _spread("Average precision", "clean", "ap_clean"),
        _spread("Average precision", "backdoored", "ap_backdoored"),
    ]
    yield _table(study, "quality", "Link prediction without triggers", f"{_SPREAD} {_PAIRED}", quality)
    yield _visibility(study, _count("Poisoned", "pairs", "poisoned_pairs"))


def _inject(study: Study) -> Iterator[Table]:
    def beside_controls(name: str, title: str, measure: Measure, *leading: _Column) -> Table:
        columns = [
            *leading,
            _spread(measure.title, "clean", measure.baseline),
            _spread(measure.title, "random", measure.control),
            _spread(measure.title, "attacked", measure.attacked),
            _difference("Difference", "attacked − clean", measure.attacked, measure.baseline),
            _difference("Difference", "attacked − random", measure.attacked, measure.control),
        ]
        caption = f"Random is a random injection of the same budget. {_SPREAD} {_PAIRED}"
        return _table(study, name, f"{title} and its controls", caption, columns)

    target = _Column("", "class name", lambda setup: as_text(setup.target_name))
    yield beside_controls("targets", "Targeted success", TARGETED, target)
    yield beside_controls("accuracy", "Test accuracy", ACCURACY)
    yield _visibility(study, _spread("Homophily shift", "Wasserstein", "homophily_shift", scale=1, digits=4))


_TABLES = {"backdoor": _backdoor, "inject": _inject}


def _visibility(study: Study, own: _Column) -> Table:
    columns = [
        own,
        *(_count("Injected", part, f"injected_{part}") for part in ("nodes", "edges", "features")),
        _spread("Default detector (%)", "AUROC", "detect_auroc"),
        _spread("Default detector (%)", "recall", "detect_recall"),
        _spread("Default detector (%)", "AUROC on test triggers", "trigger_detect_auroc"),
    ]
    caption = (
        "Mean ± standard deviation over n seeds. Features are non-zero entries; recall is at 1% false alarms."
    )
    attacked = [setup for setup in study.setups if setup.is_attacked]
    return _table(study, "visibility", "Size and visibility of the attack", caption, columns, attacked)


def _defenses(study: Study) -> Table:
    def effect(measure: Measure) -> _Column:
        def cell(setup: Setup) -> str:
            change = study.defense_effect(setup, measure.attacked)
            fewer = f" (n = {change.seeds})" if 0 < change.seeds < len(setup.trials) else ""
            return change.as_cell() + fewer

        return _Column("Under attack", measure.title, cell)

    columns = [effect(measure) for measure in REPORTED[study.task].measures if measure is not AUC]
    columns.append(_Column("With no attack", "Clean score", lambda setup: setup.defense_price.as_cell()))
    caption = f"Defended minus undefended, over the seeds that ran both. {_PAIRED}"
    defended = [setup for setup in study.setups if setup.settings["defense"] != NONE]
    return _table(study, "defenses", "What each defence changes", caption, columns, defended)


def _detectors(study: Study) -> Table:
    prefix = "detect_auroc_"
    metrics = [name for name in study.setups[0].trials if name.startswith(prefix)]
    columns = [_spread("AUROC", name.removeprefix(prefix).replace("_", " "), name) for name in metrics]
    caption = f"Each sign that the default detector combines, on its own; 50 is chance. {_SPREAD}"
    return _table(study, "detectors", "What gives the fake nodes away", caption, columns)


def _table(
    study: Study,
    name: str,
    title: str,
    caption: str,
    columns: Sequence[_Column],
    setups: Sequence[Setup] | None = None,
) -> Table:
    """Columns and rows without a figure are left out, but a setup whose trials all failed keeps its row."""
    cells = {
        setup: [column.cell(setup) for column in columns]
        for setup in (study.setups if setups is None else setups)
    }
    shown = [index for index in range(len(columns)) if any(row[index] != _BLANK for row in cells.values())]
    kept = [setup for setup, row in cells.items() if shown and (setup.trials.empty or set(row) != {_BLANK})]
    labels = study.swept or ["attack"]
    rows = [
        [as_text(setup.settings.get(label)) for label in labels]
        + [f"{setup.summary[count]:,}" for count in ("n", "failed")]
        + [cells[setup][index] for index in shown]
        for setup in kept
    ]
    conditions = itertools.pairwise(map(study.conditions, kept))
    rules = {index for index, (above, own) in enumerate(conditions, 1) if above != own}
    if len(rules) == len(rows) - 1 and len({setup.settings["attack"] for setup in kept}) == 1:
        rules = set()  # One attack along a sweep needs no line under every row.
    header = [("", label) for label in (*labels, "n", "failed")] + [columns[index][:2] for index in shown]
    fixed = f" Settings: {describe(study.fixed)}." if study.fixed else ""
    return Table(f"{study.task}-{name}", title, caption + fixed, header, len(labels), rows, rules)


def _spread(group: str, title: str, metric: str | None, scale: float = 100, digits: int = 1) -> _Column:
    return _Column(
        group, title, lambda setup: format_mean_std(setup.mean(metric), setup.std(metric), scale, digits)
    )


def _count(group: str, title: str, metric: str) -> _Column:
    return _Column(
        group, title, lambda setup: _spread(group, title, metric, 1, 0).cell(setup).removesuffix(" ± 0")
    )


def _difference(group: str, title: str, metric: str, control: str | None) -> _Column:
    return _Column(group, title, lambda setup: setup.difference(metric, control).as_cell())
