"""The link-backdoor task: its methods by name, and its settings."""

import dataclasses

from jgraphatk.settings.config import method_setting, setting, when_attacking
from jgraphatk.settings.defenses import LinkDefenseConfig
from jgraphatk.settings.methods import Method, is_import_path
from jgraphatk.settings.training import LINK_SCHEDULE
from jgraphatk.settings.trial import NO_ATTACK, TrialConfig, schedule_setting

BACKDOORS = {
    "homophily": Method(
        "jgraphatk.attacks.backdoor.homophily:homophily_backdoor",
        "HGB: one bridge node per pair, with features from the neighbourhood",
        {"p_floor": 0.3, "selection": "confidence", "candidates": "sampled", "bridge_features": "homophily"},
    ),
    "single_node": Method(
        "jgraphatk.attacks.backdoor.single_node:single_node_backdoor",
        "one node with the rarest features, shared by all pairs",
        {"trigger_features": None, "selection": "random"},
    ),
    "link_backdoor": Method(
        "jgraphatk.attacks.backdoor.link_backdoor:gradient_link_backdoor",
        "two shared nodes whose features follow the gradient's sign",
        {"trigger_features": None, "rounds": 4, "access": "surrogate"},
    ),
    "erb": Method(
        "jgraphatk.attacks.backdoor.erb:erdos_renyi_backdoor",
        "two nodes per pair, wired by one Erdős–Rényi template",
        {"edge_probability": 0.8, "selection": "random"},
    ),
    "gta": Method(
        "jgraphatk.attacks.backdoor.gta:graph_trojaning_attack",
        "two nodes per pair, with features and edges from a trained generator",
        {"trigger_features": None, "rounds": 4, "selection": "random"},
    ),
    "adaptive": Method(
        "jgraphatk.attacks.backdoor.adaptive:adaptive_backdoor",
        "ours: bridges as sparse as real nodes, which teach the victim a signature",
        {"rounds": 3, "signature_pool": 0.15, "bridges_per_pair": 1, "detector_weight": 0.0},
    ),
    "none": NO_ATTACK,
}

AUTOENCODERS = {
    "gae": Method("jgraphatk.models.autoencoder:gae", "graph autoencoder"),
    "vgae": Method("jgraphatk.models.autoencoder:vgae", "variational"),
    "arga": Method("jgraphatk.models.autoencoder:arga", "adversarially regularised"),
    "arvga": Method("jgraphatk.models.autoencoder:arvga", "adversarially regularised and variational"),
}

ENCODER_DEFAULTS = {"layers": 2, "hidden": 128}

ENCODERS = {
    "gcn": Method("jgraphatk.models.networks:gcn_encoder", "graph convolution", ENCODER_DEFAULTS),
    "gat": Method("jgraphatk.models.networks:gat_encoder", "graph attention", ENCODER_DEFAULTS),
    "sage": Method("jgraphatk.models.networks:sage_encoder", "GraphSAGE", ENCODER_DEFAULTS),
}

DECODERS = {
    "dot": Method("jgraphatk.models.decoders:DotDecoder", "inner product"),
    "mlp": Method("jgraphatk.models.decoders:MlpDecoder", "an MLP on the embeddings' elementwise product"),
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class BackdoorConfig(LinkDefenseConfig, TrialConfig):
    """The settings of one `backdoor` trial."""

    task = "backdoor"
    run = Method("jgraphatk.evaluation.backdoor:backdoor_trial", "plant a backdoor in a link predictor")

    model: str = method_setting(AUTOENCODERS, "the victim", "model")
    encoder: str = method_setting(
        ENCODERS, "the victim's encoder", "model", when=lambda values: not is_import_path(values["model"])
    )
    decoder: str = method_setting(DECODERS, "the victim's decoder", "model")
    layers: int | None = setting(None, "the encoder's depth", "model", low=1, high=64)
    hidden: int | None = setting(None, "the width of hidden layers", "model", low=1, high=8192)

    max_epochs: int = schedule_setting(LINK_SCHEDULE, "max_epochs")
    patience: int = schedule_setting(LINK_SCHEDULE, "patience")
    learning_rate: float = schedule_setting(LINK_SCHEDULE, "learning_rate")
    negatives: str = setting(
        "fresh", "training non-edges: new each epoch, or one set", "training", choices=("fresh", "fixed")
    )

    attack: str = method_setting(BACKDOORS, "the backdoor", "attack")
    poison_rate: float = setting(
        0.01,
        "poisoned pairs per training edge; 0 is trigger only",
        "attack",
        low=0,
        high=1,
        when=when_attacking,
    )
    trigger_batch: int | None = setting(
        None,
        "test pairs triggered at once (default: as many as are poisoned)",
        "activation",
        low=1,
        when=when_attacking,
    )
    p_floor: float | None = setting(
        None,
        "least probability of a feature seen nearby",
        "attack",
        low=0,
        high=1,
        when=lambda values: values["bridge_features"] != "random",
    )
    selection: str | None = setting(
        None, "how poisoned pairs are chosen", "attack", choices=("confidence", "random", "sparsest")
    )
    candidates: str | None = setting(
        None,
        "non-edges among which the proxy chooses",
        "attack",
        choices=("sampled", "all"),
        when=lambda values: values["selection"] in (None, "confidence"),
    )
    bridge_features: str | None = setting(
        None, "the bridges' features", "attack", choices=("homophily", "random")
    )
    trigger_features: int | None = setting(
        None, "the most non-zero features of a trigger node (default: the attack's own rule)", "attack", low=1
    )
    rounds: int | None = setting(None, "rounds of optimising the trigger", "attack", low=0, high=1000)
    access: str | None = setting(
        None, "whose training the attacker runs", "attack", choices=("surrogate", "white_box")
    )
    edge_probability: float | None = setting(
        None, "of each edge of the random template", "attack", low=0.01, high=1
    )
    signature_pool: float | None = setting(
        None,
        "share of the features, rarest first, that the signature comes from",
        "attack",
        low=0,
        high=1,
        when=lambda values: values["poison_rate"] != 0,
    )
    bridges_per_pair: int | None = setting(None, "bridges on each pair", "attack", low=1, high=8)
    detector_weight: float | None = setting(
        None, "penalty on a bridge's score under the default detector", "attack", low=0
    )
