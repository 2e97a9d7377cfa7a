"""The reduced linear programme against the published one, and against every attack on a tiny graph."""

import itertools
import math

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies as st
from scipy.optimize import linprog

from jgraphatk.certificates import BiSmoothing, VoteBounds, collective_certificate
from jgraphatk.errors import InputError
from jgraphatk.graph import make_graph
from tests.certificates import oracles


def published_optimum(adjacency, gaps, survival, fakes, degree, fake_to_fake):
    """LP2 of Lai et al., with variables for every fake node. All nodes are targets."""
    n, most = len(adjacency), min(degree, fakes) * fake_to_fake
    names = np.arange(n + 2 * fakes * n + fakes)
    lost, links, pairs, inner = np.split(names, np.cumsum([n, fakes * n, fakes * n]))
    links, pairs, unit = links.reshape(fakes, n), pairs.reshape(fakes, n), np.eye(len(names))
    one, two = -math.log1p(-survival), -math.log1p(-(survival**2))
    rows = [(unit[links[i]].sum(0) + unit[inner[i]], degree) for i in range(fakes)]
    for i, v in itertools.product(range(fakes), range(n)):
        product, link, own = unit[pairs[i, v]], unit[links[i, v]], unit[inner[i]]
        rows += [(product - most * link, 0), (product - own, 0), (most * link + own - product, most)]
    for v in range(n):
        paths = adjacency[v] @ unit[links].sum(0) + unit[pairs[:, v]].sum(0)
        rows.append(
            (-math.log1p(-gaps[v] / 2) * unit[lost[v]] - one * unit[links[:, v]].sum(0) - two * paths, 0)
        )
    limits = [(0, 1)] * (n + fakes * n) + [(0, None)] * (fakes * n) + [(0, most)] * fakes
    return -linprog(-unit[lost].sum(0), *zip(*rows, strict=True), bounds=limits).fun


def bounds_of(gaps):
    return VoteBounds(np.zeros(len(gaps), int), (1 + gaps) / 2, (1 - gaps) / 2)


@hypothesis.given(st.integers(0, 1000), st.integers(1, 5), st.integers(1, 3), st.sampled_from([0.02, 0.3]))
def test_one_fake_node_stands_for_all(seed, fakes, degree, survival):
    rng = np.random.default_rng(seed)
    graph, gaps = make_graph(rng.integers(12, size=(16, 2)), np.ones((12, 1))), rng.uniform(0.02, 1, 12)
    # Without node deletion, a path's chance is the paper's r^k.
    given = graph, bounds_of(gaps), BiSmoothing(1 - survival, 0.0), np.arange(12)
    safe = collective_certificate(*given, fake_nodes=fakes, edges_per_fake=degree, hops=2)
    full = graph.adjacency.toarray(), gaps, survival, fakes, degree
    assert safe == 12 - math.floor(published_optimum(*full, fake_to_fake=False) + 1e-4)
    assert safe >= 12 - math.ceil(published_optimum(*full, fake_to_fake=True))


def test_no_attack_reaches_more_targets_than_it_allows():
    """A target is lost if a fake node reaches it in enough samples, whatever the classifier."""
    edges, noise, gaps = [(0, 1), (1, 2), (3, 4)], BiSmoothing(0.1, 0.3), np.array([0.6, 0.5, 0.9, 0.5, 0.95])

    def reached(sample):
        nodes = {5}
        for _ in range(3):
            nodes |= {node for edge in sample if nodes & set(edge) for node in edge}
        return np.isin(np.arange(5), list(nodes))

    laws = (oracles.bi_smoothed([*edges, (real, 5)], 6, noise) for real in range(5))
    most = max((sum(p * reached(sample) for sample, p in law.items()) >= gaps / 2).sum() for law in laws)
    given = make_graph(edges), bounds_of(gaps), noise, np.arange(5)
    assert 0 < collective_certificate(*given, fake_nodes=1, edges_per_fake=1, hops=3) <= 5 - most < 4


def test_abstentions_are_not_safe_and_targets_do_not_repeat():
    graph, bounds = make_graph([(0, 1), (1, 2)]), bounds_of(np.ones(3))._replace(classes=np.array([0, -1, 1]))
    budget = {"fake_nodes": 1, "edges_per_fake": 1, "hops": 3}
    assert collective_certificate(graph, bounds, BiSmoothing(), np.arange(3), **budget) == 2
    with pytest.raises(InputError, match="distinct"):
        collective_certificate(graph, bounds, BiSmoothing(), np.array([0, 0]), **budget)
