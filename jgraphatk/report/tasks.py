"""What each task measures, and against which controls."""

from typing import NamedTuple

from jgraphatk.report.study import Setup


class Measure(NamedTuple):
    """A figure under attack, with the columns of its controls.

    Attributes:
      control: the same figure with the attack's clever part taken away.
      baseline: the same figure with no fake node at inference.
      harm: +1 if the attacker wants the figure high, −1 if low.
    """

    title: str
    attacked: str
    control: str
    baseline: str | None
    harm: int

    @property
    def columns(self) -> tuple[str, str, str | None]:
        return self.attacked, self.control, self.baseline

    def applies_to(self, setup: Setup) -> bool:
        return any(map(setup.has, self.columns))


class Task(NamedTuple):
    """A task's heading and measures; `roles` names a measure's three columns in a legend."""

    title: str
    roles: tuple[str, str, str]
    measures: tuple[Measure, ...]


SUCCESS = Measure("Attack success rate", "asr", "asr_clean_model", "asr_no_trigger", +1)
CALIBRATED = Measure(
    "Success at 5% false positives", "asr_at_fpr5", "asr_at_fpr5_clean_model", "realised_fpr", +1
)
AUC = Measure("AUC without triggers", "auc_backdoored", "auc_clean", None, -1)
ACCURACY = Measure("Test accuracy", "accuracy_attacked", "accuracy_random", "accuracy_clean", -1)
TARGETED = Measure(
    "Targets in the chosen class", "target_success", "target_success_random", "target_success_clean", +1
)

REPORTED = {
    "backdoor": Task(
        "Link backdoor",
        ("backdoored model", "clean model", "backdoored model, trigger off"),
        (SUCCESS, CALIBRATED, AUC),
    ),
    "inject": Task("Node injection", ("attack", "random injection", "clean graph"), (ACCURACY, TARGETED)),
}
