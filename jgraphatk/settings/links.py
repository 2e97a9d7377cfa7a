"""What the tasks that attack a link predictor share: the models by name, and their settings."""

import dataclasses

from jgraphatk.settings.config import method_setting, setting
from jgraphatk.settings.defenses import LinkDefenseConfig
from jgraphatk.settings.methods import Method, is_import_path
from jgraphatk.settings.tasks import Chance
from jgraphatk.settings.training import LINK_SCHEDULE
from jgraphatk.settings.trial import TrialConfig, schedule_setting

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
class LinkConfig(LinkDefenseConfig, TrialConfig):
    """The victim and its training. A task adds attacks and a budget."""

    predicts = "links"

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


GUESSING = Chance("AUC", "auc_clean", 0.5, "guessing")
