"""The defences by name, and their settings."""

import dataclasses

from jgraphatk.settings.config import Config, method_setting, setting
from jgraphatk.settings.methods import Method

DEFENSES = {
    "none": Method("jgraphatk.defenses.defense:Defense", "no defence"),
    "purify": Method(
        "jgraphatk.defenses.purify:purify",
        "swap the least similar training edges for the most similar non-edges",
        {"defense_rate": 0.02},
    ),
    "noise": Method(
        "jgraphatk.defenses.noise:noise", "perturb feature entries at inference", {"defense_rate": 0.1}
    ),
    "jaccard": Method(
        "jgraphatk.defenses.pruning:jaccard",
        "delete edges whose ends share almost no features",
        {"similarity_threshold": 0.01},
    ),
    "prune": Method(
        "jgraphatk.defenses.pruning:prune", "delete edges of low cosine", {"similarity_threshold": 0.1}
    ),
    "rdlf": Method(
        "jgraphatk.defenses.rdlf:rdlf",
        "fuse models that each lose some random edges",
        {"defense_rate": 0.01, "ensemble_size": 5},
    ),
    "screen": Method(
        "jgraphatk.defenses.screen:screen",
        "cut off the nodes that the default detector flags",
        {"screen_threshold": 3.5},
    ),
}

LINK_DEFENSES = DEFENSES | {
    "robust": Method(
        "jgraphatk.defenses.robust:robust",
        "the lowest link score over leaving neighbours out",
        {"neighbor_groups": 16},
    ),
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class DefenseConfig(Config):
    """The settings of the defence, for both tasks."""

    defense: str = method_setting(DEFENSES, "the defence", "defense")
    defense_rate: float | None = setting(
        None, "the share of edges or feature entries that are changed", "defense", low=0, high=0.5
    )
    similarity_threshold: float | None = setting(
        None, "the similarity under which an edge is deleted", "defense", low=-1, high=1
    )
    ensemble_size: int | None = setting(None, "the number of fused models", "defense", low=1, high=100)
    screen_threshold: float | None = setting(
        None, "the detector's score above which a node is cut off", "defense", low=0
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class LinkDefenseConfig(DefenseConfig):
    """The settings of the defence, with those that only link predictors have."""

    defense: str = method_setting(LINK_DEFENSES, "the defence", "defense")
    neighbor_groups: int | None = setting(
        None, "groups of nodes that are left out in turn", "defense", low=2, high=1024
    )
