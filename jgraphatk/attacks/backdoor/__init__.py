"""Backdoors on link prediction, one file per method."""

from jgraphatk.attacks.backdoor.homophily import homophily_backdoor, homophily_bridges
from jgraphatk.attacks.backdoor.interface import Attacker, Backdoor, fit_proxy, make_attacker
from jgraphatk.attacks.backdoor.selection import least_likely_pairs

__all__ = [
    "Attacker",
    "Backdoor",
    "fit_proxy",
    "homophily_backdoor",
    "homophily_bridges",
    "least_likely_pairs",
    "make_attacker",
]
