"""Flax layers, networks, decoders and autoencoders."""

from jgraphatk.models.autoencoder import Autoencoder, arga, arvga, gae, vgae
from jgraphatk.models.decoders import DotDecoder, MlpDecoder
from jgraphatk.models.layers import normalize
from jgraphatk.models.networks import Sgc, gat, gat_encoder, gcn, gcn_encoder, sage, sage_encoder

__all__ = [
    "Autoencoder",
    "DotDecoder",
    "MlpDecoder",
    "Sgc",
    "arga",
    "arvga",
    "gae",
    "gat",
    "gat_encoder",
    "gcn",
    "gcn_encoder",
    "normalize",
    "sage",
    "sage_encoder",
    "vgae",
]
