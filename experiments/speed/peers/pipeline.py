"""The work of `jgraphatk backdoor` at its defaults. Arguments: FILE STYLE SEEDS.

It leaves out the budget checks, the detectors, the result files and, on real-valued features, the bridges'
values, which only saves the peer time.
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from experiments.speed.peers.device import on_device
from experiments.speed.peers.graph import HostGraph, adjacency_of, read_graph, with_bridges
from experiments.speed.peers.link_losses import LinkSets, pair_logits
from experiments.speed.peers.products import csr
from experiments.speed.peers.training import LinkTrainer
from jgraphatk.settings import LINK_SCHEDULE, BackdoorConfig
from jgraphatk.settings.backdoor import BACKDOORS

_CALIBRATION_PAIRS = 10_000


def trial(graph: HostGraph, style: str, seed: int) -> dict[str, float]:
    """Trains a proxy, a clean and a backdoored GAE, and scores the last two with the trigger off and on."""
    rng, total = np.random.default_rng(seed), len(graph.edges)
    torch.manual_seed(seed)
    val, test, train = np.split(rng.permutation(graph.edges), np.cumsum([total // 20, total // 10]))
    non_edges = _non_edges(rng, graph, total + _CALIBRATION_PAIRS)
    val_negatives, test_negatives, pool, calibration = np.split(
        non_edges, np.cumsum([len(val), len(test), len(train)])
    )
    clean = graph._replace(edges=train)
    bridge_rows = _bridge_sampler(clean)

    proxy_val, proxy_train = np.split(train, [len(val)])
    proxy = _fit(graph._replace(edges=proxy_train), LinkSets(proxy_train, proxy_val, pool[: len(val)]), style)
    victim = _fit(clean, LinkSets(train, val, val_negatives), style)
    confidence = _logits(proxy.network(*victim.inputs), pool)
    flipped = pool[np.argsort(confidence)[: round(BackdoorConfig.poison_rate * len(train))]]
    poisoned = with_bridges(clean, flipped, bridge_rows(flipped).cpu().numpy())
    backdoored = _fit(
        poisoned, LinkSets(np.concatenate([poisoned.edges, flipped]), val, val_negatives), style
    )
    encoders = {"clean": victim.network, "backdoored": backdoored.network}

    bridged = [encoder.bridged(clean, victim.inputs) for encoder in encoders.values()]
    batches = np.split(test_negatives, range(len(flipped), len(test), len(flipped)))
    triggers = ((pairs, bridge_rows(pairs)) for pairs in batches)
    triggered = np.concatenate(
        [[_logits(embed(pairs, rows), pairs) for embed in bridged] for pairs, rows in triggers], 1
    )
    scored = np.concatenate([test, test_negatives, calibration])
    untriggered = [_logits(encoder(*victim.inputs), scored) for encoder in encoders.values()]
    record: dict[str, Any] = {}
    for name, on, logits in zip(encoders, triggered, untriggered, strict=True):
        edges, off, others = np.split(logits, [len(test), 2 * len(test)])
        record |= {
            f"auc_{name}": np.searchsorted(np.sort(off), edges).mean() / len(off),
            f"asr_{name}": np.mean(on > 0),
            f"asr_no_trigger_{name}": np.mean(off > 0),
            f"asr_at_fpr5_{name}": np.mean(on > np.quantile(others, 0.95)),
        }
    return record


def _non_edges(rng: np.random.Generator, graph: HostGraph, count: int) -> np.ndarray:
    nodes = graph.num_nodes
    drawn = np.sort(rng.integers(nodes, size=(2 * count, 2)), 1)
    keys = np.setdiff1d(drawn[drawn[:, 0] != drawn[:, 1]] @ [nodes, 1], graph.edges @ [nodes, 1])
    return np.stack(np.divmod(rng.permutation(keys)[:count], nodes), 1)


def _fit(graph: HostGraph, sets: LinkSets, style: str) -> LinkTrainer:
    trainer = LinkTrainer(graph, sets, style, "gcn", "gae")
    trainer.fit(LINK_SCHEDULE.max_epochs, LINK_SCHEDULE.patience)
    trainer.network.requires_grad_(False)
    return trainer


def _logits(embeddings: torch.Tensor, pairs: np.ndarray) -> np.ndarray:
    return pair_logits(embeddings, on_device(pairs.T)).cpu().numpy()


def _bridge_sampler(graph: HostGraph) -> Callable[[np.ndarray], torch.Tensor]:
    """HGB's features for the bridges of some pairs, drawn on the device."""
    around = adjacency_of(graph.edges, graph.num_nodes) + sp.eye_array(graph.num_nodes, dtype=np.float32)
    support, floor = csr(abs(graph.features.sign())), BACKDOORS["homophily"].defaults["p_floor"]

    def rows(pairs: np.ndarray) -> torch.Tensor:
        members = csr((around[pairs[:, 0]] + around[pairs[:, 1]]).sign())
        logs = (members @ support).to_dense().log1p_()
        chance = (logs / logs.amax(1, keepdim=True).clamp(min=1e-9)).clamp_(min=floor)
        return ((torch.rand_like(chance) < chance) & (logs > 0)).float()

    return rows


def main(file: str, style: str, seeds: str) -> None:
    graph = read_graph(file)
    records = [trial(graph, style, seed) for seed in range(int(seeds))]
    for name in records[0]:
        values = [100 * record[name] for record in records]
        print(f"{name}: {np.mean(values):.1f} ± {np.std(values):.1f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
