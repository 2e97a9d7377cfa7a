"""What a task declares: its command, printed tables, report and figures all derive from that."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from jgraphatk.settings.methods import Method
from jgraphatk.settings.trial import TrialConfig

WORST = "worst"  # The name of every task's portfolio of attacks.
FLOOR = "mlp"  # The model that no change to the edges can move, in the tasks that have it.


class Column(NamedTuple):
    """A column of a table.

    Attributes:
      name: its column of results.csv.
      group: the upper line of its heading, which neighbours may share.
      title: the lower line.
      unit: a share is shown in percent, a count as a whole number, and a number to four decimals.
      minus: makes it the paired difference `name` − `minus`, which only the report shows.
    """

    name: str
    group: str
    title: str
    unit: Literal["share", "count", "number", "text"] = "share"
    minus: str = ""


class Table(NamedTuple):
    """A table with one row per setup. `name` is the stem of its files, after the task's name."""

    name: str
    title: str
    columns: tuple[Column, ...]
    caption: str = ""


class Measure(NamedTuple):
    """A share that an attack may move, as the names of its columns in results.csv.

    Attributes:
      harm: +1 if the attacker wants it high, −1 if low.
      attacked: the share under attack.
      control: the same with the attack's clever part taken away.
      baseline: the same with no attack at inference.
      control_baseline: the control's own baseline, if it has one.
      claim: what an attack does if it moves the share its own way, and the other way. Measures with one
        claim are readings of one effect, the first of them decisive. One with none is a side effect.
      condition: words that limit a conclusion to this reading where the others disagree.
    """

    title: str
    harm: int
    attacked: str
    control: str = ""
    baseline: str = ""
    control_baseline: str = ""
    claim: tuple[str, str] | None = None
    condition: str = ""

    @property
    def columns(self) -> tuple[str, str, str, str]:
        return self.attacked, self.control, self.baseline, self.control_baseline

    @property
    def clean(self) -> str:
        """The share with no attack at all. A poisoned victim's own `baseline` is not that."""
        return self.control_baseline or self.baseline

    def table(self, name: str, *more: Column) -> Table:
        """The usual table: `more`, the clean, random and attacked shares, and their paired differences."""
        controls = {"clean": self.baseline, "random": self.control}
        shares = [Column(column, self.title, role) for role, column in controls.items()]
        gaps = [Column(self.attacked, "Attacked minus", role, minus=controls[role]) for role in controls]
        columns = (*more, *shares, Column(self.attacked, self.title, "attacked"), *gaps)
        return Table(
            name, f"{self.title} and its controls", columns, "The random attack has the same budget."
        )


class Chance(NamedTuple):
    """The score that a clean model must beat before an attack on it means anything.

    Attributes:
      score: the column of the clean model's score.
      level: the column of the score that needs no model, or that score itself.
      name: that score in words.
    """

    title: str
    score: str
    level: str | float
    name: str


class Wording(NamedTuple):
    """The sentences of a finding. The defaults suit an attack that is set beside a random one.

    Attributes:
      roles: the labels of a measure's columns in charts and legends.
      actor: the subject of a measure's claim.
      verdicts: how a headline ends if the attack does more harm than its control, about as much, or less.
        They take the control's label.
      no_gain: replaces that ending if the control's mean harm is no lower in any reading.
      effect, control: take a measure's `title`, its shares by role, and the `change` from that role.
    """

    roles: tuple[str, ...] = ("attack", "random changes", "clean graph")
    actor: str = "The attack"
    verdicts: tuple[str, ...] = (
        ", more than {} do",
        ", but not clearly more than {} do",
        ", but less than {} do",
    )
    no_gain: str = ""
    effect: str = "{title} went from {baseline} on the clean graph to {attacked} under the attack: {change}."
    control: str = "A random attack of the same budget left it at {control}. The attack differs by {change}."


class Caution(NamedTuple):
    """A warning for setups in which any of `columns` exceeds `limit`. `text` takes the `seeds`."""

    columns: tuple[str, ...]
    limit: float
    text: str


class Ladder(NamedTuple):
    """The budgets that an audit climbs: a setting, its values from the lowest, and an axis's title."""

    setting: str
    rungs: tuple[float, ...]
    title: str


class Task(NamedTuple):
    """One entry of `TASKS`.

    Attributes:
      config: its settings, whose `task` is the name of its command.
      trial: `(graph, config, seed, stages) -> Trial`, imported only when one runs.
      title: its heading in the report.
      measures: what gets findings and curves. The first that a setup has gives the headline, so side
        effects come last.
      tables: printed after a sweep, and written by the report.
      chance: when a clean model is too weak for any conclusion.
      poison: a column that is 0 where nothing was poisoned, so that the control is the victim itself.
      glossary: terms that the report explains.
      ladder: for a task that has `attack="worst"`, the budgets of an audit.
    """

    config: type[TrialConfig]
    trial: Method
    title: str
    measures: tuple[Measure, ...]
    tables: tuple[Table, ...]
    chance: Chance
    wording: Wording = Wording()
    cautions: tuple[Caution, ...] = ()
    poison: str = ""
    glossary: Mapping[str, str] = {}
    ladder: Ladder | None = None

    @property
    def audit_defaults(self) -> dict[str, Any]:
        """The settings whose defaults an audit changes."""
        return {"attack": WORST} | ({self.ladder.setting: self.ladder.rungs} if self.ladder else {})


MAJORITY_CLASS = Chance("Test accuracy", "accuracy_clean", "accuracy_majority", "the majority class")


def visibility_table(*more: Column) -> Table:
    """The table of an attack that adds nodes: their number, how well they are detected, and `more`."""
    sizes = (Column(f"injected_{part}", "Injected", part, "count") for part in ("nodes", "edges", "features"))
    detection = Column("detect_auroc", "Detector", "AUROC"), Column("detect_recall", "Detector", "recall")
    caption = "Sizes are counts, and features are non-zero entries. Recall is at 1% false alarms."
    return Table("visibility", "Size and visibility of the attack", (*sizes, *detection, *more), caption)
