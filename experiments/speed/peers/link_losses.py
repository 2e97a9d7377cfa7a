"""The reconstruction loss of an autoencoder, in each style."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

from experiments.speed.peers.device import DEVICE, on_device
from experiments.speed.peers.products import SignedPairs


class LinkSets(NamedTuple):
    """Pairs of nodes, each p × 2."""

    positives: np.ndarray
    val_edges: np.ndarray
    val_negatives: np.ndarray


class LinkLosses(NamedTuple):
    """Functions of the embeddings. Each call of `training` has fresh negatives."""

    training: Callable[[torch.Tensor], torch.Tensor]
    validation: Callable[[torch.Tensor], torch.Tensor]


def pair_logits(embeddings: torch.Tensor, pairs: torch.Tensor) -> torch.Tensor:
    """z_u · z_v for a 2 × p array of pairs."""
    return (embeddings.index_select(0, pairs[0]) * embeddings.index_select(0, pairs[1])).sum(1)


def _stock(sets: LinkSets, num_nodes: int) -> LinkLosses:
    from torch_geometric.nn import GAE

    loss = GAE(torch.nn.Identity()).recon_loss
    positives, *val_pairs = (on_device(pairs.T) for pairs in sets)
    return LinkLosses(lambda z: loss(z, positives), lambda z: loss(z, *val_pairs))


# Unlike ours, the negatives below are not checked against the edges, which only saves the peer time.
def _gathered(sets: LinkSets, num_nodes: int) -> LinkLosses:
    def loss(z: torch.Tensor, edges: torch.Tensor, non_edges: torch.Tensor) -> torch.Tensor:
        return F.softplus(-pair_logits(z, edges)).mean() + F.softplus(pair_logits(z, non_edges)).mean()

    positives, *val_pairs = (on_device(pairs.T) for pairs in sets)
    return LinkLosses(
        lambda z: loss(z, positives, torch.randint_like(positives, num_nodes)), lambda z: loss(z, *val_pairs)
    )


def _tuned(sets: LinkSets, num_nodes: int) -> LinkLosses:
    """As in ours, fresh negatives are one pattern of random pairs with one side rotated."""

    def loss(z: torch.Tensor, pairs: SignedPairs, shift: torch.Tensor | int) -> torch.Tensor:
        return -2 * F.logsigmoid(pairs.signs * pairs.scores(z, shift)).mean()

    drawn = torch.randint(num_nodes, sets.positives.shape).numpy()
    training = SignedPairs(sets.positives, drawn, num_nodes)
    validation = SignedPairs(sets.val_edges, sets.val_negatives, num_nodes)
    return LinkLosses(
        lambda z: loss(z, training, torch.randint(num_nodes, (), device=DEVICE)),
        lambda z: loss(z, validation, 0),
    )


LINK_LOSSES = {"stock": _stock, "gathered": _gathered, "tuned": _tuned}
