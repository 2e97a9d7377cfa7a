"""Flax layers, networks, decoders and autoencoders."""

from jgraphatk.models.autoencoder import Autoencoder, arga, arvga, gae, vgae
from jgraphatk.models.bounded import Bounded
from jgraphatk.models.decoders import DotDecoder, MlpDecoder
from jgraphatk.models.gnn_guard import GnnGuard
from jgraphatk.models.networks import Sgc, gat, gat_encoder, gcn, gcn_encoder, mlp, sage, sage_encoder
from jgraphatk.models.propagation import Appnp, GprGnn
from jgraphatk.models.rgat import Rgat
from jgraphatk.models.robust_gcn import RobustGcn
from jgraphatk.models.soft_median import SoftMedian

__all__ = [
    "Appnp",
    "Autoencoder",
    "Bounded",
    "DotDecoder",
    "GnnGuard",
    "GprGnn",
    "MlpDecoder",
    "Rgat",
    "RobustGcn",
    "Sgc",
    "SoftMedian",
    "arga",
    "arvga",
    "gae",
    "gat",
    "gat_encoder",
    "gcn",
    "gcn_encoder",
    "mlp",
    "sage",
    "sage_encoder",
    "vgae",
]
