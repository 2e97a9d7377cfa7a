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

NODE_BACKDOOR_DEFENSES = DEFENSES | {
    "prune_ld": Method(
        "jgraphatk.defenses.pruning:prune_ld",
        "prune, and drop the labels of a deleted edge's ends",
        DEFENSES["prune"].defaults,
    ),
    "od": Method(
        "jgraphatk.defenses.outliers:od",
        "train without the edges of the nodes that an autoencoder fits worst",
        {"outlier_share": 0.03},
    ),
    "rigbd": Method(
        "jgraphatk.defenses.rigbd:rigbd",
        "unlearn the labels whose predictions hang on single edges",
        {"edge_drop": 0.5, "drop_rounds": 20},
    ),
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class DefenseConfig(Config):
    """The settings of the defence, for all tasks."""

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


@dataclasses.dataclass(frozen=True, kw_only=True)
class NodeBackdoorDefenseConfig(DefenseConfig):
    """The settings of the defence, with those of the defences against backdoors in a node classifier."""

    defense: str = method_setting(NODE_BACKDOOR_DEFENSES, "the defence", "defense")
    outlier_share: float | None = setting(
        None, "the share of the nodes that lose their edges", "defense", low=0, high=0.5
    )
    edge_drop: float | None = setting(
        None, "the chance that a round drops an edge", "defense", low=0.01, high=0.99
    )
    drop_rounds: int | None = setting(None, "rounds of dropping edges", "defense", low=1, high=1000)
