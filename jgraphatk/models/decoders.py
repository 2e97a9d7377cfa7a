"""Decoders: from two embeddings to the logit of a link, for every stored entry of `pairs`."""

import flax.linen as nn
import jax
from jaxtyping import Array, Float

from jgraphatk.sparse import Operator
from jgraphatk.sparse.devices import tile_size
from jgraphatk.sparse.kernels import as_tiles, gather

_TILE_PAIRS = 2**13, 2**20


class DotDecoder(nn.Module):
    """The inner product z_u · z_v (Kipf and Welling 2016). It has no parameters.

    It is called with the embeddings of the left and right ends and an `Operator` of pairs, and returns a
    logit for each stored entry.
    """

    def __call__(
        self, left: Float[Array, "rows width"], right: Float[Array, "columns width"], pairs: Operator
    ) -> Float[Array, "slots"]:
        return pairs.pair_scores(left, right)


class MlpDecoder(nn.Module):
    """ReLU((z_u ⊙ z_v) W + b) w + c, with a hidden layer as wide as the embeddings.

    The elementwise product makes it symmetric in u and v. It is called like `DotDecoder`.
    """

    @nn.compact
    def __call__(
        self, left: Float[Array, "rows width"], right: Float[Array, "columns width"], pairs: Operator
    ) -> Float[Array, "slots"]:
        width, (rows, columns, _) = left.shape[1], pairs.entries()
        kernel = self.param("kernel", nn.initializers.lecun_normal(), (width, width))
        bias = self.param("bias", nn.initializers.zeros, (1, width))
        readout = self.param("readout", nn.initializers.normal(width**-0.5), (width,))
        offset = self.param("offset", nn.initializers.zeros, ())

        # A tile at a time, and again in the backward pass, so that no pairs × width array is held.
        @jax.checkpoint
        def score(ends: tuple[Array, Array]) -> Array:
            return nn.relu((gather(left, ends[0]) * gather(right, ends[1])) @ kernel + bias) @ readout

        tiled = tuple(as_tiles(ends, tile_size(*_TILE_PAIRS)) for ends in (rows, columns))
        return jax.lax.map(score, tiled).ravel()[: len(rows)] + offset
