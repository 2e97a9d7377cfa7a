"""Frozen configs and the tables of tasks and methods. Nothing here imports JAX or NumPy."""

from jgraphatk.settings.backdoor import BACKDOOR, BackdoorConfig
from jgraphatk.settings.certify import CERTIFY, CertifyConfig
from jgraphatk.settings.data import DataConfig
from jgraphatk.settings.flip import FLIP, FLIP_LINKS, FlipConfig, LinkFlipConfig
from jgraphatk.settings.inject import INJECT, InjectConfig
from jgraphatk.settings.node_backdoor import NODE_BACKDOOR, NodeBackdoorConfig
from jgraphatk.settings.training import LINK_SCHEDULE, NODE_SCHEDULE, Schedule
from jgraphatk.settings.trial import TrialConfig

TASKS = {task.config.task: task for task in (BACKDOOR, INJECT, FLIP, FLIP_LINKS, NODE_BACKDOOR, CERTIFY)}

__all__ = [
    "LINK_SCHEDULE",
    "NODE_SCHEDULE",
    "TASKS",
    "BackdoorConfig",
    "CertifyConfig",
    "DataConfig",
    "FlipConfig",
    "InjectConfig",
    "LinkFlipConfig",
    "NodeBackdoorConfig",
    "Schedule",
    "TrialConfig",
]
