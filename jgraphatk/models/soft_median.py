"""Soft Median (Geisler et al., NeurIPS 2021): a GCN that discounts the neighbours far from their median."""

import math
from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jgraphatk.graph import GraphLike, to_arrays
from jgraphatk.models.layers import Layer, NodeInputs, attend
from jgraphatk.models.networks import Network, Stack
from jgraphatk.sparse import Entries, Operator
from jgraphatk.sparse.norms import TINY, flat_entries, quotient, root

_BISECTIONS = 14
_HALF = 0.5 - 1e-6  # Rounding must not decide between two halves of equal weight.


def weighted_medians(
    entries: Entries, values: Float[Array, "slots width"], height: int
) -> Float[Array, "height width"]:
    """For each row and coordinate, the least of its entries' values that has half the weight at or below it.

    It is found by bisection, as a sort takes ten times as long. So it may be a value that lies above the
    median by up to 2⁻¹⁴ of the row's range. The gradient goes to that value, and not to the weights.
    """
    rows, weights = entries.rows, jax.lax.stop_gradient(entries.values)[:, None]
    fixed = jax.lax.stop_gradient(values)

    def total(parts: Array) -> Array:
        return jax.ops.segment_sum(parts, rows, height)

    def greatest(parts: Array, where: Array | bool = True) -> Array:
        return jax.ops.segment_max(jnp.where((weights > 0) & where, parts, -jnp.inf), rows, height)

    def halve(_: Array, ends: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = (ends[0] + ends[1]) / 2
        is_above = total(weights * (fixed <= middle[rows])) >= _HALF * total(weights)
        return jnp.where(is_above, ends[0], middle), jnp.where(is_above, middle, ends[1])

    _, high = jax.lax.fori_loop(0, _BISECTIONS, halve, (-greatest(-fixed), greatest(fixed)))
    shares = weights * (fixed == greatest(fixed, fixed <= high[rows])[rows])
    return quotient(total(shares * values), total(shares))


class _SoftMedianLayer(Layer):
    temperature: float

    @nn.compact
    def __call__(self, inputs: NodeInputs, adjacency: Operator) -> Float[Array, "n width"]:
        messages, normalized = self.linear("kernel", inputs), adjacency.normalized()
        entries = flat_entries(normalized)
        sent = messages[entries.columns]
        medians = weighted_medians(entries, sent, len(messages))
        distances = root(jnp.square(sent - medians[entries.rows]).sum(1), TINY)
        means = attend(normalized, -distances / (self.temperature * math.sqrt(self.width)), messages)
        return self.add_bias(normalized.row_sums()[:, None] * means)


class SoftMedian(Network):
    """A GCN in which a message h_j counts by Â_ij exp(−‖h_j − m_i‖ / (τ √width)), scaled to Â's row sums.

    Here m_i is the weighted median, in each coordinate, of the messages that node i gets. Called as
    `network(graph, train)`, it returns a row of logits per node. The graph is not diffused first.

    Attributes:
      outputs: the number of classes.
      hidden: the width of all layers but the last.
      layers: the number of layers.
      dropout: the share of hidden units that training drops.
      temperature: τ. A large one gives back the GCN.
    """

    temperature: float = 0.5

    is_slow: ClassVar[bool] = True

    @nn.compact
    def __call__(self, graph: GraphLike, train: bool = False) -> Float[Array, "n outputs"]:
        def layer(width: int, name: str) -> Layer:
            return _SoftMedianLayer(width, self.temperature, name=name)

        return Stack(self.outputs, self.hidden, self.layers, self.dropout, layer)(to_arrays(graph), train)
