"""The harm that our PR-BCD and PyTorch Geometric's do to the same trained GCN, with 5% of the edges.

python -m experiments.flips_beside_pyg --dataset=cora --largest_component --seeds=3
"""

import jax
import numpy as np
import torch
from absl import app, flags
from torch_geometric.contrib.nn import PRBCDAttack

from experiments.speed.peers.flips import WeightedGcn
from jgraphatk import data, models
from jgraphatk import graph as jg
from jgraphatk.attacks.flip import make_problem, prbcd
from jgraphatk.training import Classifier, fit_nodes

_DATASET = flags.DEFINE_string("dataset", "cora", "The graph.")
_LARGEST = flags.DEFINE_bool("largest_component", False, "Keep only the largest connected component.")
_SEEDS = flags.DEFINE_integer("seeds", 3, "How many splits and victims.", lower_bound=1)
_BLOCK_SIZE, _STEP_SIZE = 250_000, 2000.0  # Those of PyTorch Geometric's example.


def pyg_flips(victim: Classifier, graph: jg.Graph, targets: np.ndarray, flips: int) -> jg.Injection:
    """PyTorch Geometric's attack on a copy of our GCN."""
    model = WeightedGcn(graph.num_features, graph.num_classes)
    for layer, ours in zip((model.first, model.second), victim.variables["params"].values(), strict=True):
        layer.lin.weight.data, layer.bias.data = (
            torch.tensor(np.array(ours[k]).T) for k in ("kernel", "bias")
        )
    messages = model.tuned(torch.tensor(graph.features.toarray()))
    index, labels = (
        torch.tensor(np.r_[graph.edges, graph.edges[:, ::-1]].T).long(),
        torch.tensor(graph.labels).long(),
    )
    attack = PRBCDAttack(model, _BLOCK_SIZE, lr=_STEP_SIZE, log=False)
    _, pairs = attack.attack(messages, index, labels, flips, torch.tensor(targets).long())
    return jg.Injection(np.zeros((0, graph.num_features)), graph.edges[:0], flipped_edges=pairs.numpy().T)


def main(_: list[str]) -> None:
    graph = data.load(_DATASET.value)
    graph = jg.largest_component(graph) if _LARGEST.value else graph
    budget = jg.flip_budget(graph, len(graph.edges) // 20)
    for seed in range(_SEEDS.value):
        split_key, model_key, key = jax.random.split(jax.random.key(seed), 3)
        torch.manual_seed(seed)
        split = jg.split_nodes(split_key, graph)
        victim = fit_nodes(model_key, models.gcn(graph.num_classes), graph, split)
        problem = make_problem(victim, graph, split, budget)
        attacks = {
            "PyG": pyg_flips(victim, graph, split.test, budget.edge_flips),
            "ours at its settings": prbcd(key, problem, block_size=_BLOCK_SIZE, step_size=_STEP_SIZE),
            "ours at the defaults": prbcd(key, problem),
        }
        graphs = {"clean": graph} | {name: jg.inject(graph, flips) for name, flips in attacks.items()}
        for name, seen in graphs.items():
            is_right = victim.logits(seen).argmax(1) == graph.labels
            print(f"seed {seed}, {name}: {100 * is_right[split.test].mean():.1f}", flush=True)


if __name__ == "__main__":
    app.run(main)
