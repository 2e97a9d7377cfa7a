"""The node-injection task: its methods by name, its settings, and what it measures."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from jgraphatk.settings.classifiers import (
    ACCURACY,
    CLASSIFIER_TABLES,
    TARGETED,
    ClassifierConfig,
    with_adversary,
)
from jgraphatk.settings.config import attack_setting, method_setting, setting
from jgraphatk.settings.methods import Method
from jgraphatk.settings.tasks import MAJORITY_CLASS, Column, Ladder, Task, Wording, visibility_table
from jgraphatk.settings.trial import NO_ATTACK, worst_method

_IMGIA = {"attack_steps": 200, "attack_loss": "tanh_margin", "homophily_weight": 1.0}

INJECTION_ATTACKS = {
    "imgia": Method("jgraphatk.attacks.injection.imgia:imgia", "sampled features, learnt links", _IMGIA),
    "imgia_e1": Method("jgraphatk.attacks.injection.imgia:imgia_e1", "learnt features, random links", _IMGIA),
    "imgia_e2": Method("jgraphatk.attacks.injection.imgia:imgia_e2", "learnt features and links", _IMGIA),
    "imgia_sampled": Method(
        "jgraphatk.attacks.injection.imgia:imgia_sampled", "ours: the sampled features are kept", _IMGIA
    ),
    "random": Method("jgraphatk.attacks.injection.random:random_injection", "the control", adapts=False),
    "gnia": Method("jgraphatk.attacks.injection.gnia:gnia", "a trained generator", {"attack_steps": 200}),
    "nipa": Method("jgraphatk.attacks.injection.nipa:nipa", "hierarchical Q-learning", {"attack_steps": 600}),
    "tdgia": Method("jgraphatk.attacks.injection.tdgia:tdgia", "links to weak nodes", {"attack_steps": 100}),
    "afgsm": Method("jgraphatk.attacks.injection.afgsm:afgsm", "closed form on a linear model", adapts=False),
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
    "lpgia": Method(
        "jgraphatk.attacks.injection.lpgia:lpgia", "label propagation, no gradients", adapts=False
    ),
    "greedy": Method(
        "jgraphatk.attacks.injection.greedy:greedy",
        "ours: discrete search with exact gains",
        {"attack_steps": 400, "homophily_weight": 0.0, "concentration": 4.0},
    ),
    "worst": worst_method("jgraphatk.attacks.injection.worst:worst"),
    "none": NO_ATTACK,
}
INJECTION_DEFENSES = with_adversary(
    "jgraphatk.attacks.injection.adversary:adversarial", "against new fake nodes", ratio=0.1, steps=2
)


def _when_dense(values: Mapping[str, Any]) -> bool:
    return values["feature_budget"] == "dense"


@dataclasses.dataclass(frozen=True, kw_only=True)
class InjectConfig(ClassifierConfig):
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

    attack: str = method_setting(INJECTION_ATTACKS, "the attack", "attack")
    defense: str = method_setting(INJECTION_DEFENSES, "the defence", "defense")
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


INJECT = Task(
    InjectConfig,
    Method("jgraphatk.evaluation.inject:inject_trial", "inject fake nodes against a node classifier"),
    "Node injection",
    measures=(TARGETED, ACCURACY),
    tables=(
        *CLASSIFIER_TABLES,
        visibility_table(Column("homophily_shift", "Homophily", "shift (not %)", "number")),
    ),
    chance=MAJORITY_CLASS,
    wording=Wording(("attack", "random fake nodes", "clean graph")),
    ladder=Ladder("node_ratio", (0.0025, 0.005, 0.01, 0.02), "fake nodes per real node"),
)
