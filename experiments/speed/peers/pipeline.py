"""The work of `jgraphatk backdoor` at its defaults. Arguments: FILE STYLE SEEDS.

It leaves out the budget checks, the detectors, the result files and, on real-valued features, the bridges'
values, which only saves the peer time.
"""

import copy
import sys
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from experiments.speed.peers.epochs import LinkTrainer, as_index, pair_logits
from experiments.speed.peers.graph import HostGraph, adjacency_of, read_graph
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

    proxy_val, proxy_train = np.split(train, [len(val)])
    proxy = _fit(graph._replace(edges=proxy_train), proxy_train, [proxy_val, pool[: len(val)]], style)
    (confidence,) = _logits([proxy], clean, pool)
    flipped = pool[np.argsort(confidence)[: round(BackdoorConfig.poison_rate * len(train))]]
    poisoned = _with_bridges(rng, clean, flipped)
    encoders = {
        "clean": _fit(clean, train, [val, val_negatives], style),
        "backdoored": _fit(poisoned, np.concatenate([poisoned.edges, flipped]), [val, val_negatives], style),
    }

    both = list(encoders.values())
    batches = np.split(test_negatives, range(len(flipped), len(test), len(flipped)))
    triggered = np.concatenate(
        [_logits(both, _with_bridges(rng, clean, pairs), pairs) for pairs in batches], 1
    )
    untriggered = _logits(both, clean, np.concatenate([test, test_negatives, calibration]))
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


def _fit(graph: HostGraph, positives: np.ndarray, val_pairs: list[np.ndarray], style: str) -> torch.nn.Module:
    trainer = LinkTrainer(graph, positives, val_pairs, style, "gcn", "gae")
    best, best_loss, best_epoch = trainer.encoder.state_dict(), np.inf, 0
    for epoch in range(LINK_SCHEDULE.max_epochs):
        if (loss := trainer.epoch()) < best_loss:
            best, best_loss, best_epoch = copy.deepcopy(trainer.encoder.state_dict()), loss, epoch
        if epoch - best_epoch >= LINK_SCHEDULE.patience:
            break
    trainer.encoder.load_state_dict(best)
    return trainer.encoder


@torch.no_grad()
def _logits(encoders: list[torch.nn.Module], graph: HostGraph, pairs: np.ndarray) -> np.ndarray:
    inputs = encoders[0].prepare(graph)
    return torch.stack([pair_logits(encoder(*inputs), as_index(pairs)) for encoder in encoders]).cpu().numpy()


def _with_bridges(rng: np.random.Generator, graph: HostGraph, pairs: np.ndarray) -> HostGraph:
    nodes = graph.num_nodes
    around = adjacency_of(graph.edges, nodes) + sp.eye_array(nodes, dtype=np.float32)
    logs = np.log1p(
        ((around[pairs[:, 0]] + around[pairs[:, 1]]).sign() @ abs(graph.features.sign())).toarray()
    )
    floor = BACKDOORS["homophily"].defaults["p_floor"] * (logs > 0)
    chance = np.maximum(logs / logs.max(1, keepdims=True).clip(1e-9), floor)
    features = sp.csr_array(rng.random(chance.shape) < chance, dtype=np.float32)
    links = np.stack([pairs.ravel(), nodes + np.arange(pairs.size) // 2], 1)
    return graph._replace(
        edges=np.concatenate([graph.edges, links]),
        features=sp.vstack([graph.features, features], format="csr"),
    )


def main(file: str, style: str, seeds: str) -> None:
    graph = read_graph(file)
    records = [trial(graph, style, seed) for seed in range(int(seeds))]
    for name in records[0]:
        values = [100 * record[name] for record in records]
        print(f"{name}: {np.mean(values):.1f} ± {np.std(values):.1f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
