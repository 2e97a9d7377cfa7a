"""The votes of a classifier on noisy copies of a graph, counted in one compiled loop."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jgraphatk.certificates.noise import BiSmoothing, Noise, buffer_size
from jgraphatk.defenses import reweighted
from jgraphatk.errors import DivergedError, check_counts
from jgraphatk.graph import Graph, GraphArrays, GraphLike, for_scoring
from jgraphatk.graph.splits import on_host
from jgraphatk.keys import bulk_key
from jgraphatk.models.networks import RowNormalized
from jgraphatk.sparse import EdgeList, Operator, capacity
from jgraphatk.sparse.bits import WORD, packed, set_bits
from jgraphatk.tracing import jit_loop
from jgraphatk.training.locality import check_ignores_absent_edges, check_ignores_strays, receptive_field

_BATCH_CELLS = 2**22  # Edges × samples that are drawn at once.


def count_votes(
    key: PRNGKeyArray, classifier: Any, graph: GraphLike, noise: Noise, samples: int
) -> Int[np.ndarray, "n classes"]:
    """Counts how often a classifier names each class for each node, over noisy copies of a graph.

    Where bi-smoothing leaves few edges, a plain network runs only on the nodes that keep one.

    Args:
      key: decides the samples.
      classifier: a callable pytree from a graph to logits, best trained with `perturb=noise`.
      graph: the graph.
      noise: a `BiSmoothing` or a `SparseSmoothing`.
      samples: how many copies vote.

    Returns:
      The votes. Each row sums to `samples`.

    Raises:
      SettingError: for a model that reads edges of weight 0 or, under bi-smoothing, nodes to which no path
        leads.

    Examples:
      >>> from jgraphatk import data, graph as jg, models, training
      >>> key, graph, noise = jax.random.key(0), data.load("synthetic:200"), BiSmoothing()
      >>> model, split = models.gcn(graph.num_classes), jg.split_nodes(key, graph)
      >>> base = training.fit_nodes(key, model, graph, split, perturb=noise)
      >>> count_votes(key, base, graph, noise, 1000).sum(1)[:2].tolist()
      [1000, 1000]
    """
    check_counts(1, samples=samples)
    graph = on_host(graph)
    arrays = for_scoring(graph)
    is_plain = receptive_field(classifier) is not None and type(classifier.model) is not RowNormalized
    check_ignores_absent_edges(classifier, arrays)
    if isinstance(noise, BiSmoothing):
        check_ignores_strays(classifier, arrays)
    if isinstance(noise, BiSmoothing) and is_plain and noise.survival * WORD <= 1:
        # A row of the padding joins node 0 to itself, and is passed over.
        edges = np.pad(graph.edges, ((0, capacity(len(graph.edges)) - len(graph.edges)), (0, 0)))
        votes, sound = _count_survivors(key, classifier, arrays, edges, noise, samples, _sizes(graph, noise))
    else:
        votes, sound = _count(key, classifier, arrays, noise, samples)
    if not sound:
        raise DivergedError(
            "a sample overflowed its buffer or gave logits that are not finite, so no vote counts"
        )
    return np.asarray(votes)


@jit_loop
def _count(key: PRNGKeyArray, classifier: Any, graph: GraphArrays, noise: Noise, samples: Array) -> Any:
    def vote(index: Array, so_far: tuple[Array, Array]) -> tuple[Array, Array]:
        logits = classifier(noise.sample(jax.random.fold_in(key, index), graph))
        return so_far[0] + _ballots(logits), so_far[1] & jnp.isfinite(logits).all()

    return jax.lax.fori_loop(0, samples, vote, (0 * _ballots(classifier(graph)), True))


class _Sizes(NamedTuple):
    """Of a batch: its samples, and the room for edges whose ends are alive and for those that survive."""

    samples: int
    candidates: int
    survivors: int


def _sizes(graph: Graph, noise: BiSmoothing) -> _Sizes:
    edges, forks = capacity(len(graph.edges)), float(np.square(graph.degrees, dtype=float).sum())
    samples = WORD * max(1, _BATCH_CELLS // (WORD * max(edges, graph.num_nodes)))

    def room(law: BiSmoothing) -> int:
        mean = samples * edges * law.survival  # Edges that share a node survive together more often.
        return capacity(
            min(samples * edges, buffer_size(mean, mean + samples * forks * law.path_survival(2)))
        )

    return _Sizes(samples, room(noise.replace(edge_deletion=0.0)), room(noise))


class _Rows(struct.PyTreeNode):
    """Some rows of the features, as far as a plain network reads them. XLA lifts XW out of the loop."""

    features: Operator
    nodes: Int[Array, "rows"]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.nodes), self.features.shape[1]

    def __matmul__(self, weights: Float[Array, "d width"]) -> Float[Array, "rows width"]:
        return (self.features @ weights)[self.nodes]


@functools.partial(jit_loop, static_argnames="sizes")
def _count_survivors(
    key: PRNGKeyArray,
    classifier: Callable[[GraphArrays], Array],
    graph: GraphArrays,
    edges: Int[Array, "e 2"],
    noise: BiSmoothing,
    samples: Array,
    sizes: _Sizes,
) -> Any:
    """A node without edges always casts the same vote. A batch's other nodes are classified as one graph."""
    alone, n = classifier(reweighted(graph, jnp.zeros(()))), graph.num_nodes

    def vote(index: Array, so_far: tuple[Array, Array]) -> tuple[Array, Array]:
        ends, sample, fits = _survivors(jax.random.fold_in(bulk_key(key), index), n, edges, noise, sizes)
        is_used = sample < jnp.minimum(sizes.samples, samples - index * sizes.samples)
        # A node of one sample gets a row. Unused edges all point at a node n, whose votes are dropped.
        names = jnp.where(is_used[:, None], ends * sizes.samples + sample[:, None], n * sizes.samples)
        names, places = jnp.unique(names, return_inverse=True, size=names.size, fill_value=n * sizes.samples)
        nodes, loops = names // sizes.samples, jnp.arange(len(names))
        rows, columns = (jnp.concatenate([places[:, end], places[:, 1 - end], loops]) for end in (0, 1))
        weights = jnp.concatenate([is_used, is_used, 0 * loops], dtype=jnp.float32)
        features: Any = _Rows(graph.features, nodes)
        logits = classifier(
            GraphArrays(features, EdgeList(rows, columns, weights, (len(nodes),) * 2), nodes < n)
        )
        votes = so_far[0].at[nodes].add(_ballots(logits) - _ballots(alone)[nodes], mode="drop")
        return votes, so_far[1] & fits & jnp.isfinite(logits).all()

    start = samples * _ballots(alone), jnp.isfinite(alone).all()
    return jax.lax.fori_loop(0, -(-samples // sizes.samples), vote, start)


def _survivors(
    key: PRNGKeyArray, n: int, edges: Int[Array, "e 2"], noise: BiSmoothing, sizes: _Sizes
) -> tuple[Int[Array, "survivors 2"], Int[Array, "survivors"], Array]:
    """A batch's edges, the sample of each, which is past the last where unused, and whether all fitted."""
    (node_key, edge_key), words = jax.random.split(key), sizes.samples // WORD
    alive = packed(jax.random.uniform(node_key, (n * sizes.samples,)) >= noise.node_deletion).reshape(
        n, words
    )
    both = jnp.where(edges[:, :1] != edges[:, 1:], alive[edges[:, 0]] & alive[edges[:, 1]], 0)
    word, bit, count = set_bits(both.ravel(), sizes.candidates)
    is_kept = (jnp.arange(len(word)) < count) & (
        jax.random.uniform(edge_key, word.shape) >= noise.edge_deletion
    )
    (kept,) = jnp.nonzero(is_kept, size=sizes.survivors)
    sample = jnp.where(
        jnp.arange(len(kept)) < is_kept.sum(), word[kept] % words * WORD + bit[kept], sizes.samples
    )
    return (
        edges[word[kept] // words],
        sample,
        (count <= sizes.candidates) & (is_kept.sum() <= sizes.survivors),
    )


def _ballots(logits: Float[Array, "n classes"]) -> Int[Array, "n classes"]:
    return jax.nn.one_hot(logits.argmax(1), logits.shape[1], dtype=jnp.int32)
