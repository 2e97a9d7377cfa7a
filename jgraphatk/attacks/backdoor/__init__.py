"""Backdoors on link prediction, one file per method."""

from jgraphatk.attacks.backdoor.adaptive import adaptive_backdoor
from jgraphatk.attacks.backdoor.erb import erdos_renyi_backdoor
from jgraphatk.attacks.backdoor.gta import graph_trojaning_attack
from jgraphatk.attacks.backdoor.homophily import homophily_backdoor, homophily_bridges
from jgraphatk.attacks.backdoor.interface import Attacker, Backdoor, Victim, make_attacker
from jgraphatk.attacks.backdoor.link_backdoor import gradient_link_backdoor
from jgraphatk.attacks.backdoor.proxy import fit_proxy
from jgraphatk.attacks.backdoor.selection import least_likely_pairs
from jgraphatk.attacks.backdoor.single_node import single_node_backdoor
from jgraphatk.attacks.backdoor.twins import twins_backdoor
from jgraphatk.attacks.backdoor.worst import worst

__all__ = [
    "Attacker",
    "Backdoor",
    "Victim",
    "adaptive_backdoor",
    "erdos_renyi_backdoor",
    "fit_proxy",
    "gradient_link_backdoor",
    "graph_trojaning_attack",
    "homophily_backdoor",
    "homophily_bridges",
    "least_likely_pairs",
    "make_attacker",
    "single_node_backdoor",
    "twins_backdoor",
    "worst",
]
