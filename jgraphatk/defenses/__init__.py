"""Purifiers and detectors, one file per method."""

from jgraphatk.defenses.defense import Defense
from jgraphatk.defenses.detectors import suspicion
from jgraphatk.defenses.suspects import rank_suspects

__all__ = ["Defense", "rank_suspects", "suspicion"]
