"""What the tasks that attack a node classifier share: the models by name, settings and measures."""

import dataclasses
import os
from collections.abc import Mapping
from typing import Any

from jgraphatk.errors import InputError
from jgraphatk.settings.config import Config, attack_setting, method_setting, setting
from jgraphatk.settings.defenses import DEFENSES
from jgraphatk.settings.methods import Method
from jgraphatk.settings.own import has_weights
from jgraphatk.settings.tasks import Column, Measure
from jgraphatk.settings.training import NODE_SCHEDULE
from jgraphatk.settings.trial import TrialConfig, normalize_setting, schedule_setting

INDUCTIVE = "inductive"
CLASSIFIER_DEFAULTS = {"layers": 2, "hidden": 64}

CLASSIFIERS = {
    "gcn": Method("jgraphatk.models.networks:gcn", "graph convolution", CLASSIFIER_DEFAULTS),
    "sgc": Method("jgraphatk.models.networks:Sgc", "linear graph convolution", {"layers": 2}),
    "sage": Method("jgraphatk.models.networks:sage", "GraphSAGE", CLASSIFIER_DEFAULTS),
    "gat": Method("jgraphatk.models.networks:gat", "graph attention", CLASSIFIER_DEFAULTS),
    "robust_gcn": Method("jgraphatk.models.robust_gcn:RobustGcn", "Gaussian layers", CLASSIFIER_DEFAULTS),
    "rgat": Method("jgraphatk.models.rgat:Rgat", "attention by feature similarity", CLASSIFIER_DEFAULTS),
    "gnn_guard": Method(
        "jgraphatk.models.gnn_guard:GnnGuard", "prunes unlike neighbours (EGNNGuard)", CLASSIFIER_DEFAULTS
    ),
    "appnp": Method("jgraphatk.models.propagation:Appnp", "an MLP, then PageRank", CLASSIFIER_DEFAULTS),
    "gprgnn": Method("jgraphatk.models.propagation:GprGnn", "an MLP, then learnt hops", CLASSIFIER_DEFAULTS),
    "soft_median": Method(
        "jgraphatk.models.soft_median:SoftMedian", "discounts outlying neighbours", CLASSIFIER_DEFAULTS
    ),
    "bounded": Method(
        "jgraphatk.models.bounded:Bounded", "ours: no neighbour can move a node far", CLASSIFIER_DEFAULTS
    ),
    "mlp": Method("jgraphatk.models.networks:mlp", "ignores the edges", CLASSIFIER_DEFAULTS),
}


def is_trained_model(values: Mapping[str, Any]) -> bool:
    """Whether these settings give a model that has its weights."""
    return values.get("weights") is not None or any(
        map(has_weights, getattr(values.get("model"), "links", ()))
    )


def protocol_setting(default: str, **details: Any) -> Any:
    """Declares the field `protocol` of a node task."""
    text = "whether the test nodes are in the graph during training, or hidden"
    return setting(default, text, "protocol", choices=("transductive", INDUCTIVE), **details)


def with_adversary(path: str, summary: str, ratio: float, steps: int) -> dict[str, Method]:
    """The defences of a task, with the adversarial training against its kind of attack."""
    defaults = {"adversary_ratio": ratio, "adversary_steps": steps}
    return DEFENSES | {"adversarial": Method(path, f"self-training, {summary} in each epoch", defaults)}


def _training_setting(name: str) -> Any:
    return schedule_setting(NODE_SCHEDULE, name, when=lambda values: not is_trained_model(values))


@dataclasses.dataclass(frozen=True, kw_only=True)
class ModelConfig(Config):
    """A node classifier, which may come with its weights."""

    model: str = method_setting(CLASSIFIERS, "the victim", "model")
    layers: int | None = setting(None, "the victim's depth", "model", low=1, high=64)
    hidden: int | None = setting(None, "the width of hidden layers", "model", low=1, high=8192)
    weights: str | None = setting(
        None, "take the model as it is, with these weights: PyTorch's, safetensors or ours", "model"
    )
    normalize_features: bool = normalize_setting()

    @classmethod
    def check_value(cls, name: str, value: Any) -> Any:
        is_path = name == "weights" and isinstance(value, os.PathLike)
        return super().check_value(name, os.fspath(value) if is_path else value)

    @classmethod
    def implied(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """A trained model needs the features as they are."""
        keeps_features = is_trained_model(given) and "scale_features" in cls.applicable(given)
        return super().implied(given) | ({"scale_features": "no"} if keeps_features else {})

    @property
    def is_trained(self) -> bool:
        """Whether the victim comes with its weights, so that no trial trains it."""
        return is_trained_model(vars(self))


@dataclasses.dataclass(frozen=True, kw_only=True)
class VictimConfig(ModelConfig, TrialConfig):
    """A node classifier and its training."""

    protocol: str = protocol_setting("transductive", when=lambda values: not is_trained_model(values))
    max_epochs: int = _training_setting("max_epochs")
    patience: int = _training_setting("patience")
    learning_rate: float = _training_setting("learning_rate")


@dataclasses.dataclass(frozen=True, kw_only=True)
class ClassifierConfig(VictimConfig):
    """The victim, and what the attacker knows and wants. A task adds attacks and a budget."""

    adversary_ratio: float | None = setting(
        None, "the training attack's flips per edge, or fake nodes per node", "defense", low=1e-9, high=1
    )
    adversary_steps: int | None = setting(None, "its steps in each epoch", "defense", low=1, high=1000)

    attack_steps: int | None = setting(None, "optimisation steps", "attack", low=1, high=1e6)
    attack_loss: str | None = setting(
        None,
        "what the attack maximises",
        "attack",
        choices=("tanh_margin", "cross_entropy", "probability_margin"),
    )

    threat: str = attack_setting(
        "evasion",
        "attack a trained victim, or its training graph",
        "threat",
        choices=("evasion", "poisoning"),
    )
    access: str = attack_setting(
        "transfer",
        "optimise against a separately trained GCN, or the whole defended pipeline",
        "knowledge",
        choices=("transfer", "white_box"),
    )
    attacker_labels: str = attack_setting(
        "true", "the test labels that the attacker has", "knowledge", choices=("true", "predicted")
    )
    target_class: int | None = attack_setting(None, "move the targets into this class", "goal", low=0)
    num_targets: int | None = attack_setting(
        None,
        "aim at this many random test nodes of other classes (default: all)",
        "goal",
        low=1,
        when=lambda values: values["target_class"] is not None,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.is_trained and self.threat == "poisoning":
            raise InputError("`threat=poisoning` changes a model's training, and this one is trained already")


_LOWERS = "lowers accuracy", "raises accuracy"
_MOVES = "moves targets into the chosen class", "moves targets out of the chosen class"
ACCURACY = Measure(
    "Test accuracy", -1, "accuracy_attacked", "accuracy_random", "accuracy_clean", claim=_LOWERS
)
TARGETED = Measure(
    "Targeted success", +1, "target_success", "target_success_random", "target_success_clean", claim=_MOVES
)

CLASSIFIER_TABLES = (
    TARGETED.table("targets", Column("target_class_name", "Chosen", "class", "text")),
    ACCURACY.table("accuracy"),
)
