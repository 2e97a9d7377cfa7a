"""Certificates by randomised smoothing: proofs that no attack within a budget changes a prediction."""

from jgraphatk.certificates.collective import collective_certificate
from jgraphatk.certificates.noise import BiSmoothing, SparseSmoothing
from jgraphatk.certificates.radii import VoteBounds, certifies_flips, injection_radii, vote_bounds
from jgraphatk.certificates.votes import count_votes

__all__ = [
    "BiSmoothing",
    "SparseSmoothing",
    "VoteBounds",
    "certifies_flips",
    "collective_certificate",
    "count_votes",
    "injection_radii",
    "vote_bounds",
]
