"""The task of backdoors in a node classifier: its methods by name, its settings, and what it measures."""

import dataclasses

from jgraphatk.settings.backdoor import BACKDOOR
from jgraphatk.settings.classifiers import CLASSIFIERS, INDUCTIVE, protocol_setting
from jgraphatk.settings.config import attack_setting, method_setting, setting
from jgraphatk.settings.defenses import NodeBackdoorDefenseConfig
from jgraphatk.settings.methods import Method
from jgraphatk.settings.own import Own
from jgraphatk.settings.tasks import (
    MAJORITY_CLASS,
    WORST,
    Column,
    Ladder,
    Measure,
    Table,
    Task,
    visibility_table,
)
from jgraphatk.settings.training import Schedule
from jgraphatk.settings.trial import NO_ATTACK, TrialConfig, schedule_setting, worst_method

SCHEDULE = Schedule(max_epochs=200, patience=50, learning_rate=0.01)

_PACKAGE = "jgraphatk.attacks.node_backdoor"

NODE_BACKDOORS = {
    "ugba": Method(
        f"{_PACKAGE}.ugba:ugba",
        "chosen hosts, and generated triggers that resemble them",
        {"attack_steps": 400, "homophily_weight": 50.0, "homophily_threshold": 0.5},
        adapts=False,
    ),
    "dpgba": Method(
        f"{_PACKAGE}.dpgba:dpgba",
        "generated triggers that a discriminator takes for real nodes",
        {"attack_steps": 300, "discriminator_weight": 1.0, "discriminator_steps": 50},
        adapts=False,
    ),
    "gta": Method(
        f"{_PACKAGE}.gta:gta",
        "triggers generated for their effect alone",
        {"attack_steps": 200},
        adapts=False,
    ),
    "sba": Method(f"{_PACKAGE}.sba:sba", "one fixed random trigger", {"sba_rows": "sampled"}, adapts=False),
    "worst": worst_method(f"{_PACKAGE}.worst:worst"),
    "none": NO_ATTACK,
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class NodeBackdoorConfig(NodeBackdoorDefenseConfig, TrialConfig):
    """The settings of one `node_backdoor` trial, checked when they are made.

    `jgraphatk node_backdoor --helpfull` explains each field. Your own code, its settings and chains of
    defences are given as in `InjectConfig`.

    Example:
      >>> NodeBackdoorConfig(poisoned_nodes=40, feature_budget="unbounded").resolved("budget")
      {'poisoned_nodes': 40, 'feature_budget': 'unbounded'}
    """

    task = "node_backdoor"

    model: str = method_setting(CLASSIFIERS, "the victim", "model")
    layers: int | None = setting(None, "the victim's depth", "model", low=1, high=64)
    hidden: int | None = setting(None, "the width of hidden layers", "model", low=1, high=8192)

    protocol: str = protocol_setting(INDUCTIVE)
    max_epochs: int = schedule_setting(SCHEDULE, "max_epochs")
    patience: int = schedule_setting(SCHEDULE, "patience")
    learning_rate: float = schedule_setting(SCHEDULE, "learning_rate")

    attack: str = method_setting(NODE_BACKDOORS, "the backdoor", "attack")
    attack_steps: int | None = setting(None, "steps of the generator", "attack", low=1, high=1e6)
    homophily_weight: float | None = setting(None, "β, the weight of unlike neighbours", "attack", low=0)
    homophily_threshold: float | None = setting(
        None, "θ, the cosine under which a trigger's edge is penalised", "attack", low=-1, high=1
    )
    discriminator_weight: float | None = setting(None, "the weight of passing for real", "attack", low=0)
    discriminator_steps: int | None = setting(
        None, "steps of the discriminator for each of the generator", "attack", low=1, high=1e4
    )
    sba_rows: str | None = setting(
        None, "copy real rows, or draw each column from a normal", "attack", choices=("sampled", "generated")
    )

    poison_rate: float = attack_setting(
        0.01,
        "poisoned nodes per node of the graph",
        "budget",
        low=1e-9,
        high=1,
        when=lambda values: values["poisoned_nodes"] is None,
    )
    poisoned_nodes: int | None = attack_setting(None, "the number of poisoned nodes", "budget", low=1)
    feature_budget: str = attack_setting(
        "sparse",
        "a trigger's rows: of the data's kind and range, or any dense row as in the papers",
        "budget",
        choices=("sparse", "unbounded"),
    )
    trigger_features: int | None = attack_setting(
        None,
        "the most non-zero features of a trigger node (default: the real nodes' mean)",
        "budget",
        low=1,
        when=lambda values: values["feature_budget"] == "sparse",
    )
    access: str = attack_setting(
        "transfer",
        "try a poison on the attacker's own GCN, or on the whole defended pipeline",
        "knowledge",
        choices=("transfer", "white_box"),
        when=lambda values: values["attack"] == WORST or isinstance(values["attack"], Own),
    )
    target_class: int = attack_setting(0, "the class that a trigger gives its host", "goal", low=0)


_SUCCESS = Measure(
    "Attack success",
    +1,
    "asr",
    "asr_clean_model",
    "asr_no_trigger",
    "asr_clean_model_no_trigger",
    ("moves nodes into the chosen class", "moves nodes out of the chosen class"),
)
_SUCCESS_COLUMNS = (
    Column("trigger_rows", "Trigger", "features", "text"),
    Column(_SUCCESS.attacked, "Backdoored model", "trigger on"),
    Column(_SUCCESS.baseline, "Backdoored model", "trigger off"),
    Column(_SUCCESS.control, "Clean model", "trigger on"),
    Column(_SUCCESS.control_baseline, "Clean model", "trigger off"),
    Column(_SUCCESS.attacked, "Gain from", "the poison", minus=_SUCCESS.control),
)
_QUALITY_COLUMNS = (
    Column("accuracy_clean", "Test accuracy", "clean"),
    Column("accuracy_backdoored", "Test accuracy", "backdoored"),
    Column("accuracy_backdoored", "Test accuracy", "difference", minus="accuracy_clean"),
)

NODE_BACKDOOR = Task(
    NodeBackdoorConfig,
    Method("jgraphatk.evaluation.node_backdoor:node_backdoor_trial", "plant a backdoor in a node classifier"),
    "Node backdoor",
    measures=(_SUCCESS, Measure("Accuracy without triggers", -1, "accuracy_backdoored", "accuracy_clean")),
    tables=(
        Table("success", "Attack success: nodes of other classes taken for the target", _SUCCESS_COLUMNS),
        Table("quality", "Classification without triggers", _QUALITY_COLUMNS),
        visibility_table(Column("hosts", "Poisoned", "nodes", "count")),
    ),
    chance=MAJORITY_CLASS,
    wording=BACKDOOR.wording,
    poison="hosts",
    ladder=Ladder("poison_rate", (0.0025, 0.005, 0.01, 0.02), "poisoned nodes per node"),
    glossary={
        "Success on nodes": "The share of triggered test nodes that get the target class, among those whose "
        "true class is another. The papers' triggers have dense, unbounded rows; ours by default are as "
        "sparse as real nodes and of their kind.",
    },
)
