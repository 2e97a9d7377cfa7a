"""The decorator of injection attacks."""

from jgraphatk.attacks.problem import Attack, compile_attack
from jgraphatk.settings import InjectConfig


def attack(function: Attack) -> Attack:
    """`compile_attack` for a function whose keywords are settings of `inject`."""
    return compile_attack(InjectConfig, function)
