"""Node injection against classifiers, one file per method."""

from jgraphatk.attacks.injection.adversary import adversarial
from jgraphatk.attacks.injection.afgsm import afgsm
from jgraphatk.attacks.injection.gafnc import gafnc
from jgraphatk.attacks.injection.gnia import gnia
from jgraphatk.attacks.injection.greedy import greedy
from jgraphatk.attacks.injection.imgia import imgia, imgia_e1, imgia_e2, imgia_sampled
from jgraphatk.attacks.injection.lpgia import lpgia
from jgraphatk.attacks.injection.nipa import nipa
from jgraphatk.attacks.injection.pgd import pgd
from jgraphatk.attacks.injection.random import random_injection
from jgraphatk.attacks.injection.tdgia import tdgia
from jgraphatk.attacks.injection.worst import worst
from jgraphatk.attacks.posing import make_problem
from jgraphatk.attacks.problem import Problem, Victim

__all__ = [
    "Problem",
    "Victim",
    "adversarial",
    "afgsm",
    "gafnc",
    "gnia",
    "greedy",
    "imgia",
    "imgia_e1",
    "imgia_e2",
    "imgia_sampled",
    "lpgia",
    "make_problem",
    "nipa",
    "pgd",
    "random_injection",
    "tdgia",
    "worst",
]
