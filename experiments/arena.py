"""Beyond the papers: every attack against every defence and detector.

python -m experiments.arena --only=link_defenses
"""

from functools import partial
from typing import Any

from experiments.imgia import ATTACKS, CORA, DROP, GRAPHS
from experiments.papers import binary, specials
from experiments.papers.exhibits import Exhibit, Special
from jgraphatk.defenses.detectors import DETECTORS
from jgraphatk.settings import BackdoorConfig, CertifyConfig, FlipConfig, InjectConfig
from jgraphatk.settings.backdoor import BACKDOORS
from jgraphatk.settings.classifiers import CLASSIFIERS
from jgraphatk.settings.defenses import DEFENSES, LINK_DEFENSES
from jgraphatk.settings.inject import INJECTION_DEFENSES

FOUR_GRAPHS = ["cora", "citeseer", "pubmed", "cs"]
BACKDOOR_GRIDS: list[dict[str, Any]] = [
    {"dataset": "cora", "attack": [name for name in BACKDOORS if name not in ("none", "twins", "worst")]},
    {"dataset": "cora", "attack": "adaptive", "bridges_per_pair": 2},
    {"dataset": "cora", "attack": "adaptive", "detector_weight": 1.0},
]
BACKDOOR_ROWS = ["attack", "bridges_per_pair", "detector_weight"]
INJECTION_GRIDS = [
    CORA | {"attack": ATTACKS},
    CORA | {"attack": "greedy", "concentration": 1.0, "homophily_weight": [0.0, 1.0]},
]
INJECTION_ROWS = ["attack", "concentration", "homophily_weight"]
DETECTION = {"recall at 1%": "detect_recall", "default": "detect_auroc"} | {
    name: f"detect_auroc_{name}" for name in DETECTORS
}
CALIBRATED = {"ASR at 5% FPR": "asr_at_fpr5"}

WORST: dict[str, Any] = {"largest_component": True, "attack": "worst"}
FLOOR: dict[str, Any] = {"largest_component": True, "attack": "none", "model": "mlp"}
RIVALS = WORST | {"model": ["gcn", "bounded"]}
GRAPH_MODELS = [name for name in CLASSIFIERS if name != "mlp"]
BEFORE_AND_AFTER = {"clean": "accuracy_clean", "attacked": "accuracy_attacked"}
CORAS: dict[str, Any] = {"dataset": ["cora", "cora_ml"]}
CITATIONS = [{"dataset": name} for name in ("cora", "citeseer", "cora_ml", "pubmed")]
INDUCTIVE: dict[str, Any] = {"dataset": ["cora", "citeseer"], "protocol": "inductive"}
FLIPPED = INDUCTIVE | WORST | {"edge_ratio": 0.1}
SMOOTHED = {"plain": "accuracy_clean", "smoothed": "accuracy_smoothed", "certified": "accuracy_certified"}

EXHIBITS: list[Exhibit | Special] = [
    Exhibit("worst_injection", "Every pipeline under the worst 1% of fake nodes", InjectConfig,
            [CORAS | WORST | {"model": GRAPH_MODELS}, CORAS | WORST | {"defense": list(INJECTION_DEFENSES)},
             CORAS | FLOOR], ["model", "defense"], ["dataset"], BEFORE_AND_AFTER),
    Exhibit("bounded", "Our bounded model beside a GCN", InjectConfig,
            [graph | models for graph in CITATIONS for models in (RIVALS, FLOOR)],
            ["dataset", "model"], [], BEFORE_AND_AFTER | DROP),
    Exhibit("inductive", "Inductive flips", FlipConfig,
            [FLIPPED | {"model": ["gcn", "bounded"]},
             FLIPPED | {"model": ["gprgnn", "bounded"], "defense": "adversarial"},
             INDUCTIVE | FLOOR | {"defense": ["none", "adversarial"]}],
            ["model", "defense"], ["dataset"], BEFORE_AND_AFTER),
    Exhibit("certificates", "Certificates", CertifyConfig,
            [{"dataset": "citeseer", "largest_component": True, "attack": "none", "edges_per_fake": 4,
              "fake_nodes": [25, 140]}], ["dataset", "fake_nodes"], [],
            SMOOTHED | {"MLP": "accuracy_mlp", "targets, one by one": "certified_singly",
                        "collectively": "certified_collectively"}),
    Exhibit("flip_certificates", "Certificates against flips", CertifyConfig,
            [{"dataset": "cora", "largest_component": True, "attack": "none"} | flips
             for flips in ({"deleted_edges": [1, 5]}, {"added_edges": [1, 2]})],
            ["dataset", "deleted_edges", "added_edges"], [], SMOOTHED | {"MLP": "accuracy_mlp"}),
    Exhibit("adaptive", "The adaptive backdoor beside HGB", BackdoorConfig,
            [{"dataset": FOUR_GRAPHS, "attack": ["homophily", "adaptive"]}], ["dataset", "attack"], [],
            CALIBRATED | {"poison gain": "poison_gain", "BPD": "bpd", "features": "injected_features",
                          "count AUROC": "detect_auroc_feature_count", "default AUROC": "detect_auroc"}),
    Exhibit("hgb_defended", "Our defences against HGB", BackdoorConfig,
            [{"dataset": FOUR_GRAPHS, "defense": ["none", "screen", "robust"]}], ["dataset", "defense"], [],
            {"ASR": "asr", "no trigger": "asr_no_trigger"} | CALIBRATED | {"cost in AUC": "defense_cost"}),
    Exhibit("link_defenses", "Backdoors against defences on Cora: ASR at 5% false positives", BackdoorConfig,
            [axes | {"defense": list(LINK_DEFENSES)} for axes in BACKDOOR_GRIDS], BACKDOOR_ROWS, ["defense"],
            CALIBRATED),
    Exhibit("link_costs", "The defences' cost in clean AUC", BackdoorConfig,
            [{"dataset": "cora", "defense": list(LINK_DEFENSES)}], ["dataset"], ["defense"],
            {"cost": "defense_cost"}),
    Exhibit("link_detectors", "Backdoors against detectors on Cora: recall and AUROC", BackdoorConfig,
            BACKDOOR_GRIDS, BACKDOOR_ROWS, [], DETECTION),
    Exhibit("node_defenses", "Injections against defences on Cora: points that a GCN loses (true labels)",
            InjectConfig, [axes | {"defense": list(DEFENSES)} for axes in INJECTION_GRIDS], INJECTION_ROWS,
            ["defense"], DROP),
    Exhibit("node_costs", "The defences' cost in clean accuracy", InjectConfig,
            [CORA | {"defense": list(DEFENSES)}], ["dataset"], ["defense"], {"cost": "defense_cost"}),
    Exhibit("node_detectors", "Injections against detectors on Cora: recall and AUROC", InjectConfig,
            INJECTION_GRIDS, INJECTION_ROWS, [], DETECTION),
    Special("false_alarms", "Real nodes that `screen` flags on clean graphs",
            partial(specials.false_alarms, [*FOUR_GRAPHS, "cora_ml", "physics"])),
    Exhibit("white_box", "Robust victims attacked directly: points lost (true labels)", InjectConfig,
            [GRAPHS | {"dataset": "cora", "model": ["robust_gcn", "rgat", "gnn_guard"],
                       "attack": ["imgia", "greedy"], "access": ["transfer", "white_box"]}],
            ["model", "attack"], ["access"], DROP),
]  # fmt: skip

if __name__ == "__main__":
    binary.run("arena", "Attacks against defences and detectors", EXHIBITS)
