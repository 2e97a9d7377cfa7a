"""The benchmark's graphs: the catalogue's, and generated ones of other kinds and sizes."""

import functools
from collections.abc import Callable

import numpy as np

from jgraphatk import data
from jgraphatk.graph import Graph, make_graph

_QUICK_NODES = 600


def with_hubs(nodes: int) -> Graph:
    """Power-law degrees: node i ends an edge with a chance ∝ i^−0.9, so one hub reaches a third of all."""
    rng, base = np.random.default_rng(0), data.synthetic(nodes, features=4000, words_per_node=40)
    chance = rng.permutation(np.arange(1, nodes + 1) ** -0.9)
    ends = rng.integers(nodes, size=8 * nodes), rng.choice(nodes, 8 * nodes, p=chance / chance.sum())
    return make_graph(np.concatenate([base.edges, np.stack(ends, 1)]), base.features, base.labels)


def with_embeddings(nodes: int) -> Graph:
    """256 dense, signed features: a random projection of each node's words."""
    base = data.synthetic(nodes, mean_degree=10)
    projection = np.random.default_rng(0).normal(scale=1 / 16, size=(base.num_features, 256))
    return make_graph(base.edges, base.features @ projection, base.labels)


_GENERATED: dict[str, tuple[Callable[[int], Graph], int]] = {
    "hubs": (with_hubs, 20_000),
    "dense": (with_embeddings, 20_000),
    "100k": (functools.partial(data.synthetic, mean_degree=20), 100_000),
}


def export(dataset: str, file: str, quick: bool) -> None:
    """Writes a generated, named or user's graph as npz. In a quick run a tiny one stands in for it."""
    generate, nodes = _GENERATED.get(dataset, (data.synthetic, 0))
    data.save_graph(
        file, generate(_QUICK_NODES) if quick else generate(nodes) if nodes else data.load(dataset)
    )
