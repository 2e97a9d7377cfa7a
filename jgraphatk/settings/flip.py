"""The edge-flip task: its methods by name, its settings, and what it measures."""

import dataclasses
from typing import Any

from jgraphatk.errors import InputError
from jgraphatk.settings.classifiers import (
    ACCURACY,
    CLASSIFIER_TABLES,
    TARGETED,
    ClassifierConfig,
    with_adversary,
)
from jgraphatk.settings.config import Config, attack_setting, method_setting, setting
from jgraphatk.settings.links import AUTOENCODERS, GUESSING, LinkConfig
from jgraphatk.settings.methods import Method
from jgraphatk.settings.tasks import MAJORITY_CLASS, Column, Ladder, Measure, Table, Task, Wording
from jgraphatk.settings.trial import NO_ATTACK, worst_method

LOCAL_RATIO = 0.5

_BLOCKS = {"attack_steps": 125, "block_size": None}
_PRBCD = _BLOCKS | {"attack_loss": "probability_margin", "step_size": None}

FLIP_ATTACKS = {
    "prbcd": Method("jgraphatk.attacks.flip.prbcd:prbcd", "projected gradients on random blocks", _PRBCD),
    "grbcd": Method("jgraphatk.attacks.flip.greedy:grbcd", "greedy gradients on random blocks", _BLOCKS),
    "lrbcd": Method(
        "jgraphatk.attacks.flip.prbcd:lrbcd",
        "PR-BCD with a cap per node, by default half its degree",
        _PRBCD,
        implies={"local_ratio": LOCAL_RATIO},
    ),
    "metattack": Method(
        "jgraphatk.attacks.flip.metattack:metattack",
        "meta-gradients; poisoning with predicted labels by default",
        {"attack_steps": None},
        implies={"threat": "poisoning", "attacker_labels": "predicted"},
        adapts=False,
    ),
    "nettack": Method(
        "jgraphatk.attacks.flip.nettack:nettack",
        "exact gains at each target, on a linear model",
        {"degree_test": True},
        adapts=False,
    ),
    "dice": Method(
        "jgraphatk.attacks.flip.random:dice", "delete within classes, add between them", adapts=False
    ),
    "random": Method("jgraphatk.attacks.flip.random:random_flips", "the control", adapts=False),
    "worst": worst_method("jgraphatk.attacks.flip.worst:worst"),
    "none": NO_ATTACK,
}
FLIP_DEFENSES = with_adversary(
    "jgraphatk.attacks.flip.adversary:adversarial", "against a new PR-BCD attack", ratio=0.2, steps=3
)
LINK_FLIP_ATTACKS = {
    name: FLIP_ATTACKS[name] for name in ("prbcd", "grbcd", "lrbcd", "random", "worst", "none")
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class FlipSettings(Config):
    """The budget of flips and the settings of the block attacks, whatever the victim predicts."""

    edge_ratio: float = attack_setting(
        0.05,
        "flips per edge of the clean graph; if inductive, per edge at a test node",
        "budget",
        low=1e-9,
        high=1,
        when=lambda values: values["edge_flips"] is None,
    )
    edge_flips: int | None = attack_setting(None, "the number of flips", "budget", low=1)
    local_ratio: float | None = attack_setting(
        None, "the most flips at a node, per edge that it has (default: no cap)", "budget", low=1e-9
    )
    block_size: int | None = setting(
        None, "pairs that a step looks at (default: 250,000, or fewer if costly)", "attack", low=2, high=1e9
    )
    step_size: float | None = setting(
        None, "PyTorch Geometric's lr (default: normalised steps)", "attack", low=1e-9
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class FlipConfig(FlipSettings, ClassifierConfig):
    """The settings of one `flip` trial, checked when they are made.

    `jgraphatk flip --helpfull` explains each field. Your own code, its settings and chains of defences are
    given as in `InjectConfig`.

    Example:
      >>> FlipConfig(attack="lrbcd", edge_ratio=0.1).resolved("budget")
      {'edge_ratio': 0.1, 'local_ratio': 0.5}
    """

    task = "flip"

    attack: str = method_setting(FLIP_ATTACKS, "the attack", "attack")
    defense: str = method_setting(FLIP_DEFENSES, "the defence", "defense")
    degree_test: bool | None = setting(None, "keep the degrees' power law", "attack")
    unrolled_epochs: int = attack_setting(
        30,
        "epochs of the training through which a poisoner differentiates",
        "attack",
        low=1,
        high=1e4,
        when=lambda values: (
            values["threat"] == "poisoning"
            and values["attack"] not in ("metattack", "nettack", "dice", "random")
        ),
    )
    num_targets: int | None = attack_setting(
        None, "aim at this many random test nodes (default: all)", "goal", low=1
    )

    @classmethod
    def check_value(cls, name: str, value: Any) -> Any:
        if name == "model" and isinstance(value, str) and value in AUTOENCODERS:
            raise InputError(f"`model={value}` predicts links; attack it with the task flip_links")
        return super().check_value(name, value)


def _as_for_classifiers(name: str) -> Any:
    """Declares a field as `ClassifierConfig` does."""
    (field,) = (field for field in dataclasses.fields(ClassifierConfig) if field.name == name)
    return dataclasses.field(default=field.default, metadata=field.metadata)


@dataclasses.dataclass(frozen=True, kw_only=True)
class LinkFlipConfig(FlipSettings, LinkConfig):
    """The settings of one `flip_links` trial, checked when they are made.

    `jgraphatk flip_links --helpfull` explains each field. Your own `model` is the encoder of a GAE.

    Example:
      >>> LinkFlipConfig(attack="worst").access
      'white_box'
    """

    task = "flip_links"

    attack: str = method_setting(LINK_FLIP_ATTACKS, "the attack", "attack")
    attack_steps: int | None = _as_for_classifiers("attack_steps")
    attack_loss: str | None = _as_for_classifiers("attack_loss")
    threat: str = _as_for_classifiers("threat")
    access: str = _as_for_classifiers("access")


_AUC = Measure(
    "Test AUC", -1, "auc_attacked", "auc_random", "auc_clean", claim=("lowers the AUC", "raises the AUC")
)
_ON_TARGETS = Measure(
    "Accuracy on the targets",
    -1,
    "target_accuracy_attacked",
    "target_accuracy_random",
    "target_accuracy_clean",
    claim=("lowers the targets' accuracy", "raises the targets' accuracy"),
)
_SIZE = Table(
    "size",
    "Size of the attack",
    tuple(Column(f"{kind}_edges", "Edges", kind, "count") for kind in ("flipped", "added", "deleted")),
)
_WORDING = Wording(("attack", "random flips", "clean graph"))
_LADDER = Ladder("edge_ratio", (0.01, 0.025, 0.05, 0.1), "flips per edge")

FLIP = Task(
    FlipConfig,
    Method("jgraphatk.evaluation.flip:flip_trial", "flip edges against a node classifier"),
    "Edge flips",
    measures=(TARGETED, _ON_TARGETS, ACCURACY),
    tables=(_ON_TARGETS.table("chosen"), *CLASSIFIER_TABLES, _SIZE),
    chance=MAJORITY_CLASS,
    wording=_WORDING,
    ladder=_LADDER,
)

FLIP_LINKS = Task(
    LinkFlipConfig,
    Method("jgraphatk.evaluation.flip:flip_links_trial", "flip edges against a link predictor"),
    "Edge flips against link prediction",
    measures=(_AUC,),
    tables=(_AUC.table("auc"), _SIZE),
    chance=GUESSING,
    wording=_WORDING,
    ladder=_LADDER,
)
