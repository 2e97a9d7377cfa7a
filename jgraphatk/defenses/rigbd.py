"""RIGBD (Zhang et al., ICLR 2025): finds poisoned labels by dropping edges, and unlearns them."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jgraphatk.defenses.defense import Defense
from jgraphatk.defenses.purifier import reweighted
from jgraphatk.defenses.ranks import edge_draws
from jgraphatk.graph import GraphArrays
from jgraphatk.models.layers import Layer, NodeInputs
from jgraphatk.models.networks import Stack
from jgraphatk.settings import Schedule
from jgraphatk.settings.defenses import NODE_BACKDOOR_DEFENSES, NodeBackdoorDefenseConfig
from jgraphatk.sparse import Operator
from jgraphatk.sparse.norms import flat_entries, quotient, root
from jgraphatk.tracing import check_given
from jgraphatk.training import Classifier, NodeObjective, Trainer, fit
from jgraphatk.training.nodes import WEIGHT_DECAY, NodeData
from jgraphatk.training.trainer import adam

_DEFAULTS = NODE_BACKDOOR_DEFENSES["rigbd"].defaults
_SCHEDULE = Schedule(max_epochs=200, patience=0, learning_rate=0.01)


class NeighboursOnly(Layer):
    """D^-½ A D^-½ H W + b: a GCN's layer without self-loops, so that a prediction rests on the edges."""

    @nn.compact
    def __call__(self, inputs: NodeInputs, adjacency: Operator) -> Float[Array, "n width"]:
        scale = quotient(1, root(adjacency.row_sums()))
        return self.add_bias(adjacency.scaled(scale, scale) @ self.linear("kernel", inputs))


class Unstable(struct.PyTreeNode):
    """Marks for unlearning the training labels whose predictions move most when edges are dropped."""

    edge_drop: float
    rounds: int

    def __call__(
        self, key: PRNGKeyArray, graph: GraphArrays, data: NodeData, classes: int
    ) -> Int[Array, "train"]:
        fit_key, drop_key = jax.random.split(key)
        model, data = Stack(classes, layer=NeighboursOnly), jax.lax.stop_gradient(data)
        trainer = Trainer(NodeObjective(model), adam(_SCHEDULE.learning_rate, WEIGHT_DECAY))
        return self._judge(
            drop_key, Classifier(model, fit(fit_key, trainer, data, _SCHEDULE).variables), data
        )

    @jax.jit
    def _judge(self, key: PRNGKeyArray, probe: Classifier, data: NodeData) -> Array:
        def predict(graph: GraphArrays) -> Array:
            return jax.nn.log_softmax(probe(graph)[data.train.nodes])

        def add_round(index: Array, scores: Array) -> Array:
            after = predict(thinned(jax.random.fold_in(key, index), data.graph, self.edge_drop))
            return scores + (jnp.exp(before) * (before - after)).sum(1)

        before = predict(data.graph)
        scores = jax.lax.fori_loop(0, self.rounds, add_round, jnp.zeros_like(before[:, 0]))
        return jnp.where(leading_run(scores, jnp.asarray(data.train.labels)), -1, 1)


def thinned(key: PRNGKeyArray, graph: GraphArrays, chance: float) -> GraphArrays:
    """The graph less each edge with that chance. A node that is left with none gets all of its own back."""
    rows, columns, _ = flat_entries(graph.adjacency)
    kept = edge_draws(key, graph) / 2.0**32 >= chance
    is_alone = reweighted(graph, kept).adjacency.row_sums() == 0
    return reweighted(graph, kept | is_alone[rows] | is_alone[columns])


def leading_run(scores: Float[Array, "train"], labels: Int[Array, "train"]) -> Bool[Array, "train"]:
    """The nodes that outscore the first two in a row whose label is not that of the top node."""
    order = jnp.argsort(-scores)
    differs = labels[order] != labels[order[0]]
    is_above = jnp.cumsum(differs & jnp.append(differs[1:], True)) == 0
    return jnp.zeros_like(is_above).at[order].set(is_above)


def rigbd(
    *, edge_drop: float = _DEFAULTS["edge_drop"], drop_rounds: int = _DEFAULTS["drop_rounds"]
) -> Defense:
    """Unlearns the training labels whose predictions hang on single edges (Zhang et al., ICLR 2025).

    It is not told the target class, and takes the label of the least stable node for it. On a clean graph it
    therefore unlearns some true labels.

    Args:
      edge_drop: the chance that a round drops an edge.
      drop_rounds: the rounds over which a prediction's KL divergence is summed.

    Returns:
      A defence for node classifiers, which changes their training loss and leaves the graph as it is.
    """
    check_given(NodeBackdoorDefenseConfig, edge_drop=edge_drop, drop_rounds=drop_rounds)
    return Defense(trust=Unstable(edge_drop, drop_rounds))
