"""The time of an epoch, with the bookkeeping of early stopping."""

import numpy as np

from experiments.speed.peers.device import ON_GPU
from experiments.speed.peers.graph import read_graph
from experiments.speed.peers.link_losses import LinkSets
from experiments.speed.peers.training import LinkTrainer, NodeTrainer, Trainer
from experiments.speed.timing import Timing, per_call


def link_epoch(file: str, effort: float, style: str, layer: str, model: str) -> Timing:
    graph, rng = read_graph(file), np.random.default_rng(0)
    total = len(graph.edges)
    val, _, train = np.split(rng.permutation(graph.edges), np.cumsum([total // 20, total // 10]))
    sets = LinkSets(train, val, rng.integers(graph.num_nodes, size=val.shape))
    return _per_epoch(LinkTrainer(graph._replace(edges=train), sets, style, layer, model), effort, style)


def node_epoch(file: str, effort: float, style: str, layer: str) -> Timing:
    return _per_epoch(NodeTrainer(read_graph(file), style, layer), effort, style)


def _per_epoch(trainer: Trainer, effort: float, style: str) -> Timing:
    epochs = (
        20 if ON_GPU and style != "stock" else 1
    )  # Like ours, a replayed epoch need not wait for the host.
    return Timing(per_call(lambda: trainer.advance(epochs), effort).seconds / epochs)
