"""The tables and figures of IMGIA, the imperceptible graph injection attack (Chen et al. 2023).

python -m experiments.imgia --only=table3,figure7 --datasets=cora
"""

from functools import partial
from typing import Any

from experiments.papers import binary, specials
from experiments.papers.exhibits import LARGE_GRAPHS, Exhibit, Special
from jgraphatk.settings import InjectConfig

DATASETS = ["cora", "citeseer", "cora_ml"]
VARIANTS = ["imgia_e1", "imgia_e2", "imgia"]
PAPER_ATTACKS = ["gnia", "nipa", "tdgia", "afgsm", "gafnc", *VARIANTS]
ATTACKS = ["random", *PAPER_ATTACKS, "pgd", "lpgia", "greedy"]

GRAPHS: dict[str, Any] = {"dataset": DATASETS, "largest_component": True}
CORA = GRAPHS | {"dataset": "cora"}
EACH_ATTACK = GRAPHS | {"dataset": "citeseer", "attack": PAPER_ATTACKS}
LABELS = {"attacker_labels": ["true", "predicted"]}
ACCURACY = {"accuracy": "accuracy_attacked"}
DROP = {"drop in accuracy": "accuracy_clean - accuracy_attacked"}
TARGETED = {"attack": "target_success", "clean": "target_success_clean"}

EXHIBITS: list[Exhibit | Special] = [
    Special("table2", "Table 2: the graphs' largest components",
            partial(specials.statistics, DATASETS, largest_component=True)),
    Exhibit("clean", "Accuracy without an attack", InjectConfig,
            [GRAPHS | {"model": ["gcn", "sgc", "sage", "gat", "robust_gcn", "rgat", "gnn_guard"]}],
            ["model"], ["dataset"], {"accuracy": "accuracy_clean"}),
    Exhibit("table3", "Table 3: points of accuracy that normal victims lose", InjectConfig,
            [GRAPHS | LABELS | {"model": ["gcn", "sgc", "sage"], "attack": ATTACKS}],
            ["attacker_labels", "model", "attack"], ["dataset"], DROP),
    Exhibit("table4", "Table 4: points of accuracy that robust victims lose", InjectConfig,
            [GRAPHS | LABELS | {"model": ["robust_gcn", "rgat"], "attack": ATTACKS}],
            ["attacker_labels", "model", "attack"], ["dataset"], DROP),
    Exhibit("poisoning", "Points that a GCN loses when it trains on the attacked graph (true labels)",
            InjectConfig, [GRAPHS | {"threat": "poisoning", "attack": ATTACKS}],
            ["attack"], ["dataset"], DROP),
    Exhibit("figure3", "Figure 3: a GCN with and without RDLF (true labels)", InjectConfig,
            [GRAPHS | {"defense": ["none", "rdlf"], "attack": ["random", *PAPER_ATTACKS]}],
            ["defense", "attack"], ["dataset"], ACCURACY, drawn=True),
    Special("figure4", "Figure 4: the fake nodes' features on Citeseer",
            partial(specials.single_trials, EACH_ATTACK, "tsne", "imgia-figure4")),
    Special("table5", "Table 5: milliseconds to generate the features",
            partial(specials.feature_times, DATASETS)),
    Special("figure5", "Figure 5: homophily on Citeseer",
            partial(specials.single_trials, EACH_ATTACK, "homophily", "imgia-figure5")),
    Exhibit("figure6", "Figure 6: the number of fake nodes (true labels)", InjectConfig,
            [GRAPHS | {"fake_nodes": [10, 30, 50], "attack": PAPER_ATTACKS}],
            ["attack", "fake_nodes"], ["dataset"], ACCURACY, drawn=True),
    Exhibit("figure7", "Figure 7: the weight of homophily (true labels)", InjectConfig,
            [GRAPHS | {"attack": VARIANTS, "homophily_weight": [0.0, 0.2, 0.6, 1.2]}],
            ["attack", "homophily_weight"], ["dataset"],
            ACCURACY | {"homophily": "homophily_fake"}, drawn=True),
    Exhibit("table6", "Table 6: of some random test nodes of other classes, those predicted as class 1",
            InjectConfig, [GRAPHS | {"attack": VARIANTS, "target_class": 1, "num_targets": [10, 100]}],
            ["num_targets", "attack"], ["dataset"], TARGETED),
    Exhibit("losses", "Points that a GCN loses under each attack loss (true labels)", InjectConfig,
            [GRAPHS | {"attack_loss": ["tanh_margin", "probability_margin", "cross_entropy"]}],
            ["attack_loss"], ["dataset"], DROP),
    Exhibit("large", "Points that a GCN loses on larger graphs, taken whole", InjectConfig,
            [LABELS | {"dataset": LARGE_GRAPHS, "attack": ["random", "imgia", "greedy"]}],
            ["attacker_labels", "attack"], ["dataset"], DROP),
]  # fmt: skip

if __name__ == "__main__":
    binary.run("imgia", "IMGIA, reproduced", EXHIBITS)
