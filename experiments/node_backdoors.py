"""The node backdoors against their defences on Cora, in the papers' setting and with realistic triggers.

    python -m experiments.node_backdoors --seeds=10

It prints the tables of docs/results.md. A run resumes from `--out`.
"""

from pathlib import Path

import pandas as pd
import scipy.sparse as sp
from absl import app, flags

from jgraphatk import data
from jgraphatk.settings import NodeBackdoorConfig
from jgraphatk.sweeps import grid, sweep

_OUT = flags.DEFINE_string("out", "out/node_backdoors", "The folder for the trials.")
_SEEDS = flags.DEFINE_integer("seeds", 10, "How many, from 0.", lower_bound=1)
_ONLY = flags.DEFINE_multi_enum("only", ["papers", "realistic"], ["papers", "realistic"], "The settings.")

ATTACKS = ["sba", "gta", "ugba", "dpgba"]
DEFENSES = ["none", "prune", "prune_ld", "od", "rigbd"]


def row_normalized_cora(folder: Path) -> str:
    """Writes Cora with each node's features scaled to sum to 1, as the papers use it. Returns the file."""
    if not (file := folder / "cora_rows.npz").exists():
        graph = data.load("cora")
        folder.mkdir(parents=True, exist_ok=True)
        data.save_graph(
            file, graph.replace(features=sp.csr_array(graph.features / graph.features.sum(1)[:, None]))
        )
    return str(file)


def table(rows: pd.DataFrame) -> str:
    """In percent: success on the backdoored / the clean model, and what the poison and the defence cost."""
    rows = rows.assign(cost=rows["accuracy_clean"] - rows["accuracy_backdoored"])
    columns = ["asr", "asr_clean_model", "asr_no_trigger", "cost", "accuracy_clean", "defense_cost"]
    means, lines = 100 * rows.groupby(["attack", "defense"])[columns].mean(), []
    for attack in ATTACKS:
        cells = ["{:.1f} / {:.1f}".format(*means.loc[attack, defense].iloc[:2]) for defense in DEFENSES]
        lines.append(
            [f"`{attack}`", *cells, *(f"{value:.1f}" for value in means.loc[attack, "none"].iloc[2:4])]
        )
    for column, title in ("accuracy_clean", "Accuracy on a clean graph"), ("defense_cost", "Defence's cost"):
        lines.append([title, *(f"{means.loc[(ATTACKS[0], each), column]:.1f}" for each in DEFENSES), "", ""])
    head = ["Attack", *(f"`{name}`" for name in DEFENSES), "No trigger", "Accuracy lost"]
    return "\n".join(f"| {' | '.join(line)} |" for line in (head, [":--"] + ["--:"] * 7, *lines))


def main(_: list[str]) -> None:
    out = Path(_OUT.value)
    settings = {
        "papers": {
            "dataset": row_normalized_cora(out),
            "scale_features": "no",
            "feature_budget": "unbounded",
        },
        "realistic": {"dataset": "cora"},
    }
    for name in _ONLY.value:
        configs = grid(
            NodeBackdoorConfig,
            attack=ATTACKS,
            defense=DEFENSES,
            poisoned_nodes=40,
            hidden=32,
            **settings[name],
        )
        print(f"{name}\n\n{table(sweep(configs, out=out / name, seeds=_SEEDS.value))}\n", flush=True)


if __name__ == "__main__":
    app.run(main)
