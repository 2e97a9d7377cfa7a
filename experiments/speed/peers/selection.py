"""The lowest-scoring pairs among all, by `topk` on tiles of the upper triangle."""

import numpy as np
import torch

from experiments.speed.peers.device import DEVICE, on_device
from experiments.speed.peers.graph import read_graph
from experiments.speed.timing import Timing, per_call

_TILE_ROWS = {"cpu": 512, "cuda": 4096}[DEVICE.type]


def exact_selection(file: str, effort: float) -> Timing:
    """It finds the scores alone, and masks neither edges nor repeats, which only saves the peer time."""
    graph = read_graph(file)
    embeddings = on_device(np.random.default_rng(0).standard_normal((graph.num_nodes, 64), np.float32))
    count = round(0.0085 * len(graph.edges))

    def lowest(scores: torch.Tensor) -> torch.Tensor:
        return scores.ravel().topk(min(count, scores.numel()), largest=False, sorted=False).values

    def select() -> torch.Tensor:
        starts = range(0, len(embeddings), _TILE_ROWS)
        return lowest(torch.cat([lowest(embeddings[i : i + _TILE_ROWS] @ embeddings[i:].T) for i in starts]))

    return per_call(lambda: select().cpu(), effort)
