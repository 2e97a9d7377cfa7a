"""The built-in graph, generated offline."""

import inspect
import math
import numbers
import re
from typing import Any

import numpy as np

from jgraphatk.data.files import check_limit
from jgraphatk.errors import InputError
from jgraphatk.graph import Graph, make_graph
from jgraphatk.graph.pairs import pair_matrix, sample_pairs, unique_pairs
from jgraphatk.settings.data import SYNTHETIC

_OPTIONS = {
    "degree": "mean_degree",
    "features": "features",
    "classes": "classes",
    "dense": "dense",
    "seed": "seed",
}


def synthetic_named(name: str) -> Graph:
    """The graph that a name such as `synthetic:1000000:degree=20:dense=64` stands for."""
    options: dict[str, Any] = {}
    for part in name.lower().split(":")[1:]:
        match = re.fullmatch(rf"(?:({'|'.join(_OPTIONS)})=)?(\d{{1,12}})", part, re.ASCII)
        if not match or (int(match[2]) == 0 and match[1] != "seed"):
            raise InputError(
                f"`dataset={name}`: {part!r} is not understood; write synthetic:NODES, then any of "
                + " ".join(f":{option}=N" for option in _OPTIONS)
            )
        options[_OPTIONS.get(match[1], "nodes")] = int(match[2])
    return synthetic(**options, exact_degree="mean_degree" in options)


def synthetic(
    nodes: int = 1500,
    mean_degree: float = 5.0,
    features: int = 600,
    classes: int = 5,
    words_per_node: int = 18,
    seed: int = 0,
    *,
    dense: int = 0,
    exact_degree: bool = False,
) -> Graph:
    """A graph like a citation network: homophilous, with skewed degrees and sparse binary features.

    Each class is divided into topics of about 50 nodes. An edge joins two nodes, drawn by heavy-tailed
    weights, from one topic (70%), one class (15%) or anywhere. A node's words are its topic's, its
    class's or common ones. Time and memory are linear in the size.

    Args:
      nodes: the number of nodes.
      mean_degree: the mean degree, before the edges that were drawn twice are dropped.
      features: the size of the vocabulary.
      classes: the number of classes, which are of about equal size.
      words_per_node: the mean number of words that a node draws.
      seed: a whole number, which alone decides the draws.
      dense: if not 0, the features are signed embeddings of this width: a random projection of the words.
      exact_degree: make up, with uniform edges, for the edges that were drawn twice.

    Returns:
      A graph with a label on every node.

    Example:
      >>> synthetic(100, classes=3).name
      'synthetic:100:classes=3'
    """
    options = {"features": features, "classes": classes, "words_per_node": words_per_node}
    options |= {"dense": dense, "seed": seed}
    for name, value in ({"nodes": nodes} | options).items():
        least = int(name not in ("dense", "seed"))
        kind = numbers.Real if name == "words_per_node" else numbers.Integral
        if isinstance(value, bool) or not isinstance(value, kind) or not value >= least:
            raise InputError(f"{name} must be a whole number from {least} up, not {value!r}")
    if not mean_degree > 0:
        raise InputError(f"mean_degree must be above 0, not {mean_degree!r}")
    count = round(nodes * mean_degree / 2)
    sizes = {
        "nodes": nodes,
        "edges": count,
        "feature columns": max(features, dense),
        "bytes": 8 * nodes * dense,
    }
    for what, size in sizes.items():
        check_limit("the synthetic graph", size, what)
    if nodes < classes or mean_degree >= nodes or classes * features > 1e8:
        raise InputError(
            "the synthetic graph needs more nodes than classes or degree, and classes × features ≤ 1e8"
        )
    rng = np.random.default_rng(seed)
    topics_per_class = max(1, nodes // (50 * classes))
    topic = np.sort(np.resize(np.arange(classes * topics_per_class), nodes))
    labels = topic // topics_per_class

    reach = np.concatenate([[0], np.cumsum(rng.pareto(2.2, nodes) + 0.6)])

    def draw(start: np.ndarray, stop: np.ndarray) -> np.ndarray:
        return np.searchsorted(reach, rng.uniform(reach[start], reach[stop]), side="right").clip(1, nodes) - 1

    # Every node starts one edge, so that few are isolated.
    sources = np.concatenate([np.arange(nodes), draw(np.zeros(count, int), np.full(count, nodes))])[:count]
    scope = rng.choice(3, count, p=[0.7, 0.15, 0.15])
    bounds = (
        np.choose(scope, [np.searchsorted(by, by, side)[sources] for by in (topic, labels, 0 * labels)])
        for side in ("left", "right")
    )
    edges = np.stack([sources, draw(*bounds)], 1)

    owner = np.repeat(np.arange(nodes), 1 + rng.poisson(words_per_node - 1, nodes))
    topic_words = rng.integers(features, size=(topic.max() + 1, 20))
    class_words = rng.integers(features, size=(classes, max(1, features // 10)))
    sources_of_words = [
        topic_words[topic[owner], rng.integers(topic_words.shape[1], size=len(owner))],
        class_words[labels[owner], rng.integers(class_words.shape[1], size=len(owner))],
        (features * rng.random(len(owner)) ** 2).astype(int),
    ]
    words = np.choose(rng.choice(3, len(owner), p=[0.15, 0.15, 0.7]), sources_of_words)

    shuffle = rng.permutation(nodes)
    bag = pair_matrix(np.stack([shuffle[owner], words], 1), (nodes, features)) > 0
    edges = unique_pairs(shuffle[edges])
    if exact_degree:
        edges = np.concatenate([edges, sample_pairs(rng, nodes, count - len(edges), edges)])
    if dense:
        bag = bag @ (rng.standard_normal((features, dense), np.float32) / math.sqrt(dense))
    graph = make_graph(edges, bag, labels[np.argsort(shuffle)], scale_features="no")
    degree = {"degree" if exact_degree else "mean_degree": mean_degree}
    return graph.replace(notes=(), name=_name(nodes, degree | options))


def _name(nodes: int, options: dict[str, float]) -> str:
    """The size and the options that are not at their default, in the form of `synthetic_named`."""
    defaults = {name: given.default for name, given in inspect.signature(synthetic).parameters.items()}
    changed = [f":{name}={value:.15g}" for name, value in options.items() if value != defaults.get(name)]
    return SYNTHETIC + f":{nodes}" * (nodes != defaults["nodes"]) + "".join(changed)
