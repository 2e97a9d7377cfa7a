"""The link-backdoor task: its methods by name, its settings, and what it measures."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from jgraphatk.settings.config import attack_setting, method_setting, setting
from jgraphatk.settings.links import GUESSING, LinkConfig
from jgraphatk.settings.methods import Method
from jgraphatk.settings.own import Own
from jgraphatk.settings.tasks import Caution, Column, Ladder, Measure, Table, Task, Wording, visibility_table
from jgraphatk.settings.trial import NO_ATTACK, worst_method

BACKDOORS = {
    "homophily": Method(
        "jgraphatk.attacks.backdoor.homophily:homophily_backdoor",
        "HGB: one bridge node per pair, with features from the neighbourhood",
        {"p_floor": 0.3, "selection": "confidence", "candidates": "sampled", "bridge_features": "homophily"},
    ),
    "single_node": Method(
        "jgraphatk.attacks.backdoor.single_node:single_node_backdoor",
        "one node with the rarest features, shared by all pairs",
        {"trigger_features": None, "selection": "random"},
    ),
    "link_backdoor": Method(
        "jgraphatk.attacks.backdoor.link_backdoor:gradient_link_backdoor",
        "two shared nodes whose features follow the gradient's sign",
        {"trigger_features": None, "rounds": 4, "access": "surrogate"},
    ),
    "erb": Method(
        "jgraphatk.attacks.backdoor.erb:erdos_renyi_backdoor",
        "two nodes per pair, wired by one Erdős–Rényi template",
        {"edge_probability": 0.8, "selection": "random"},
    ),
    "gta": Method(
        "jgraphatk.attacks.backdoor.gta:graph_trojaning_attack",
        "two nodes per pair, with features and edges from a trained generator",
        {"trigger_features": None, "rounds": 4, "selection": "random"},
    ),
    "adaptive": Method(
        "jgraphatk.attacks.backdoor.adaptive:adaptive_backdoor",
        "ours: bridges as sparse as real nodes, which teach the victim a signature",
        {"rounds": 3, "signature_pool": 0.15, "bridges_per_pair": 1, "detector_weight": 0.0},
    ),
    "twins": Method(
        "jgraphatk.attacks.backdoor.twins:twins_backdoor",
        "ours: two linked nodes per pair, made to pass defences",
        {"trigger_features": None, "access": "surrogate"},
    ),
    "worst": dataclasses.replace(
        worst_method("jgraphatk.attacks.backdoor.worst:worst"), defaults={"access": "white_box"}
    ),
    "none": NO_ATTACK,
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class BackdoorConfig(LinkConfig):
    """The settings of one `backdoor` trial, checked when they are made.

    `jgraphatk backdoor --helpfull` explains each field. Your own code, its settings and chains of defences
    are given as in `InjectConfig`. Your own `model` is the encoder of a GAE.

    Example:
      >>> BackdoorConfig(attack="erb", poison_rate=0.05).resolved("attack")["edge_probability"]
      0.8
    """

    task = "backdoor"

    attack: str = method_setting(BACKDOORS, "the backdoor", "attack")
    poison_rate: float = attack_setting(
        0.01, "poisoned pairs per training edge; 0 is trigger only", "attack", low=0, high=1
    )
    trigger_batch: int | None = attack_setting(
        None, "test pairs triggered at once (default: as many as are poisoned)", "activation", low=1
    )
    p_floor: float | None = setting(
        None,
        "least probability of a feature seen nearby",
        "attack",
        low=0,
        high=1,
        when=lambda values: values["bridge_features"] != "random",
    )
    selection: str | None = setting(
        None, "how poisoned pairs are chosen", "attack", choices=("confidence", "random", "sparsest")
    )
    candidates: str | None = setting(
        None,
        "non-edges among which the proxy chooses",
        "attack",
        choices=("sampled", "all"),
        when=lambda values: values["selection"] in (None, "confidence"),
    )
    bridge_features: str | None = setting(
        None, "the bridges' features", "attack", choices=("homophily", "random")
    )
    trigger_features: int | None = setting(
        None, "the most non-zero features of a trigger node (default: the attack's own rule)", "attack", low=1
    )
    rounds: int | None = setting(None, "rounds of optimising the trigger", "attack", low=0, high=1000)
    access: str | None = setting(
        None,
        "work without the victim, or against the whole defended pipeline",
        "attack",
        choices=("surrogate", "white_box"),
    )
    edge_probability: float | None = setting(
        None, "of each edge of the random template", "attack", low=0.01, high=1
    )
    signature_pool: float | None = setting(
        None,
        "share of the features, rarest first, that the signature comes from",
        "attack",
        low=0,
        high=1,
        when=lambda values: values["poison_rate"] != 0,
    )
    bridges_per_pair: int | None = setting(None, "bridges on each pair", "attack", low=1, high=8)
    detector_weight: float | None = setting(
        None, "penalty on a bridge's score under the default detector", "attack", low=0
    )

    @classmethod
    def applicable(cls, given: Mapping[str, Any]) -> set[str]:
        """`access` also decides what a user's own attack is given, whether or not it takes that keyword."""
        return super().applicable(given) | ({"access"} if isinstance(given.get("attack"), Own) else set())


