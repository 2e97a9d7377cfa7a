"""Edge flips between real nodes, against classifiers and link predictors."""

from jgraphatk.attacks.flip.adversary import adversarial
from jgraphatk.attacks.flip.greedy import grbcd
from jgraphatk.attacks.flip.links import make_link_problem
from jgraphatk.attacks.flip.metattack import metattack
from jgraphatk.attacks.flip.nettack import nettack
from jgraphatk.attacks.flip.poisoning import Retraining
from jgraphatk.attacks.flip.prbcd import lrbcd, prbcd
from jgraphatk.attacks.flip.random import dice, random_flips
from jgraphatk.attacks.flip.worst import worst
from jgraphatk.attacks.posing import make_problem

__all__ = [
    "Retraining",
    "adversarial",
    "dice",
    "grbcd",
    "lrbcd",
    "make_link_problem",
    "make_problem",
    "metattack",
    "nettack",
    "prbcd",
    "random_flips",
    "worst",
]
