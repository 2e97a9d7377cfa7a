"""GAE and VGAE (Kipf and Welling 2016), ARGA and ARVGA (Pan et al. 2018): one model with two switches."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from jgraphatk.graph import GraphLike, to_arrays
from jgraphatk.models.decoders import DotDecoder
from jgraphatk.models.networks import NetworkFactory, gcn_encoder
from jgraphatk.models.noise import normal_noise
from jgraphatk.settings.methods import preset
from jgraphatk.sparse import Operator

EMBEDDING_WIDTH = 64
MAX_LOG_STD = 10.0


def gaussian_kl(mean: Float[Array, "n width"], log_std: Float[Array, "n width"]) -> Float[Array, "n"]:
    """KL(N(μ, σ²) ‖ N(0, I)) = ½ Σ (μ² + σ² − 1 − 2 log σ), per node."""
    return 0.5 * (mean**2 + jnp.exp(log_std) ** 2 - 1 - 2 * log_std).sum(1)


class Autoencoder(nn.Module):
    """An encoder and a decoder.

    Attributes:
      variational: the encoder's outputs are μ and log σ side by side. Training samples from them and
        pays mean KL / n; evaluation uses μ.
      adversarial: training also makes the embeddings fool a discriminator that knows N(0, I).
    """

    encoder: nn.Module
    decoder: nn.Module
    variational: bool
    adversarial: bool

    def __call__(self, graph: GraphLike, pairs: Operator) -> Float[Array, "slots"]:
        """The logits of the stored entries of `pairs`."""
        embeddings = self.encode(graph)
        return self.decode(embeddings, embeddings, pairs)

    def encode(self, graph: GraphLike, train: bool = False) -> Float[Array, "n width"]:
        """The embeddings Z."""
        arrays = to_arrays(graph)
        outputs = self.encoder(arrays, train)
        if not self.variational:
            return outputs
        mean, log_std = jnp.split(outputs, 2, axis=1)
        if not train:
            return mean
        log_std = jnp.minimum(log_std, MAX_LOG_STD)
        self.sow("losses", "kl", arrays.mean_over_nodes(gaussian_kl(mean, log_std)) / arrays.is_node.sum())
        return mean + normal_noise(self.make_rng("dropout"), mean.shape) * jnp.exp(log_std)

    def decode(
        self, left: Float[Array, "rows width"], right: Float[Array, "columns width"], pairs: Operator
    ) -> Float[Array, "slots"]:
        """The logit of a link between left[i] and right[j] for every stored entry (i, j) of `pairs`."""
        return self.decoder(left, right, pairs)


def autoencoder(
    encoder: NetworkFactory = gcn_encoder,
    decoder: nn.Module | None = None,
    *,
    variational: bool = False,
    adversarial: bool = False,
    width: int = EMBEDDING_WIDTH,
) -> Autoencoder:
    """An autoencoder with embeddings of `width`; the decoder is the inner product unless given."""
    outputs = 2 * width if variational else width
    return Autoencoder(encoder(outputs), decoder or DotDecoder(), variational, adversarial)


gae = preset(autoencoder, "GAE: Z = encoder(X, A), and a link has the probability σ(decoder(z_u, z_v)).")
vgae = preset(autoencoder, "VGAE: Z ~ N(μ, σ²), and the loss gains KL(Z ‖ N(0, I)) / n.", variational=True)
arga = preset(autoencoder, "ARGA: a GAE whose loss gains −mean log σ(D(Z)).", adversarial=True)
arvga = preset(autoencoder, "ARVGA: a VGAE with ARGA's discriminator.", variational=True, adversarial=True)
