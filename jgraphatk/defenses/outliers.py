"""OD, outlier detection by an autoencoder of the features: the defence against which DPGBA was designed."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from jgraphatk.defenses.defense import Defense
from jgraphatk.defenses.purifier import Purifier, reweighted
from jgraphatk.graph import GraphArrays
from jgraphatk.keys import bulk_key
from jgraphatk.settings.defenses import NODE_BACKDOOR_DEFENSES, NodeBackdoorDefenseConfig
from jgraphatk.sparse import Operator
from jgraphatk.sparse.norms import flat_entries
from jgraphatk.sparse.products import dense_rows
from jgraphatk.tracing import check_given
from jgraphatk.training.trainer import adam, descend

_CODE_WIDTH = 32  # At most. The published d/3 would take over 100 million weights for 8,000 features.
_STEPS, _BATCH = 100, 128
_OPTIMIZER = adam(0.01)


class _Autoencoder(nn.Module):
    @nn.compact
    def __call__(self, rows: Float[Array, "rows d"]) -> Float[Array, "rows"]:
        hidden, code = rows, min(-(-rows.shape[1] // 3), _CODE_WIDTH)
        for width in 2 * code, code, 2 * code:
            hidden = nn.relu(nn.Dense(width)(hidden))
        return jnp.square(nn.sigmoid(nn.Dense(rows.shape[1])(hidden)) - rows).sum(1)


@jax.jit
def reconstruction_errors(key: PRNGKeyArray, features: Operator) -> Float[Array, "n"]:
    """Fits an autoencoder to a matrix's rows, and returns each row's squared error. It has no gradient."""
    (n, width), (init_key, batch_key) = features.shape, jax.random.split(key)
    features, network = jax.lax.stop_gradient(features), _Autoencoder()

    def errors(params: PyTree, nodes: Array) -> Array:
        return jnp.asarray(network.apply(params, dense_rows(features, nodes)))

    def step(state: tuple[PyTree, PyTree], nodes: Array) -> tuple[tuple[PyTree, PyTree], None]:
        return descend(
            _OPTIMIZER, *state, jax.grad(lambda params: errors(params, nodes).mean())(state[0])
        ), None

    params = network.init(bulk_key(init_key), jnp.zeros((1, width), jnp.float32))
    batches = jax.random.randint(batch_key, (_STEPS, _BATCH), 0, n, jnp.int32)
    (params, _), _ = jax.lax.scan(step, (params, _OPTIMIZER.init(params)), batches)
    tiles = jnp.arange(n + -n % _BATCH, dtype=jnp.int32).reshape(-1, _BATCH) % n
    return jax.lax.map(lambda nodes: errors(params, nodes), tiles).ravel()[:n]


class CutOffOutliers(Purifier):
    """Deletes the edges of the round(share · n) nodes with the largest `reconstruction_errors`."""

    share: float

    cure = "lower `outlier_share`"
    is_costly = True

    @jax.jit
    def purify(self, key: PRNGKeyArray, graph: GraphArrays) -> GraphArrays:
        graph.require_features("the defence od")
        ranks = (-reconstruction_errors(key, graph.features)).argsort().argsort()
        kept = ranks >= jnp.round(self.share * graph.num_nodes)
        rows, columns, _ = flat_entries(graph.adjacency)
        return reweighted(graph, kept[rows] & kept[columns])


def od(*, outlier_share: float = NODE_BACKDOOR_DEFENSES["od"].defaults["outlier_share"]) -> Defense:
    """Cuts off the nodes whose features an autoencoder fits worst (Zhang et al., KDD 2024).

    Args:
      outlier_share: the share of the nodes that lose all their edges.

    Returns:
      A defence that acts on the training graph alone.
    """
    check_given(NodeBackdoorDefenseConfig, outlier_share=outlier_share)
    return Defense(training=CutOffOutliers(outlier_share))
