"""Decoders: from two embeddings to the logit of a link, for every stored entry of `pairs`."""

import flax.linen as nn
from jaxtyping import Array, Float

from jgraphatk.sparse import Operator


class Mlp(nn.Module):
    """Dense layers of the given widths with ReLU between them."""

    widths: tuple[int, ...]

    @nn.compact
    def __call__(self, inputs: Float[Array, "rows inputs"]) -> Float[Array, "rows outputs"]:
        for width in self.widths[:-1]:
            inputs = nn.relu(nn.Dense(width)(inputs))
        return nn.Dense(self.widths[-1])(inputs)


class DotDecoder(nn.Module):
    """z_u · z_v."""

    def __call__(
        self, left: Float[Array, "rows width"], right: Float[Array, "columns width"], pairs: Operator
    ) -> Float[Array, "slots"]:
        return pairs.pair_scores(left, right)


class MlpDecoder(nn.Module):
    """MLP(z_u ⊙ z_v) with one hidden layer; the product makes it symmetric in u and v."""

    @nn.compact
    def __call__(
        self, left: Float[Array, "rows width"], right: Float[Array, "columns width"], pairs: Operator
    ) -> Float[Array, "slots"]:
        rows, columns, _ = pairs.entries()
        return Mlp((left.shape[1], 1))(left[rows] * right[columns])[:, 0]
