"""Small samples of an attacked graph, kept with each trial for the report's figures.

Their size has a fixed bound, whatever the size of the graph.
"""

import numpy as np
import scipy.sparse as sp
from jaxtyping import Int
from scipy.sparse.csgraph import breadth_first_order

from jgraphatk.graph import Graph
from jgraphatk.graph.homophily import node_homophily
from jgraphatk.graph.pairs import NO_PAIRS, Pairs

Nodes = Int[np.ndarray, "_"]

_HOMOPHILY_NODES = 1000
_SAMPLE = {"other": 500, "neighbour": 150, "fake": 100}
_VALUES_PER_ROW = 96
_DRAWN_FAKES, _DRAWN_NEIGHBOURS, _DRAWN_FAN_OUT = 6, 8, 4
_NAME_LENGTH = 64


def observe(clean: Graph, attacked: Graph, flipped_pairs: Pairs = NO_PAIRS) -> dict[str, np.ndarray]:
    """What the figures of homophily, t-SNE and one neighbourhood need; nothing if no node is fake.

    Args:
      clean: the graph before the attack.
      attacked: the same graph with the fake nodes appended.
      flipped_pairs: the non-edges that a backdoor labelled as links.
    """
    if attacked.num_nodes == clean.num_nodes:
        return {}
    rng = np.random.default_rng(0)
    real, fake = np.arange(clean.num_nodes), np.arange(clean.num_nodes, attacked.num_nodes)
    touched = attacked.degrees[real] > clean.degrees

    def some(nodes: Nodes, limit: int) -> Nodes:
        return np.sort(rng.choice(nodes, min(limit, len(nodes)), replace=False))

    measured, measured_fake = some(real, _HOMOPHILY_NODES), some(fake, _HOMOPHILY_NODES)
    homophily = {
        "homophily_before": node_homophily(clean.adjacency, clean.features, measured),
        "homophily_after": attacked.homophily[measured],
        "homophily_fake": attacked.homophily[measured_fake],
    }
    roles = {"other": real[~touched], "neighbour": real[touched], "fake": fake}
    sample = {role: some(nodes, _SAMPLE[role]) for role, nodes in roles.items()}
    return homophily | _features(rng, attacked, sample) | _neighbourhood(clean, attacked, flipped_pairs)


def _features(rng: np.random.Generator, graph: Graph, sample: dict[str, Nodes]) -> dict[str, np.ndarray]:
    """The sampled rows as CSR, and how many there are of each role, in the order of `_SAMPLE`."""
    rows = graph.features[np.concatenate(list(sample.values()))]
    if rows.nnz > _VALUES_PER_ROW * rows.shape[0]:
        # Adding columns together with random signs keeps inner products in expectation (a count sketch).
        columns = np.arange(graph.num_features)
        signs = rng.choice(np.array([-1, 1], np.float32), len(columns))
        rows = rows @ sp.csr_array((signs, (columns, rng.permutation(columns) % _VALUES_PER_ROW)))
    return {
        "sample_counts": np.array([len(nodes) for nodes in sample.values()]),
        "sample_data": rows.data,
        "sample_indices": rows.indices.astype(np.min_scalar_type(rows.shape[1])),
        "sample_indptr": rows.indptr,
    }


def _neighbourhood(clean: Graph, attacked: Graph, flipped_pairs: Pairs) -> dict[str, np.ndarray]:
    """A fake node of median degree, the fake nodes joined to it, and some real nodes within two hops."""
    n, adjacency = clean.num_nodes, attacked.adjacency
    degrees = attacked.degrees[n:]
    ranked = np.argsort(degrees, kind="stable")[(degrees == 0).sum() :]
    if not len(ranked):
        return {}
    joined = breadth_first_order(adjacency[n:, n:], ranked[len(ranked) // 2], return_predecessors=False)
    fakes = n + joined[:_DRAWN_FAKES]

    neighbours = adjacency[fakes][:, :n].indices
    # A shared trigger node serves many pairs; the ends of a pair stay together when the list is cut.
    pairs = flipped_pairs[np.isin(flipped_pairs, neighbours).all(1)][: _DRAWN_NEIGHBOURS // 2]
    near = _first_of_each(pairs.ravel(), neighbours)[:_DRAWN_NEIGHBOURS]
    far = [clean.adjacency[[node]].indices[:_DRAWN_FAN_OUT] for node in near]
    nodes = _first_of_each(fakes, near, *far)

    names = [str(node if clean.node_ids is None else clean.node_ids[node]) for node in nodes[len(fakes) :]]
    return {
        "drawn_names": np.array([""] * len(fakes) + [name[:_NAME_LENGTH] for name in names]),
        "drawn_hops": np.repeat([0, 1, 2], [len(fakes), len(near), len(nodes) - len(fakes) - len(near)]),
        "drawn_edges": np.argwhere(np.triu(adjacency[nodes][:, nodes].toarray())),
        "drawn_flipped": (pairs[..., None] == nodes).argmax(-1),
    }


def _first_of_each(*lists: Nodes) -> Nodes:
    nodes = np.concatenate(lists)
    return nodes[np.sort(np.unique(nodes, return_index=True)[1])]
