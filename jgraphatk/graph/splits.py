"""Splits of edges and of nodes in which nothing held out can reach training."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Int, PRNGKeyArray
from numpy.typing import ArrayLike

from jgraphatk.errors import InputError
from jgraphatk.graph.arrays import GraphArrays, GraphLike, to_arrays, to_host
from jgraphatk.graph.graph import TEST, TRAIN, UNLABELLED, VAL, Graph, digest_of
from jgraphatk.graph.injection import Injection, inject
from jgraphatk.graph.pairs import NO_PAIRS, Pairs, count_possible_pairs, is_among, sample_pairs, unique_pairs
from jgraphatk.graph.tuples import from_jraph
from jgraphatk.keys import host_rng
from jgraphatk.tracing import is_traced

CALIBRATION_PAIRS = 10_000
_LABELS_PER_CLASS, _CLASS_PER_TEST_NODE = 20, 10
_SPARED_FOR_VALIDATION = 0.1  # Of a given training set, where the user's split has no validation set.


class LinkSplit(struct.PyTreeNode):
    """Edges and non-edges for link prediction. All sets of non-edges are disjoint as unordered pairs.

    Attributes:
      train_graph: the graph over which messages pass, in training and at test.
      train_negatives: one non-edge of `train_graph` per edge, among which attackers choose. It is drawn
        without a look at the held-out edges, as avoiding them would leak them.
      calibration_negatives: non-edges on which a threshold is set.
      flipped_pairs: pairs that are trained as links but carry no messages.
    """

    train_graph: Any  # A `Graph` as `split_links` makes it, and `GraphArrays` once on the device.
    train_negatives: Pairs
    val_edges: Pairs
    val_negatives: Pairs
    test_edges: Pairs
    test_negatives: Pairs
    calibration_negatives: Pairs
    flipped_pairs: Pairs = struct.field(default_factory=NO_PAIRS.copy)

    def on_device(self, devices: int = 1) -> LinkSplit:
        """The split with `GraphArrays` as its graph, which can be an argument of a transformed function."""
        return self.replace(train_graph=to_arrays(self.train_graph, devices=devices))

    @property
    def digest(self) -> str:
        """A hash of the held-out pairs."""
        return digest_of(self.val_edges, self.val_negatives, self.test_edges, self.test_negatives)


class NodeSplit(struct.PyTreeNode):
    """Ids of labelled nodes for training, validation and test. It is a pytree."""

    train: Int[np.ndarray, "train"]
    val: Int[np.ndarray, "val"]
    test: Int[np.ndarray, "test"]

    @property
    def digest(self) -> str:
        """A hash of the three sets."""
        return digest_of(self.train, self.val, self.test)


def split_links(key: PRNGKeyArray, graph: GraphLike, val: float = 0.05, test: float = 0.10) -> LinkSplit:
    """Holds out ⌊val·e⌋ and ⌊test·e⌋ random edges, each with as many true non-edges. It runs on the host.

    A graph that carries its user's split holds out those edges instead. The training graph does not carry
    it on, so nothing that reads the training graph can learn of them.

    Args:
      key: decides the split.
      graph: the whole graph.
      val: the share of the edges that decides when training stops.
      test: the share of the edges on which models are scored.

    Returns:
      The training graph and the sets of pairs.

    Examples:
      >>> from jgraphatk import data
      >>> graph = data.load("synthetic:200")
      >>> len(split_links(jax.random.key(0), graph).test_edges) == len(graph.edges) // 10
      True
    """
    graph = on_host(graph)
    rng = host_rng(key)
    if graph.held_out_edges is None:
        parts = _parts(rng, len(graph.edges), (val, test), "edges")
        val_edges, test_edges, train_edges = (graph.edges[part] for part in parts)
    else:
        val_edges, test_edges = graph.held_out_edges
        train_edges = graph.edges[~is_among(graph.edges, np.concatenate(graph.held_out_edges))]
        train_edges, val_edges = _completed(rng, train_edges, val_edges, test_edges, "edges")
    return make_link_split(rng, graph.replace(edges=train_edges, held_out_edges=None), val_edges, test_edges)


def make_link_split(
    rng: np.random.Generator, train_graph: Graph, val_edges: Pairs, test_edges: Pairs
) -> LinkSplit:
    """Adds the non-edges to a given division of the edges."""
    n, sides = train_graph.num_nodes, train_graph.sides
    if sides is not None and len(sides) < n:  # Nodes that were injected earlier take a side by their edges.
        sides = np.asarray(to_arrays(train_graph).sides)
    pool = sample_pairs(rng, n, len(train_graph.edges), train_graph.edges, sides)
    taken = unique_pairs(np.concatenate([train_graph.edges, val_edges, test_edges, pool]))
    held_out = len(val_edges) + len(test_edges)
    # A small graph calibrates on all the non-edges that it has left.
    spare = np.clip(count_possible_pairs(n, sides) - len(taken) - held_out, 1, CALIBRATION_PAIRS)
    negatives = sample_pairs(rng, n, held_out + int(spare), taken, sides)
    val_negatives, test_negatives, calibration = np.split(negatives, [len(val_edges), held_out])
    return LinkSplit(train_graph, pool, val_edges, val_negatives, test_edges, test_negatives, calibration)


def split_nodes(
    key: PRNGKeyArray,
    graph: GraphLike,
    train: float = 0.1,
    val: float = 0.1,
    *,
    labels: ArrayLike | None = None,
    index: int | None = None,
) -> NodeSplit:
    """Divides the labelled nodes at random, on the host. A graph that carries its user's split returns that.

    Args:
      key: decides the split.
      graph: the graph.
      train: the share of the labelled nodes that models train on.
      val: the share that decides when training stops. The nodes that are left are the test set.
      labels: a class per node, or −1, for a `GraphsTuple`, which holds none.
      index: which split to take of a graph that carries several, counted round from 0. Trials give their
        seed. By default the key chooses one.

    Returns:
      The three sets, each as sorted row numbers.
    """
    graph = on_host(graph, labels)
    labelled = np.flatnonzero(graph.labels != UNLABELLED).astype(np.int32)
    if len(np.unique(graph.labels[labelled])) < 2:
        raise InputError("node classification needs labels of at least two classes; give them as `labels`")
    if (given := graph.node_parts) is not None:
        if given.ndim == 2:
            given = given[:, (host_rng(key).integers(2**31) if index is None else index) % given.shape[1]]
        own = NodeSplit(*(np.flatnonzero(given == part).astype(np.int32) for part in (TRAIN, VAL, TEST)))
        return NodeSplit(*_completed(host_rng(key), own.train, own.val, own.test, "nodes"), own.test)
    parts = _parts(host_rng(key), len(labelled), (train, val), "labelled nodes")
    return NodeSplit(*(labelled[part] for part in parts))


def split_by_class(key: PRNGKeyArray, graph: GraphLike, *, index: int | None = None) -> NodeSplit:
    """The split of inductive trials (Gosch et al. 2023), on the host. Most nodes are in none of its parts.

    Each class gives a tenth of its nodes, rounded up, to the test set. It gives 20 each to training and
    validation or, if it is too small for that, half of the others each.

    Args:
      key: decides the split.
      graph: the graph. If it carries its user's split, that is returned.
      index: as in `split_nodes`.

    Returns:
      The three sets, each as sorted row numbers.
    """
    graph, rng = on_host(graph), host_rng(key)
    usual = split_nodes(key, graph, index=index)  # It also refuses a graph that has too few labels.
    if graph.node_parts is not None:
        return usual

    def parts(label: int) -> list[np.ndarray]:
        nodes = rng.permutation(np.flatnonzero(graph.labels == label).astype(np.int32))
        test, rest = np.split(nodes, [-(-len(nodes) // _CLASS_PER_TEST_NODE)])
        return [rest[::2][:_LABELS_PER_CLASS], rest[1::2][:_LABELS_PER_CLASS], test]

    by_part = zip(*map(parts, range(graph.num_classes)), strict=True)
    split = NodeSplit(*(np.sort(np.concatenate(part)) for part in by_part))
    if not len(split.val):
        raise InputError("an inductive split needs a class of at least 3 labelled nodes, and all have fewer")
    return split


def poison_links(split: LinkSplit, injection: Injection) -> LinkSplit:
    """Poisons the training data of a link predictor.

    Args:
      split: the clean split, on the host or on the device.
      injection: a backdoor's poison.

    Returns:
      The split with the new nodes in its training graph and the flipped pairs among its positives.
    """
    planted = [] if injection.flipped_pairs is None else [injection.flipped_pairs]
    flipped = _joined(split.flipped_pairs, *planted)
    return split.replace(train_graph=inject(split.train_graph, injection), flipped_pairs=flipped)


def poison_nodes(graph: GraphLike, split: NodeSplit, injection: Injection) -> tuple[Any, NodeSplit]:
    """Poisons the training data of a classifier.

    Args:
      graph: the clean graph.
      split: its split.
      injection: the new nodes, which may carry labels.

    Returns:
      What `inject` makes of the graph, and the split with any labelled new nodes in its training set.
    """
    poisoned = inject(graph, injection)
    first = poisoned.num_nodes - (0 if injection.labels is None else injection.num_nodes)
    labelled = np.arange(first, poisoned.num_nodes, dtype=np.int32)
    return poisoned, split.replace(train=_joined(split.train, labelled))


def _joined(*parts: Array | np.ndarray) -> Any:
    return jnp.concatenate(parts) if is_traced() else np.concatenate(jax.device_get(parts))


def on_host(graph: GraphLike, labels: ArrayLike | None = None) -> Graph:
    """Any graph as a `Graph`. A `GraphsTuple` loses its padding, and may be given `labels`."""
    if not isinstance(graph, Graph | GraphArrays):
        return from_jraph(graph, labels, scale_features="no")
    if labels is not None:
        raise InputError("`labels` is for a GraphsTuple; this graph holds its own")
    if isinstance(graph, Graph):
        return graph
    node_parts, held_out_edges = jax.device_get(graph.own_splits)
    return to_host(graph).replace(node_parts=node_parts, held_out_edges=held_out_edges)


def _completed(
    rng: np.random.Generator, train: np.ndarray, val: np.ndarray, test: np.ndarray, unit: str
) -> tuple[np.ndarray, np.ndarray]:
    """A user's training and validation sets; where the second is empty, the first spares some."""
    if not (len(train) and len(test)):
        raise InputError(f"the given split has no training or no test {unit} in this graph; add some")
    if len(val):
        return train, val
    spared, _, rest = _parts(rng, len(train), (_SPARED_FOR_VALIDATION, 0), f"training {unit}")
    return train[rest], train[spared]


def _parts(rng: np.random.Generator, total: int, shares: tuple[float, float], unit: str) -> list[np.ndarray]:
    """Sorted positions for each share, and for the rest."""
    if not (min(shares) >= 0 < max(shares) and sum(shares) < 1):
        raise InputError(f"the shares {shares} of a split must be fractions that leave something over")
    counts = [int(share * total + 1e-9) for share in shares]
    if any(share and not count for share, count in zip(shares, counts, strict=True)) or sum(counts) >= total:
        least = int(np.ceil(1 / min(share for share in shares if share)))
        raise InputError(f"the graph is too small to split: it has {total} {unit} and needs at least {least}")
    return [np.sort(part) for part in np.split(rng.permutation(total), np.cumsum(counts))]
