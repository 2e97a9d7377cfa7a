"""Purifiers and detectors, one file per method."""

from jgraphatk.defenses.defense import Defense

__all__ = ["Defense"]