_CLAIM, _AT_5 = ("creates false links", "makes links less likely"), "at 5% false positives"
_SUCCESS = Measure(
    "Attack success", +1, "asr", "asr_clean_model", "asr_no_trigger", "asr_clean_model_no_trigger", _CLAIM
)
_CALIBRATED = Measure(
    f"Success {_AT_5}", +1, "asr_at_fpr5", "asr_at_fpr5_clean_model", "realised_fpr", "", _CLAIM, f" {_AT_5}"
)
_SUCCESS_COLUMNS = (
    Column(_SUCCESS.attacked, "Backdoored model", "trigger on"),
    Column(_SUCCESS.baseline, "Backdoored model", "trigger off"),
    Column(_SUCCESS.control, "Clean model", "trigger on"),
    Column(_SUCCESS.control_baseline, "Clean model", "trigger off"),
    Column(_CALIBRATED.attacked, "At 5% false positives", "backdoored"),
    Column(_CALIBRATED.control, "At 5% false positives", "clean"),
    Column("poison_gain", "At 5% false positives", "gain"),
)
_EFFECT_COLUMNS = tuple(
    Column(measure.attacked, group, title, minus=getattr(measure, role))
    for group, role in (("Trigger on − off", "baseline"), ("Backdoored − clean model", "control"))
    for title, measure in (("at 0.5", _SUCCESS), (_AT_5, _CALIBRATED))
)
_QUALITY_COLUMNS = (
    Column("auc_clean", "AUC", "clean"),
    Column("auc_backdoored", "AUC", "backdoored"),
    Column("bpd", "AUC", "drop (BPD)"),
    Column("auc_backdoored", "AUC", "difference", minus="auc_clean"),
    Column("ap_clean", "Average precision", "clean"),
    Column("ap_backdoored", "Average precision", "backdoored"),
)

BACKDOOR = Task(
    BackdoorConfig,
    Method("jgraphatk.evaluation.backdoor:backdoor_trial", "plant a backdoor in a link predictor"),
    "Link backdoor",
    # A model that accepts nearly everything leaves the trigger no room at 0.5, so the calibrated rate leads.
    measures=(_CALIBRATED, _SUCCESS, Measure("AUC without triggers", -1, "auc_backdoored", "auc_clean")),
    tables=(
        Table("success", "Attack success: non-edges taken for links", _SUCCESS_COLUMNS),
        Table("effects", "What the trigger and the poison each add", _EFFECT_COLUMNS),
        Table("quality", "Link prediction without triggers", _QUALITY_COLUMNS),
        visibility_table(
            Column("trigger_detect_auroc", "Detector", "AUROC on triggers"),
            Column("poisoned_pairs", "Poisoned", "pairs", "count"),
        ),
    ),
    chance=GUESSING,
    wording=Wording(
        ("backdoored model", "clean model", "backdoored model, trigger off", "clean model, trigger off"),
        "The trigger",
        (". Poisoning strengthens it", ". Poisoning shows no clear gain", ". Poisoning weakens it"),
        no_gain=", but a clean model was fooled at least as often",
        effect="{title} went from {baseline} without the trigger to {attacked} with it: {change}.",
        control="{title} was {control} in a clean model, so poisoning made a difference of {change}.",
    ),
    cautions=(
        Caution(
            (_SUCCESS.baseline, _SUCCESS.control_baseline),
            0.75,  # A trained inner-product decoder accepts about 40% of non-edges.
            "In {seeds} a model took over 75% of non-edges for links with no trigger at all. It may have "
            "stopped training too early; try a larger --patience.",
        ),
    ),
    poison="poisoned_pairs",
    ladder=Ladder("poison_rate", (0.0025, 0.005, 0.01, 0.02), "poisoned pairs per training edge"),
    glossary={
        "Success": "The share of held-out, never poisoned non-edges that get a probability above 0.5 once "
        "they are triggered. A model can raise that by accepting more of everything, so success is also "
        "given at the threshold where the same model accepts 5% of untriggered non-edges.",
        "Triggers": "The detector sees the poisoned training graph or, without a poison, the first batch of "
        "test triggers.",
    },
)
