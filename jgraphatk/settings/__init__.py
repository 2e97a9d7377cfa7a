"""Frozen configs and the tables of method names. Nothing here imports JAX or NumPy."""

from jgraphatk.settings.backdoor import BackdoorConfig
from jgraphatk.settings.data import DataConfig
from jgraphatk.settings.inject import InjectConfig
from jgraphatk.settings.training import LINK_SCHEDULE, NODE_SCHEDULE, Schedule
from jgraphatk.settings.trial import TrialConfig

TASKS: dict[str, type[TrialConfig]] = {config.task: config for config in (BackdoorConfig, InjectConfig)}

__all__ = [
    "LINK_SCHEDULE",
    "NODE_SCHEDULE",
    "TASKS",
    "BackdoorConfig",
    "DataConfig",
    "InjectConfig",
    "Schedule",
    "TrialConfig",
]
