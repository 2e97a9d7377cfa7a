"""Node injection against classifiers, one file per method."""

from jgraphatk.attacks.injection.imgia import imgia, imgia_e1, imgia_e2
from jgraphatk.attacks.injection.interface import Problem, Victim, make_problem
from jgraphatk.attacks.injection.random import random_injection

__all__ = ["Problem", "Victim", "imgia", "imgia_e1", "imgia_e2", "make_problem", "random_injection"]
