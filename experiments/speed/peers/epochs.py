"""Epochs of the four autoencoders and of classifiers, at our widths and with our steps."""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F

from experiments.speed.peers.device import DEVICE, on_device
from experiments.speed.peers.graph import HostGraph, read_graph
from experiments.speed.peers.networks import NETWORKS
from experiments.speed.timing import Timing, per_call
from jgraphatk.settings import LINK_SCHEDULE

_WIDTH, _DISCRIMINATOR_STEPS = 64, 5


def pair_logits(embeddings: torch.Tensor, pairs: torch.Tensor) -> torch.Tensor:
    """z_u · z_v for a 2 × p array of pairs."""
    return (embeddings.index_select(0, pairs[0]) * embeddings.index_select(0, pairs[1])).sum(1)


def as_index(pairs: np.ndarray) -> torch.Tensor:
    return on_device(pairs.T)


class LinkTrainer:
    """An autoencoder in training. `val_pairs` are the validation edges and non-edges."""

    def __init__(
        self,
        graph: HostGraph,
        positives: np.ndarray,
        val_pairs: list[np.ndarray],
        style: str,
        layer: str,
        model: str,
    ) -> None:
        self.variational, self.adversarial = model in ("vgae", "arvga"), model in ("arga", "arvga")
        outputs = _WIDTH * (1 + self.variational)
        self.encoder = NETWORKS[style](layer, graph.features.shape[1], 128, outputs, dropout=0.0).to(DEVICE)
        self.inputs = self.encoder.prepare(graph)
        self.positives, self.val_pairs = as_index(positives), [as_index(pairs) for pairs in val_pairs]
        self.reconstruction = _RECONSTRUCTIONS[style](self.encoder)
        linear, relu = torch.nn.Linear, torch.nn.ReLU
        self.critic = torch.nn.Sequential(linear(_WIDTH, 64), relu(), linear(64, 64), relu(), linear(64, 1))
        self.critic.to(DEVICE)
        fused = style == "tuned"
        self.optimizer = torch.optim.Adam(self.encoder.parameters(), LINK_SCHEDULE.learning_rate, fused=fused)
        self.critic_optimizer = torch.optim.Adam(self.critic.parameters(), 1e-4, fused=fused)

    def epoch(self) -> float:
        """An update on fresh negatives. Like ours, it validates on the same forward pass."""
        embeddings = mean = self.encoder(*self.inputs)
        penalty = 0.0
        if self.variational:
            mean, log_std = embeddings[:, :_WIDTH], embeddings[:, _WIDTH:].clamp(max=10)
            embeddings = mean + torch.randn_like(mean) * log_std.exp()
            penalty = 0.5 * (mean**2 + (2 * log_std).exp() - 1 - 2 * log_std).sum(1).mean() / len(mean)
        if self.adversarial:
            for _ in range(_DISCRIMINATOR_STEPS):
                real, fake = self.critic(torch.randn_like(mean)), self.critic(embeddings.detach())
                _descend(self.critic_optimizer, F.softplus(-real).mean() + F.softplus(fake).mean())
            penalty += F.softplus(-self.critic(embeddings)).mean()
        _descend(self.optimizer, self.reconstruction(embeddings, self.positives) + penalty)
        return float(self.reconstruction(mean.detach(), *self.val_pairs))


def link_epoch(file: str, effort: float, **settings: str) -> Timing:
    graph, rng = read_graph(file), np.random.default_rng(0)
    total = len(graph.edges)
    val, _, train = np.split(rng.permutation(graph.edges), np.cumsum([total // 20, total // 10]))
    val_pairs = [val, rng.integers(graph.num_nodes, size=val.shape)]
    return per_call(LinkTrainer(graph._replace(edges=train), train, val_pairs, **settings).epoch, effort)


def node_epoch(file: str, effort: float, style: str, layer: str) -> Timing:
    """An update with dropout, and the validation loss without."""
    graph = read_graph(file)
    network = NETWORKS[style](layer, graph.features.shape[1], 64, int(graph.labels.max()) + 1, dropout=0.5)
    network.to(DEVICE)
    optimizer = torch.optim.Adam(network.parameters(), 0.005, weight_decay=5e-4, fused=style == "tuned")
    inputs, labels = network.prepare(graph), on_device(graph.labels)
    train, val, *_ = torch.randperm(graph.num_nodes, device=DEVICE).chunk(10)

    def epoch() -> float:
        _descend(optimizer, F.cross_entropy(network.train()(*inputs)[train], labels[train]))
        with torch.no_grad():
            return float(F.cross_entropy(network.eval()(*inputs)[val], labels[val]))

    return per_call(epoch, effort)


def _descend(optimizer: torch.optim.Optimizer, loss: torch.Tensor) -> None:
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def _stock_reconstruction(encoder: torch.nn.Module) -> Callable[..., torch.Tensor]:
    from torch_geometric.nn import GAE

    return GAE(encoder).recon_loss


def _tuned_reconstruction(
    embeddings: torch.Tensor, positives: torch.Tensor, negatives: torch.Tensor | None = None
) -> torch.Tensor:
    # Unlike ours, these negatives are not checked against the edges, which only saves the peer time.
    negatives = torch.randint_like(positives, len(embeddings)) if negatives is None else negatives
    return (
        F.softplus(-pair_logits(embeddings, positives)).mean()
        + F.softplus(pair_logits(embeddings, negatives)).mean()
    )


_RECONSTRUCTIONS = {"stock": _stock_reconstruction, "tuned": lambda encoder: _tuned_reconstruction}
