"""The defences by name, and their settings."""

import dataclasses

from jgraphatk.settings.config import Config, method_setting
from jgraphatk.settings.methods import Method

DEFENSES = {
    "none": Method("jgraphatk.defenses.defense:Defense", "no defence"),
}

LINK_DEFENSES = DEFENSES | {}


@dataclasses.dataclass(frozen=True, kw_only=True)
class DefenseConfig(Config):
    """The settings of the defence, for both tasks."""

    defense: str = method_setting(DEFENSES, "the defence", "defense")
