"""Trainers of the four autoencoders and of classifiers, at our widths and with our steps."""

import abc
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from experiments.speed.peers.device import DEVICE, ON_GPU, on_device, random_words, replayed
from experiments.speed.peers.graph import HostGraph
from experiments.speed.peers.link_losses import LINK_LOSSES, LinkSets
from experiments.speed.peers.networks import NETWORKS
from jgraphatk.settings import LINK_SCHEDULE, NODE_SCHEDULE

_WIDTH, _DISCRIMINATOR_STEPS = 64, 5
_QUANTILES = torch.special.ndtri((torch.arange(2**16) + 0.5) / 2**16)


class Trainer(abc.ABC):
    """Early stopping that stays on the device. On a GPU, all but the stock style replay a CUDA graph."""

    def __init__(
        self, graph: HostGraph, style: str, layer: str, hidden: int, outputs: int, **adam: Any
    ) -> None:
        self.network = NETWORKS[style](layer, graph.features.shape[1], hidden, outputs).to(DEVICE)
        self.inputs = self.network.prepare(graph)
        self._replays = ON_GPU and style != "stock"
        self._weights = list(self.network.parameters())
        self._optimizer = _adam(self.network, style, **adam)
        self._best = [weight.detach().clone() for weight in self._weights]
        self.lowest_loss = torch.tensor(np.inf, device=DEVICE)
        self._stale = torch.zeros((), device=DEVICE)
        self._step, self.epochs = replayed(self._epoch) if self._replays else (self._epoch, 0)

    @abc.abstractmethod
    def losses(self) -> tuple[torch.Tensor, torch.Tensor]:
        """The training and the validation loss, both before the update, as in ours."""

    def advance(self, epochs: int) -> float:
        """Runs that many epochs with no wait between them, and returns the number since the best one."""
        for _ in range(epochs):
            self._step()
        self.epochs += epochs
        return float(self._stale)

    def fit(self, max_epochs: int, patience: int) -> None:
        """Trains until patience runs out, and restores the best weights."""
        stride, stale = 5 if self._replays else 1, 0.0
        while self.epochs < max_epochs and stale < patience:
            stale = self.advance(min(stride, max_epochs - self.epochs))
        for weight, best in zip(self._weights, self._best, strict=True):
            weight.detach().copy_(best)

    def _epoch(self) -> None:
        loss, val_loss = self.losses()
        is_better = val_loss < self.lowest_loss
        self._stale.add_(1).masked_fill_(is_better, 0)
        if self._replays or is_better:  # A CUDA graph cannot branch.
            torch.minimum(val_loss, self.lowest_loss, out=self.lowest_loss)
            for weight, best in zip(self._weights, self._best, strict=True):
                torch.where(is_better, weight.detach(), best, out=best)
        _descend(self._optimizer, loss)


class LinkTrainer(Trainer):
    """An autoencoder, which validates on the forward pass of its update."""

    def __init__(self, graph: HostGraph, sets: LinkSets, style: str, layer: str, model: str) -> None:
        self._variational, self._adversarial = model in ("vgae", "arvga"), model in ("arga", "arvga")
        self._reconstruction = LINK_LOSSES[style](sets, graph.num_nodes)
        self._noise = torch.randn_like if ON_GPU or style == "stock" else _cheap_normal
        linear, relu = torch.nn.Linear, torch.nn.ReLU
        layers = linear(_WIDTH, 64), relu(True), linear(64, 64), relu(True), linear(64, 1)
        self._critic = torch.nn.Sequential(*layers).to(DEVICE)
        self._critic_optimizer = _adam(self._critic, style, lr=1e-4)
        outputs = _WIDTH * (1 + self._variational)
        super().__init__(graph, style, layer, 128, outputs, lr=LINK_SCHEDULE.learning_rate)

    def losses(self) -> tuple[torch.Tensor, torch.Tensor]:
        embeddings = mean = self.network(*self.inputs)
        penalties = []
        if self._variational:
            mean, log_std = embeddings.chunk(2, 1)
            log_std = log_std.clamp(max=10)
            std = log_std.exp()
            embeddings = torch.addcmul(mean, self._noise(mean), std)
            divergence = 0.5 * (mean.square().sum() + std.square().sum() - mean.numel()) - log_std.sum()
            penalties.append(divergence / len(mean) ** 2)
        if self._adversarial:
            for _ in range(_DISCRIMINATOR_STEPS):
                real, fake = self._critic(self._noise(embeddings)), self._critic(embeddings.detach())
                _descend(self._critic_optimizer, F.softplus(-real).mean() + F.softplus(fake).mean())
            penalties.append(F.softplus(-self._critic(embeddings)).mean())
        loss = sum(penalties, self._reconstruction.training(embeddings))
        return loss, self._reconstruction.validation(mean.detach())


class NodeTrainer(Trainer):
    """A classifier, which trains on a tenth of the labelled nodes and validates on another."""

    def __init__(self, graph: HostGraph, style: str, layer: str) -> None:
        order = np.random.default_rng(0).permutation(np.flatnonzero(graph.labels >= 0))
        self._parts = [
            (on_device(nodes), on_device(graph.labels[nodes])) for nodes in np.array_split(order, 10)[:2]
        ]
        classes = int(graph.labels.max()) + 1
        super().__init__(graph, style, layer, 64, classes, lr=NODE_SCHEDULE.learning_rate, weight_decay=5e-4)

    def losses(self) -> tuple[torch.Tensor, torch.Tensor]:
        outputs = self.network.with_and_without_dropout(*self.inputs)
        loss, val_loss = (
            F.cross_entropy(logits.index_select(0, nodes), labels)
            for logits, (nodes, labels) in zip(outputs, self._parts, strict=True)
        )
        return loss, val_loss


def _cheap_normal(values: torch.Tensor) -> torch.Tensor:
    """Noise of the same shape, at 16 random bits for each value, as in ours."""
    levels = random_words(values.numel() // 4).view(torch.uint16).int()
    return _QUANTILES.index_select(0, levels).view(values.shape)


def _adam(network: torch.nn.Module, style: str, **settings: Any) -> torch.optim.Adam:
    fast = {} if style == "stock" else {"fused": True, "capturable": ON_GPU}
    return torch.optim.Adam(network.parameters(), **settings, **fast)


def _descend(optimizer: torch.optim.Optimizer, loss: torch.Tensor) -> None:
    optimizer.zero_grad()
    loss.backward(inputs=optimizer.param_groups[0]["params"])
    optimizer.step()
