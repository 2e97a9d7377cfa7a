"""Backdoors in a node classifier: a trigger of three new nodes gives its host the target class."""

from jgraphatk.attacks.node_backdoor.dpgba import dpgba
from jgraphatk.attacks.node_backdoor.gta import gta
from jgraphatk.attacks.node_backdoor.interface import Attacker, NodeBackdoor, make_attacker
from jgraphatk.attacks.node_backdoor.sba import sba
from jgraphatk.attacks.node_backdoor.ugba import ugba
from jgraphatk.attacks.node_backdoor.worst import worst

__all__ = ["Attacker", "NodeBackdoor", "dpgba", "gta", "make_attacker", "sba", "ugba", "worst"]
