"""What the configs of all tasks share."""

import dataclasses
from typing import Any, ClassVar

from jgraphatk.settings.config import setting
from jgraphatk.settings.data import DataConfig
from jgraphatk.settings.defenses import DefenseConfig
from jgraphatk.settings.methods import Method
from jgraphatk.settings.training import Schedule

LEADING_COLUMNS = ("dataset", "model", "attack", "defense")  # Of a trial's row.
NO_ATTACK = Method("", "train and score the clean model only")

_SCHEDULE_SETTINGS: dict[str, tuple[str, dict[str, float]]] = {
    "max_epochs": ("the most epochs of training", {"low": 1, "high": 1e6}),
    "patience": (
        "epochs without progress before training stops; 0 never stops early",
        {"low": 0, "high": 1e6},
    ),
    "learning_rate": ("Adam's step size", {"low": 0}),
}


def worst_method(path: str) -> Method:
    """The line of a task's portfolio of attacks, which is white box unless told otherwise."""
    summary = "the most harmful of a portfolio that adapts to the pipeline; white box by default"
    return Method(path, summary, implies={"access": "white_box"})


def normalize_setting() -> Any:
    """Declares the field `normalize_features`."""
    return setting(False, "scale each node's features to sum to 1 in the model", "model")


def schedule_setting(schedule: Schedule, name: str, **details: Any) -> Any:
    """Declares a field of a task's config that takes its default from that task's schedule."""
    text, limits = _SCHEDULE_SETTINGS[name]
    return setting(getattr(schedule, name), text, "training", **limits, **details)


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrialConfig(DefenseConfig, DataConfig):
    """Everything but the seed that decides a trial's result. Each task declares the bare fields."""

    task: ClassVar[str]
    predicts: ClassVar[str] = "nodes"  # Or "links": which of a user's own splits applies.

    model: str
    attack: str
    max_epochs: int
    patience: int
    learning_rate: float
    normalize_features: bool = normalize_setting()

    precision: str = setting(
        "float32",
        "of matrix products on a GPU or TPU",
        "hardware",
        choices=("float32", "tensorfloat32", "bfloat16"),
    )
    devices: int = setting(1, "devices that share one graph in training", "hardware", low=1)

    @property
    def schedule(self) -> Schedule:
        return Schedule(self.max_epochs, self.patience, self.learning_rate, self.devices)

    @property
    def is_adapted(self) -> bool:
        """Whether the attack is optimised against the whole pipeline. A user's own is taken to be."""
        method = (self.settings()["attack"].methods or {}).get(self.attack)
        return self.resolved().get("access") == "white_box" and (method is None or method.adapts)

    @property
    def victim_settings(self) -> dict[str, Any]:
        """What a model trained on the clean graph depends on, defence aside."""
        return self.resolved("model", "training", "hardware")

    @property
    def surrogate_settings(self) -> dict[str, Any]:
        """What the attacker's own model depends on."""
        return dataclasses.asdict(self.schedule) | {"precision": self.precision}
