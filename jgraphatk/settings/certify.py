"""The task of certificates: its settings, and what it measures."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

from jgraphatk.errors import InputError
from jgraphatk.settings.classifiers import VictimConfig
from jgraphatk.settings.config import method_setting, setting
from jgraphatk.settings.defenses import DEFENSES, DefenseConfig
from jgraphatk.settings.methods import NONE, Method
from jgraphatk.settings.tasks import MAJORITY_CLASS, WORST, Column, Measure, Table, Task, Wording

BI_SMOOTHING = {"edge_deletion": 0.8, "node_deletion": 0.9}
SPARSE_SMOOTHING = {"edge_deletion": 0.4, "edge_addition": 0.001}
BUDGETS = {"fake_nodes": "fake nodes", "added_edges": "added edges", "deleted_edges": "deleted edges"}

_ATTACKS = {
    WORST: Method(
        "jgraphatk.evaluation.certify:worst", "the worst case within the budget, as a bound from above"
    ),
    NONE: Method("", "the certificate alone"),
}
_NEARLY_ONE = 0.9999


def _against_flips(values: Mapping[str, Any]) -> bool:
    return values.get("added_edges") is not None or values.get("deleted_edges") is not None


def _against_fakes(values: Mapping[str, Any]) -> bool:
    return not _against_flips(values)


@dataclasses.dataclass(frozen=True, kw_only=True)
class CertifyConfig(VictimConfig):
    """The settings of one `certify` trial, checked when they are made.

    `jgraphatk certify --helpfull` explains each field. The budget decides the noise: bi-smoothing against
    fake nodes, and sparse smoothing if `added_edges` or `deleted_edges` is given.

    Example:
      >>> CertifyConfig(deleted_edges=3).resolved("smoothing")
      {'edge_deletion': 0.4, 'edge_addition': 0.001, 'samples': 10000, 'confidence': 0.99}
    """

    task = "certify"

    attack: str = method_setting(_ATTACKS, "the attack on the smoothed model", "attack")
    defense: str = method_setting({NONE: DEFENSES[NONE]}, "the smoothing is the defence", "defense")

    fake_nodes: int = setting(
        25, "certify against this many fake nodes", "budget", low=1, when=_against_fakes
    )
    edges_per_fake: int = setting(5, "the most edges of one fake node", "budget", low=1, when=_against_fakes)
    added_edges: int | None = setting(
        None, "certify against this many added edges", "budget", low=0, high=1000
    )
    deleted_edges: int | None = setting(None, "and this many deleted ones", "budget", low=0, high=1000)
    num_targets: int = setting(
        100, "right test nodes in the collective certificate", "goal", low=1, high=10_000, when=_against_fakes
    )

    edge_deletion: float = setting(
        BI_SMOOTHING["edge_deletion"],
        f"the chance that the noise deletes an edge; {SPARSE_SMOOTHING['edge_deletion']} against flips",
        "smoothing",
        low=0,
        high=_NEARLY_ONE,
    )
    node_deletion: float = setting(
        BI_SMOOTHING["node_deletion"],
        "the chance that it cuts a node off",
        "smoothing",
        low=0,
        high=_NEARLY_ONE,
        when=_against_fakes,
    )
    edge_addition: float = setting(
        SPARSE_SMOOTHING["edge_addition"],
        "the chance that it links two nodes",
        "smoothing",
        low=0,
        high=0.5,
        when=_against_flips,
    )
    samples: int = setting(10_000, "noisy graphs that vote", "smoothing", low=1, high=1e9)
    confidence: float = setting(
        0.99, "the chance that a certificate holds", "smoothing", low=0.5, high=0.999999
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.defense != NONE:
            raise InputError("the smoothing is the defence of `certify`; leave `defense` out")
        if self.is_against_flips and not (self.added_edges or self.deleted_edges):
            raise InputError("a certificate needs `added_edges` or `deleted_edges` above 0")

    @classmethod
    @functools.cache
    def method_settings(cls) -> set[str]:
        """With those of the purifiers, which are not on offer and so have no effect."""
        return super().method_settings() | DefenseConfig.method_settings()

    @classmethod
    def implied(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        return super().implied(given) | (SPARSE_SMOOTHING if _against_flips(given) else {})

    @property
    def is_against_flips(self) -> bool:
        return _against_flips(vars(self))


_ACCURACY = Measure(
    "Smoothed accuracy",
    -1,
    "accuracy_attacked",
    baseline="accuracy_smoothed",
    claim=("lowers the smoothed model's accuracy", "raises the smoothed model's accuracy"),
)
_ACCURACIES = (
    Column("accuracy_clean", "Plain model", "clean"),
    Column("accuracy_smoothed", "Smoothed model", "clean"),
    Column("abstained", "Smoothed model", "abstains"),
    Column("accuracy_attacked", "Under the budget", "at most"),
    Column("accuracy_certified", "Under the budget", "at least"),
    Column("accuracy_mlp", "MLP", "any budget"),
    Column("confidence_per_node", "Certificate's", "confidence", "text"),
    Column("accuracy_certified", "Certified", "minus MLP", minus="accuracy_mlp"),
)
_TARGETS = (
    Column("certified_singly", "Certified", "one by one"),
    Column("certified_collectively", "Certified", "collectively"),
)

CERTIFY = Task(
    CertifyConfig,
    Method("jgraphatk.evaluation.certify:certify_trial", "prove what no attack within a budget can change"),
    "Certificates",
    measures=(_ACCURACY,),
    tables=(
        Table(
            "accuracy",
            "Test accuracy, and its two bounds",
            _ACCURACIES,
            "The certificate bounds it from below, and the attack from above. An abstention is an error.",
        ),
        Table(
            "collective",
            "Right test nodes that are certified",
            _TARGETS,
            "The confidence is for all at once.",
        ),
    ),
    chance=MAJORITY_CLASS,
    wording=Wording(("attack", "", "clean graph")),
    glossary={
        "Smoothed model": "The majority vote of a model over random copies of the graph. It abstains on a "
        "node whose votes leave the winner open.",
        "Certified accuracy": "The share of test nodes that the smoothed model gets right, and that no "
        "attack within the budget can change.",
    },
)
