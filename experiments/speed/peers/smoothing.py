"""The votes of a GCN under bi-smoothing, on PyTorch Geometric's layers."""

import torch

from experiments.speed.peers.device import DEVICE, on_device, synchronize
from experiments.speed.peers.flips import WeightedGcn
from experiments.speed.peers.graph import read_graph
from experiments.speed.timing import Timing, per_step

_EDGE_DELETION, _NODE_DELETION = 0.8, 0.9
_BATCH_CELLS = 2**22


@torch.no_grad()
def sample(file: str, effort: float, style: str) -> Timing:
    """One sample of the plain loop, of that loop with XW fixed, or of ours, which batches the survivors."""
    graph = read_graph(file)
    edges, features, n = on_device(graph.edges.T), on_device(graph.features.toarray()), graph.num_nodes
    classes, batch = int(graph.labels.max()) + 1, max(32, _BATCH_CELLS // len(graph.edges))
    model = WeightedGcn(features.shape[1], classes).to(DEVICE)
    inputs = features if style == "stock" else model.tuned(features)
    votes, alone = torch.zeros(n, classes, device=DEVICE), model(inputs, edges[:, :0]).argmax(1)

    def kept(shape: tuple[int, ...], deletion: float) -> torch.Tensor:
        return torch.rand(shape, device=DEVICE) >= deletion

    def ballots(classes_named: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.one_hot(classes_named, classes).float()

    def logits(rows: torch.Tensor, ends: torch.Tensor) -> torch.Tensor:
        return model(rows, torch.cat([ends, ends.flip(0)], 1))

    def one_sample() -> None:
        stays = kept((n,), _NODE_DELETION)[edges].all(0) & kept((edges.shape[1],), _EDGE_DELETION)
        votes.add_(ballots(logits(inputs, edges[:, stays]).argmax(1)))

    def one_batch() -> None:
        alive = kept((n, batch), _NODE_DELETION)
        candidates = (alive[edges[0]] & alive[edges[1]]).nonzero()
        edge, draw = candidates[kept((len(candidates),), _EDGE_DELETION)].T
        names, ends = (edges[:, edge] * batch + draw).unique(return_inverse=True)
        nodes = names // batch
        votes.index_add_(0, nodes, ballots(logits(inputs[nodes], ends).argmax(1)) - ballots(alone[nodes]))

    step, size = (one_batch, batch) if style == "tuned" else (one_sample, 1)

    def run(steps: int) -> None:
        for _ in range(steps):
            step()
        synchronize()

    return Timing(per_step(run, effort).seconds / size)
