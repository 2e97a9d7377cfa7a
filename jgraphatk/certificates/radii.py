"""From votes to the attacks that provably leave a node's smoothed prediction as it is. It is all float64."""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.special import betaincinv

from jgraphatk.certificates.noise import BiSmoothing, SparseSmoothing
from jgraphatk.errors import InputError, check_counts
from jgraphatk.settings import CertifyConfig

ABSTAIN = -1


class VoteBounds(NamedTuple):
    """What a node's votes prove.

    Attributes:
      classes: the smoothed prediction, or −1 where the votes leave the winner open.
      lower: p_A, a bound from below on the chance of the commonest class.
      upper: p_B, a bound from above on that of every other.
    """

    classes: Int[np.ndarray, "n"]
    lower: Float[np.ndarray, "n"]
    upper: Float[np.ndarray, "n"]

    @property
    def tolerance(self) -> Float[np.ndarray, "n"]:
        """−ln(1 − (p_A − p_B)/2). A node is safe while −ln P(no fake node reaches it) stays below this."""
        return np.asarray(-np.log1p(-(self.lower - self.upper) / 2))


def vote_bounds(
    votes: Int[np.ndarray, "n classes"], confidence: float = CertifyConfig.confidence
) -> VoteBounds:
    """Clopper and Pearson's bounds on the chances of each node's two commonest classes.

    The votes also choose those classes, so the error is divided among both bounds of every class.

    Args:
      votes: from `count_votes`.
      confidence: the chance that one node's bounds hold.

    Returns:
      Each node's prediction and its two bounds.

    Examples:
      >>> vote_bounds(np.array([[1000, 0], [510, 490]])).classes.tolist()
      [0, -1]
    """
    if not 0 < confidence < 1:
        raise InputError(f"`confidence={confidence}` is out of range; it must lie between 0 and 1")
    error, total = (1 - confidence) / (2 * votes.shape[1]), votes.sum(1)
    second, first = np.sort(votes, 1)[:, -2:].T
    lower, upper = (
        betaincinv(first, total - first + 1, error),
        betaincinv(second + 1, total - second, 1 - error),
    )
    return VoteBounds(np.where(lower > upper, votes.argmax(1), ABSTAIN), lower, upper)


def injection_radii(bounds: VoteBounds, noise: BiSmoothing, edges_per_fake: int) -> Int[np.ndarray, "n"]:
    """The most fake nodes, with any features, against which each node's smoothed prediction is certified.

    All ρ fake nodes are cut off with a chance p̃ ≥ (p_n + (1 − p_n) q^τ)^ρ, where 1 − q = (1 − p_e)(1 − p_n).
    Only the other samples can change their vote, so a node is safe if 2 (1 − p̃) < p_A − p_B.

    Args:
      bounds: from the votes under `noise`.
      noise: the bi-smoothing.
      edges_per_fake: τ, the most edges of one fake node.

    Returns:
      A number of fake nodes for each node, and −1 where the smoothed classifier abstains.

    Examples:
      >>> sure = VoteBounds(np.zeros(1, int), lower=np.ones(1), upper=np.zeros(1))
      >>> injection_radii(sure, BiSmoothing(0.8, 0.9), edges_per_fake=5).tolist()
      [71]
    """
    check_counts(1, edges_per_fake=edges_per_fake)
    alive = 1 - noise.node_deletion
    reaches = alive * (1 - (1 - (1 - noise.edge_deletion) * alive) ** edges_per_fake)
    cost = -math.log1p(-reaches) if reaches < 1 else math.inf
    return np.where(
        bounds.classes == ABSTAIN, ABSTAIN, (np.ceil(bounds.tolerance / cost) - 1).clip(0)
    ).astype(int)


def certifies_flips(
    bounds: VoteBounds, noise: SparseSmoothing, added: int, deleted: int
) -> Bool[np.ndarray, "n"]:
    """Whether each node's smoothed prediction is certified against edge flips (Bojchevski et al. 2020).

    The worst classifier with these votes gives the winner the samples that the attack makes least likely,
    and the runner-up those that it makes most likely. A node is safe if the winner leads even then.

    Args:
      bounds: from the votes under `noise`.
      noise: the sparse smoothing.
      added: the most edges that the attacker adds.
      deleted: the most that it deletes as well.

    Returns:
      True for each certified node.

    Examples:
      >>> bounds = VoteBounds(np.zeros(2, int), lower=np.array([0.69, 0.7]), upper=np.array([0.31, 0.3]))
      >>> certifies_flips(bounds, SparseSmoothing(0.6, 0.01), added=0, deleted=1).tolist()
      [False, True]
    """
    from scipy.stats import binom  # Slow to import.

    check_counts(0, added=added, deleted=deleted)

    def masses(at_added: float, at_deleted: float) -> np.ndarray:
        """P(a sample differs from the clean graph at fewer than q of the attacked pairs), for each q."""
        laws = (
            binom.pmf(range(count + 1), count, p) for count, p in ((added, at_added), (deleted, at_deleted))
        )
        return np.append(0, np.convolve(*laws).cumsum())

    clean = masses(noise.edge_addition, noise.edge_deletion)
    attacked = masses(1 - noise.edge_deletion, 1 - noise.edge_addition)
    least, most = np.interp(bounds.lower, clean, attacked), 1 - np.interp(1 - bounds.upper, clean, attacked)
    return np.asarray((bounds.classes != ABSTAIN) & (least > most))
