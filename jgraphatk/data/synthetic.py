"""The built-in graph, generated offline."""

import numpy as np

from jgraphatk.graph import Graph, make_graph
from jgraphatk.graph.pairs import pair_matrix


def synthetic(
    nodes: int = 1500,
    mean_degree: float = 5.0,
    features: int = 600,
    classes: int = 5,
    words_per_node: int = 18,
    seed: int = 0,
) -> Graph:
    """A graph like a citation network: homophilous, with skewed degrees and sparse binary features.

    Each class is divided into topics of about 50 nodes. An edge joins two nodes, drawn by heavy-tailed
    weights, from one topic (70%), one class (15%) or anywhere. A node's words are its topic's, its
    class's or common ones. Time and memory are linear in the size.
    """
    rng = np.random.default_rng(seed)
    topics_per_class = max(1, nodes // (50 * classes))
    topic = np.sort(np.resize(np.arange(classes * topics_per_class), nodes))
    labels = topic // topics_per_class

    reach = np.concatenate([[0], np.cumsum(rng.pareto(2.2, nodes) + 0.6)])

    def draw(start: np.ndarray, stop: np.ndarray) -> np.ndarray:
        return np.searchsorted(reach, rng.uniform(reach[start], reach[stop]), side="right").clip(1, nodes) - 1

    count = round(nodes * mean_degree / 2)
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
    return make_graph(shuffle[edges], bag, labels[np.argsort(shuffle)]).replace(notes=())
