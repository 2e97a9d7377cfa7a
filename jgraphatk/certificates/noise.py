"""The noise of randomised smoothing. A certificate holds only if the samples follow these laws exactly."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, PRNGKeyArray

from jgraphatk.defenses import reweighted
from jgraphatk.errors import SettingError
from jgraphatk.graph import GraphArrays, GraphLike, attach_edges, to_arrays
from jgraphatk.graph.attaching import has_edges
from jgraphatk.keys import bulk_key
from jgraphatk.settings.certify import BI_SMOOTHING, SPARSE_SMOOTHING, CertifyConfig
from jgraphatk.tracing import check_given

MOST_ADDED = 20_000_000  # Edges that a sample may add, on average.


class Noise(struct.PyTreeNode):
    """A law of random changes to a graph. As the `perturb` of `fit_nodes` it draws anew in each epoch."""

    def __post_init__(self) -> None:
        check_given(CertifyConfig, **vars(self))

    def __call__(self, key: PRNGKeyArray, model: Any, graph: GraphArrays, nodes: Any) -> GraphArrays:
        return self.sample(key, graph)

    @property
    def survival(self) -> float:
        """The chance that an edge of the graph is in a sample."""
        raise NotImplementedError

    def sample(self, key: PRNGKeyArray, graph: GraphLike) -> GraphArrays:
        """One noisy copy of the graph. It works under `jit` and `vmap`."""
        raise NotImplementedError


class BiSmoothing(Noise):
    """Node-aware bi-smoothing (Lai et al., IEEE S&P 2024), against fake nodes.

    Attributes:
      edge_deletion: p_e, the chance that an edge is deleted.
      node_deletion: p_n, the chance that a node loses all its edges. It keeps its row and its vote.
    """

    edge_deletion: float = struct.field(pytree_node=False, default=BI_SMOOTHING["edge_deletion"])
    node_deletion: float = struct.field(pytree_node=False, default=BI_SMOOTHING["node_deletion"])

    @property
    def survival(self) -> float:
        return self.path_survival(1)

    def path_survival(self, edges: int) -> float:
        """The chance that a path of that many edges is in a sample, with all its nodes."""
        return (1 - self.edge_deletion) ** edges * (1 - self.node_deletion) ** (edges + 1)

    def sample(self, key: PRNGKeyArray, graph: GraphLike) -> GraphArrays:
        graph, (node_key, edge_key) = to_arrays(graph), jax.random.split(bulk_key(key))
        alive = jax.random.uniform(node_key, (graph.num_nodes,)) >= self.node_deletion
        rows, columns, _ = graph.adjacency.entries()
        return reweighted(
            graph, alive[rows] & alive[columns] & (_edge_coins(edge_key, graph) >= self.edge_deletion)
        )


class SparseSmoothing(Noise):
    """Sparse smoothing (Bojchevski et al., ICML 2020), against edge flips.

    Attributes:
      edge_deletion: p₋, the chance that an edge is deleted.
      edge_addition: p₊, the chance that two unlinked nodes are linked.
    """

    edge_deletion: float = struct.field(pytree_node=False, default=SPARSE_SMOOTHING["edge_deletion"])
    edge_addition: float = struct.field(pytree_node=False, default=SPARSE_SMOOTHING["edge_addition"])

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.edge_deletion + self.edge_addition >= 1:
            raise SettingError("`edge_deletion` and `edge_addition` must sum to less than 1")

    @property
    def survival(self) -> float:
        return 1 - self.edge_deletion

    def sample(self, key: PRNGKeyArray, graph: GraphLike) -> GraphArrays:
        graph, (edge_key, pair_key) = to_arrays(graph), jax.random.split(bulk_key(key))
        thinned = reweighted(graph, _edge_coins(edge_key, graph) >= self.edge_deletion)
        if not self.edge_addition:
            return thinned
        pairs, weights = self._additions(pair_key, graph.num_nodes)
        no_nodes = jnp.zeros((0, graph.num_features))
        return attach_edges(thinned, no_nodes, pairs, weights * ~has_edges(graph, pairs))

    def _additions(self, key: PRNGKeyArray, n: int) -> tuple[Array, Array]:
        """A Poisson number of uniform pairs, which holds each pair with the chance p₊, independently."""
        mean = -math.log1p(-self.edge_addition) * n**2 / 2
        if mean > MOST_ADDED:
            raise SettingError(
                f"`edge_addition={self.edge_addition}` would add {mean:,.0f} edges to each sample of this "
                f"graph, and the limit is {MOST_ADDED:,}; lower it"
            )
        (count_key, pair_key), size = jax.random.split(key), buffer_size(mean, mean)
        is_drawn = jax.random.exponential(count_key, (size,)).cumsum() < mean
        pairs = jnp.where(is_drawn[:, None], jax.random.randint(pair_key, (size, 2), 0, n), 0)
        low, high = jax.lax.sort((pairs.min(1), pairs.max(1)), num_keys=2, is_stable=False)
        is_new = (jnp.diff(low, prepend=0) != 0) | (jnp.diff(high, prepend=0) != 0)
        # A sample that was cut short would void the proof, so it gets weights that no count of votes accepts.
        return jnp.stack([low, high], 1), jnp.where(is_drawn[-1], jnp.nan, is_new)


def buffer_size(mean: float, variance: float) -> int:
    """Room for a random count, ten standard deviations above its mean."""
    return math.ceil(mean + 10 * math.sqrt(variance)) + 32


def _edge_coins(key: PRNGKeyArray, graph: GraphArrays) -> Array:
    """A uniform number for each entry. An edge's two entries share theirs, and all others are independent."""

    def coin(low: Array, high: Array) -> Array:
        return jax.random.uniform(jax.random.fold_in(jax.random.fold_in(key, low), high))

    rows, columns, _ = graph.adjacency.entries()
    return jax.vmap(coin)(jnp.minimum(rows, columns), jnp.maximum(rows, columns))
