"""GAE and VGAE (Kipf and Welling 2016), ARGA and ARVGA (Pan et al. 2018): one model with two switches."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from jgraphatk.errors import SettingError
from jgraphatk.graph import GraphLike, to_arrays
from jgraphatk.models.decoders import DotDecoder
from jgraphatk.models.networks import NetworkFactory, gcn_encoder
from jgraphatk.models.noise import normal_noise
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


def gae(
    encoder: NetworkFactory = gcn_encoder, decoder: nn.Module | None = None, width: int = EMBEDDING_WIDTH
) -> Autoencoder:
    """The graph autoencoder (Kipf and Welling 2016).

    Z = encoder(X, A), and a link has the probability σ(decoder(z_u, z_v)).

    Args:
      encoder: makes the encoder from its number of outputs.
      decoder: scores pairs of embeddings; None is the inner product.
      width: of the embeddings.

    Returns:
      A Flax module for `fit_links`.

    Examples:
      >>> from jgraphatk.models import MlpDecoder, sage_encoder
      >>> gae(sage_encoder, MlpDecoder(), width=16).encoder.outputs
      16
    """
    return _autoencoder(encoder, decoder, width, variational=False, adversarial=False)


def vgae(
    encoder: NetworkFactory = gcn_encoder, decoder: nn.Module | None = None, width: int = EMBEDDING_WIDTH
) -> Autoencoder:
    """The variational graph autoencoder (Kipf and Welling 2016).

    Training draws Z from N(μ, σ²), and the loss gains KL(Z ‖ N(0, I)) / n. Evaluation uses μ.

    Args:
      encoder: makes the encoder from its number of outputs, which is twice `width`.
      decoder: scores pairs of embeddings; None is the inner product.
      width: of the embeddings.

    Returns:
      A Flax module for `fit_links`.
    """
    return _autoencoder(encoder, decoder, width, variational=True, adversarial=False)


def arga(
    encoder: NetworkFactory = gcn_encoder, decoder: nn.Module | None = None, width: int = EMBEDDING_WIDTH
) -> Autoencoder:
    """The adversarially regularised graph autoencoder (Pan et al. 2018).

    It is a `gae` whose loss gains −mean log σ(D(Z)), where D learns to tell Z from draws of N(0, I).

    Args:
      encoder: makes the encoder from its number of outputs.
      decoder: scores pairs of embeddings; None is the inner product.
      width: of the embeddings.

    Returns:
      A Flax module for `fit_links`.
    """
    return _autoencoder(encoder, decoder, width, variational=False, adversarial=True)


def arvga(
    encoder: NetworkFactory = gcn_encoder, decoder: nn.Module | None = None, width: int = EMBEDDING_WIDTH
) -> Autoencoder:
    """The adversarially regularised `vgae` (Pan et al. 2018), with the discriminator of `arga`.

    Args:
      encoder: makes the encoder from its number of outputs, which is twice `width`.
      decoder: scores pairs of embeddings; None is the inner product.
      width: of the embeddings.

    Returns:
      A Flax module for `fit_links`.
    """
    return _autoencoder(encoder, decoder, width, variational=True, adversarial=True)


def _autoencoder(
    encoder: NetworkFactory, decoder: nn.Module | None, width: int, variational: bool, adversarial: bool
) -> Autoencoder:
    if isinstance(encoder, nn.Module) or not isinstance(decoder, nn.Module | None):
        raise SettingError(
            "give a function as `encoder` and a module as `decoder`: gae(gat_encoder, MlpDecoder())"
        )
    return Autoencoder(encoder(width * (1 + variational)), decoder or DotDecoder(), variational, adversarial)
