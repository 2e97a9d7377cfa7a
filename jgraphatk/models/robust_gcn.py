"""RobustGCN (Zhu et al. 2019): each node is a Gaussian, and uncertain neighbours count for less."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from jgraphatk.graph import GraphArrays, GraphLike, to_arrays
from jgraphatk.models.layers import Layer, NodeInputs
from jgraphatk.models.networks import Network
from jgraphatk.models.noise import Dropout, normal_noise
from jgraphatk.sparse import Operator

KL_WEIGHT = 5e-4
L2_WEIGHT = 5e-4
LEAST_VARIANCE = 1e-8

Gaussians = tuple[Float[Array, "n width"], Float[Array, "n width"]]  # Means and variances.


class GaussianLayer(Layer):
    """μ ← ELU(μ W_μ) and v ← ReLU(v W_v); then μ ← Â (μ ⊙ a) and v ← D⁻¹ (A + I) D⁻¹ (v ⊙ a²), a = exp(−v).

    Attributes:
      penalized: sow Σ_nodes mean_units KL(N(μ, v) ‖ N(0, 1)) and ‖W_μ‖² + ‖W_v‖², with their weights.
    """

    penalized: bool = False

    @nn.compact
    def __call__(self, means: NodeInputs, variances: NodeInputs, graph: GraphArrays) -> Gaussians:
        mean = nn.elu(self.linear("mean_kernel", means))
        variance = nn.relu(self.linear("variance_kernel", variances))
        if self.penalized:
            kl = 0.5 * (mean**2 + variance - jnp.log(variance + LEAST_VARIANCE)).mean(1)
            squares = sum((kernel**2).sum() for kernel in self.variables["params"].values())
            self.sow("losses", "penalty", KL_WEIGHT * kl.sum(where=graph.is_node) + L2_WEIGHT * squares)
        attention = jnp.exp(-variance)
        inverse_degrees = 1 / (graph.adjacency.row_sums() + 1)[:, None]
        spread = graph.adjacency.with_diagonal(1.0) @ (inverse_degrees * variance * attention**2)
        return graph.adjacency.normalized() @ (mean * attention), inverse_degrees * spread


class RobustGcn(Network):
    """RobustGCN (Zhu et al. 2019), in DeepRobust's form: a stack of `GaussianLayer`s.

    Training samples the logits from the last layer's Gaussians, and evaluation takes their means.

    Attributes:
      outputs: the number of classes.
      hidden: the width of the hidden layers.
      layers: the depth.
      dropout: the share of each layer's inputs that training drops.
    """

    dropout: float = 0.6

    @nn.compact
    def __call__(self, graph: GraphLike, train: bool = False) -> Float[Array, "n outputs"]:
        arrays, drop = to_arrays(graph), Dropout(self.dropout)
        features: Operator = arrays.features
        if train:
            features = features.with_values(drop(features.entries().values, train))
        inputs: tuple[NodeInputs, NodeInputs] = features, features
        for index, width in enumerate(self.widths):
            mean, variance = GaussianLayer(width, index == 0, name=f"layer_{index}")(*inputs, arrays)
            inputs = drop(mean, train), drop(variance, train)
        if not train:
            return mean
        noise = normal_noise(self.make_rng("dropout"), mean.shape)
        return mean + noise * jnp.sqrt(variance + LEAST_VARIANCE)
