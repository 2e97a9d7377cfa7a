"""Message-passing layers. Each takes a weighted adjacency, so each can be attacked by gradient."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jgraphatk.sparse import Operator
from jgraphatk.sparse.kernels import pinned

NodeInputs = Operator | Float[Array, "n inputs"]

_MAX_EXPONENT = 30.0


class Layer(nn.Module):
    """Base of layers that map (inputs, adjacency) to `width` numbers per node."""

    width: int

    def linear(self, name: str, inputs: NodeInputs) -> Float[Array, "n width"]:
        """inputs @ W, with a Glorot-initialised W of that name."""
        return inputs @ self.param(name, nn.initializers.glorot_uniform(), (inputs.shape[1], self.width))

    def add_bias(self, outputs: Float[Array, "n width"]) -> Float[Array, "n width"]:
        """outputs + b, with b starting at zero."""
        return outputs + self.param("bias", nn.initializers.zeros, (self.width,))[None]


class LinearLayer(Layer):
    """H W + b, which reads no edge."""

    @nn.compact
    def __call__(self, inputs: NodeInputs, adjacency: Operator) -> Float[Array, "n width"]:
        return self.add_bias(self.linear("kernel", inputs))


class GcnLayer(Layer):
    """Â H W + b (Kipf and Welling 2017)."""

    @nn.compact
    def __call__(self, inputs: NodeInputs, adjacency: Operator) -> Float[Array, "n width"]:
        return self.add_bias(adjacency.normalized() @ self.linear("kernel", inputs))


class SageLayer(Layer):
    """h_i W_self + mean_{j∈N(i)} h_j W + b over all neighbours (Hamilton et al. 2017)."""

    @nn.compact
    def __call__(self, inputs: NodeInputs, adjacency: Operator) -> Float[Array, "n width"]:
        # With weights that sum to less than 1 the mean fades, so it is continuous down to an isolated node.
        neighbours = adjacency @ self.linear("kernel", inputs) / jnp.maximum(adjacency.row_sums(), 1)[:, None]
        return self.add_bias(self.linear("self_kernel", inputs) + neighbours)


class GatLayer(Layer):
    """Σ_j α_ij h_j W + b over A + I, with one head (Veličković et al. 2018).

    α_ij ∝ w_ij exp(LeakyReLU(a·h_i W + a′·h_j W)), where w_ij is the edge's weight.
    """

    @nn.compact
    def __call__(self, inputs: NodeInputs, adjacency: Operator) -> Float[Array, "n width"]:
        messages = self.linear("kernel", inputs)
        attention = self.param("attention", nn.initializers.glorot_uniform(), (self.width, 2))
        as_receiver, as_sender = (messages @ attention).T
        adjacency, as_sender = pinned(adjacency, as_sender)
        looped = adjacency.with_diagonal(1.0)
        rows, columns, _ = looped.entries()
        logits = nn.leaky_relu(as_receiver[rows] + as_sender[columns], 0.2)
        return self.add_bias(attend(looped, logits, messages))


def attend(
    adjacency: Operator, logits: Float[Array, "slots"], messages: Float[Array, "n width"]
) -> Float[Array, "n width"]:
    """Σ_j α_ij m_j, with α_ij ∝ w_ij exp(logit_ij) summing to 1 in each row. A row without edges gets 0."""
    rows, _, weights = adjacency.entries()
    present = jax.lax.stop_gradient(jnp.where(weights > 0, logits, -jnp.inf))
    peaks = jnp.nan_to_num(jax.ops.segment_max(present, rows, adjacency.shape[0]), neginf=0)
    # An absent edge may lie far above its row's peak; the cap keeps 0 × exp finite.
    weighted = adjacency.with_values(weights * jnp.exp(jnp.minimum(logits - peaks[rows], _MAX_EXPONENT)))
    sums = weighted.row_sums()
    return (weighted @ messages) / jnp.where(sums > 0, sums, 1)[:, None]
