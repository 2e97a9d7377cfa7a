"""The node-injection task: its methods by name, its settings, and what it measures."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from jgraphatk.settings.config import attack_setting, method_setting, setting
from jgraphatk.settings.methods import Method
from jgraphatk.settings.tasks import MAJORITY_CLASS, Column, Measure, Task, Wording, visibility_table
from jgraphatk.settings.training import NODE_SCHEDULE
from jgraphatk.settings.trial import NO_ATTACK, TrialConfig, schedule_setting

_IMGIA = {"attack_steps": 200, "attack_loss": "tanh_margin", "homophily_weight": 1.0}

INJECTION_ATTACKS = {
    "imgia": Method("jgraphatk.attacks.injection.imgia:imgia", "sampled features, learnt links", _IMGIA),
    "imgia_e1": Method("jgraphatk.attacks.injection.imgia:imgia_e1", "learnt features, random links", _IMGIA),
    "imgia_e2": Method("jgraphatk.attacks.injection.imgia:imgia_e2", "learnt features and links", _IMGIA),
    "random": Method("jgraphatk.attacks.injection.random:random_injection", "the control"),
    "gnia": Method("jgraphatk.attacks.injection.gnia:gnia", "a trained generator", {"attack_steps": 200}),
    "nipa": Method("jgraphatk.attacks.injection.nipa:nipa", "hierarchical Q-learning", {"attack_steps": 600}),
    "tdgia": Method("jgraphatk.attacks.injection.tdgia:tdgia", "links to weak nodes", {"attack_steps": 100}),
    "afgsm": Method("jgraphatk.attacks.injection.afgsm:afgsm", "closed form on a linear model"),
    "gafnc": Method(
        "jgraphatk.attacks.injection.gafnc:gafnc",
        "a GAN's features, learnt links",
        {"attack_steps": 200, "attack_loss": "tanh_margin"},
    ),
    "pgd": Method(
        "jgraphatk.attacks.injection.pgd:pgd",
        "signed gradient steps; HAO with --homophily_weight",
        {"attack_steps": 500, "attack_loss": "tanh_margin", "homophily_weight": 0.0},
    ),
    "lpgia": Method("jgraphatk.attacks.injection.lpgia:lpgia", "label propagation, no gradients"),
    "greedy": Method(
        "jgraphatk.attacks.injection.greedy:greedy",
        "ours: discrete search with exact gains",
        {"attack_steps": 400, "homophily_weight": 0.0, "concentration": 4.0},
    ),
    "none": NO_ATTACK,
}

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
}


def _when_dense(values: Mapping[str, Any]) -> bool:
    return values["feature_budget"] == "dense"


@dataclasses.dataclass(frozen=True, kw_only=True)
class InjectConfig(TrialConfig):
    """The settings of one `inject` trial, checked when they are made.

    Fields have the flags' names and defaults, and `jgraphatk inject --helpfull` explains each. `model`,
    `attack` and `defense` take a name of ours, an import path, or your own function or module, whose
    parameters are then keywords too. `defense` also takes a chain, as `"prune+screen"` or a tuple of links.

    Raises:
      InputError: for an unknown keyword, a value out of range, or a setting that has no effect.

    Example:
      >>> InjectConfig(defense="prune+screen", similarity_threshold=0.2).resolved("defense")
      {'defense': 'prune+screen', 'similarity_threshold': 0.2, 'screen_threshold': 3.5}
    """

    task = "inject"

    model: str = method_setting(CLASSIFIERS, "the victim", "model")
    layers: int | None = setting(None, "the victim's depth", "model", low=1, high=64)
    hidden: int | None = setting(None, "the width of hidden layers", "model", low=1, high=8192)

    max_epochs: int = schedule_setting(NODE_SCHEDULE, "max_epochs")
    patience: int = schedule_setting(NODE_SCHEDULE, "patience")
    learning_rate: float = schedule_setting(NODE_SCHEDULE, "learning_rate")

    attack: str = method_setting(INJECTION_ATTACKS, "the attack", "attack")
    attack_steps: int | None = setting(None, "optimisation steps", "attack", low=1, high=1e6)
    attack_loss: str | None = setting(
        None,
        "what the attack maximises",
        "attack",
        choices=("tanh_margin", "cross_entropy", "probability_margin"),
    )
    homophily_weight: float | None = setting(
        None, "λ, the weight of the fake nodes' homophily", "attack", low=0
    )
    concentration: float | None = setting(
        None, "spend the budget on this many times fewer nodes", "attack", low=1
    )

    node_ratio: float = attack_setting(
        0.01,
        "fake nodes per real node",
        "budget",
        low=1e-9,
        high=1,
        when=lambda values: values["fake_nodes"] is None,
    )
    fake_nodes: int | None = attack_setting(None, "the number of fake nodes", "budget", low=1)
    edges_per_fake: int | None = attack_setting(
        None, "edges per fake node on average (default: the mean degree)", "budget", low=1
    )
    max_fake_degree: int | None = attack_setting(None, "the most edges of one fake node", "budget", low=1)
    feature_budget: str = attack_setting(
        "sparse",
        "as many non-zero features as real nodes have, or any row within a box",
        "budget",
        choices=("sparse", "dense"),
    )
    feature_low: float | None = attack_setting(
        None, "the box's lower end (default: the data's)", "budget", low=-1e9, high=1e9, when=_when_dense
    )
    feature_high: float | None = attack_setting(
        None, "the box's upper end (default: the data's)", "budget", low=-1e9, high=1e9, when=_when_dense
    )

    threat: str = attack_setting(
        "evasion",
        "attack a trained victim, or its training graph",
        "threat",
        choices=("evasion", "poisoning"),
    )
    access: str = attack_setting(
        "transfer",
        "optimise against a separately trained GCN, or the victim itself",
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


_LOWERS = "lowers accuracy", "raises accuracy"
_MOVES = "moves targets into the chosen class", "moves targets out of the chosen class"
_ACCURACY = Measure(
    "Test accuracy", -1, "accuracy_attacked", "accuracy_random", "accuracy_clean", claim=_LOWERS
)
_TARGETED = Measure(
    "Targeted success", +1, "target_success", "target_success_random", "target_success_clean", claim=_MOVES
)

INJECT = Task(
    InjectConfig,
    Method("jgraphatk.evaluation.inject:inject_trial", "inject fake nodes against a node classifier"),
    "Node injection",
    measures=(_TARGETED, _ACCURACY),
    tables=(
        _TARGETED.table("targets", Column("target_class_name", "Chosen", "class", "text")),
        _ACCURACY.table("accuracy"),
        visibility_table(Column("homophily_shift", "Homophily", "shift (not %)", "number")),
    ),
    chance=MAJORITY_CLASS,
    wording=Wording(("attack", "random fake nodes", "clean graph")),
)
