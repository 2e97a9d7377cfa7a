"""The tables and figures of HGB, the homophily-guided backdoor (Wang et al., Applied Sciences 2025).

python -m experiments.hgb --only=table4,figure3 --datasets=cora,citeseer
"""

from functools import partial
from typing import Any

from experiments.papers import binary, specials
from experiments.papers.exhibits import LARGE_GRAPHS, Exhibit, Special
from jgraphatk.settings import BackdoorConfig

SMALL = ["cora", "citeseer"]
DATASETS = [*SMALL, *LARGE_GRAPHS]
MODELS = ["gae", "vgae", "arga", "arvga"]
ATTACKS = ["link_backdoor", "single_node", "erb", "gta", "homophily"]

EVERYWHERE: dict[str, Any] = {"dataset": DATASETS, "model": MODELS}
CITESEER: dict[str, Any] = {"dataset": "citeseer", "model": MODELS}
COMMON_TRAINING: dict[str, Any] = {"learning_rate": 0.01, "normalize_features": True}
ASR = {"ASR": "asr", "BPD": "bpd"}
CONTROLS = {
    "no trigger": "asr_no_trigger",
    "clean model": "asr_clean_model",
    "at 5% FPR": "asr_at_fpr5",
    "poison gain": "poison_gain",
}
SIZES = {what: f"injected_{what}" for what in ("nodes", "edges", "features")}

EXHIBITS: list[Exhibit | Special] = [
    Special("table3", "Table 3: the graphs", partial(specials.statistics, DATASETS)),
    Exhibit("table4", "Table 4: clean AUC", BackdoorConfig,
            [EVERYWHERE], ["model"], ["dataset"], {"AUC": "auc_clean"}),
    Exhibit("table5", "Table 5: the attacks, with our controls", BackdoorConfig,
            [EVERYWHERE | {"attack": ATTACKS}], ["dataset", "model", "attack"], [], ASR | CONTROLS),
    Exhibit("sizes", "What each poison holds, and how well the default detector finds it", BackdoorConfig,
            [{"dataset": DATASETS, "attack": ATTACKS}], ["dataset", "attack"], [],
            SIZES | {"detection AUROC": "detect_auroc"}),
    Exhibit("figure3", "Figure 3: the poisoning rate", BackdoorConfig,
            [{"dataset": SMALL, "model": MODELS, "poison_rate": [step / 500 for step in range(1, 8)]}],
            ["model", "poison_rate"], ["dataset"], ASR | {"ASR at 5% FPR": "asr_at_fpr5"}, drawn=True),
    Exhibit("figure4", "Figure 4: with and without poisoning", BackdoorConfig,
            [EVERYWHERE | {"poison_rate": [0.0, 0.01]}], ["poison_rate", "model"], ["dataset"],
            {"ASR": "asr"}, drawn=True),
    Exhibit("table6", "Table 6: ablations on Citeseer", BackdoorConfig,
            [CITESEER, CITESEER | {"bridge_features": "random"}, CITESEER | {"selection": "random"}],
            ["model", "bridge_features", "selection"], [], ASR | CONTROLS),
    Exhibit("table7", "Table 7: the probability floor, with GAE on Citeseer", BackdoorConfig,
            [{"dataset": "citeseer", "p_floor": [step / 20 for step in range(2, 9)]}], ["p_floor"], [],
            ASR | CONTROLS),
    Exhibit("table8", "Table 8: other encoders on Citeseer", BackdoorConfig,
            [CITESEER | {"encoder": ["gcn", "gat", "sage"]}, CITESEER | {"layers": 3}],
            ["encoder", "layers", "model"], [], {"AUC": "auc_clean"} | ASR | CONTROLS),
    Exhibit("figure5", "Figure 5: the defences", BackdoorConfig,
            [EVERYWHERE | {"defense": ["none", "purify", "noise"]}], ["defense", "model"], ["dataset"],
            {"ASR": "asr", "no trigger": "asr_no_trigger", "clean AUC": "auc_clean"}, drawn=True),
    Special("figure6", "Figure 6: embeddings",
            partial(specials.bridge_embeddings, "citeseer", "hgb-figure6")),
    Exhibit("choices", "What the paper leaves open, with GAE", BackdoorConfig,
            [{"dataset": SMALL} | choice for choice in (
                {}, {"learning_rate": 0.01}, {"normalize_features": True}, {"negatives": "fixed"},
                COMMON_TRAINING)] + [{"dataset": "cs", "learning_rate": [0.003, 0.01]}],
            ["dataset", "learning_rate", "normalize_features", "negatives"], [],
            {"AUC": "auc_clean"} | ASR | CONTROLS),
    Exhibit("baselines", "What it leaves open about three baselines, with GAE on Cora", BackdoorConfig,
            [{"dataset": "cora"} | choice for choice in (
                {"attack": "single_node"}, {"attack": "single_node", "trigger_batch": [8, 4, 1]},
                {"attack": "single_node", "trigger_features": 100},
                {"attack": "erb"}, {"attack": "erb"} | COMMON_TRAINING,
                {"attack": "gta", "rounds": [4, 0]}, {"attack": "gta", "rounds": [4, 0]} | COMMON_TRAINING)],
            ["attack", "trigger_batch", "trigger_features", "rounds", "learning_rate", "normalize_features"],
            [], ASR | CONTROLS),
]  # fmt: skip

if __name__ == "__main__":
    binary.run("hgb", "HGB, reproduced", EXHIBITS)
