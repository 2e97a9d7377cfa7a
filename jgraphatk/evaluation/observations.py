"""Small samples of an attacked graph, kept with each trial for the report's figures.

Their size has a fixed bound, whatever the size of the graph.
"""

import numpy as np
import scipy.sparse as sp
from jaxtyping import Int
from scipy.sparse.csgraph import breadth_first_order

from jgraphatk.graph import Graph, Injection
from jgraphatk.graph.pairs import Pairs, pair_matrix

Nodes = Int[np.ndarray, "_"]
Homophily = tuple[np.ndarray, np.ndarray]

_HOMOPHILY_NODES = 1000
_SAMPLE = {"other": 500, "neighbour": 150, "fake": 100}
_VALUES_PER_ROW = 96
_DRAWN_FAKES, _DRAWN_NEIGHBOURS, _DRAWN_FAN_OUT = 6, 8, 4
_NAME_LENGTH = 64


def observe(clean: Graph, injection: Injection, homophily: Homophily | None = None) -> dict[str, np.ndarray]:
    """What the figures of homophily, t-SNE and one neighbourhood need; nothing if no node is fake.

    Args:
      clean: the graph before the attack.
      injection: the attack.
      homophily: each node's before the attack and after it. Of the first, only `measured` nodes are read.
    """
    if not injection.num_nodes:
        return {}
    rng, n, edges = np.random.default_rng(0), clean.num_nodes, injection.used_edges()
    # The new edges alone, so that no attacked graph is laid out.
    added = pair_matrix(np.concatenate([edges, edges[:, ::-1]]), (n + injection.num_nodes,) * 2)
    touched, fakes = np.diff(added.indptr)[:n] > 0, np.arange(injection.num_nodes)
    roles = {"other": np.flatnonzero(~touched), "neighbour": np.flatnonzero(touched), "fake": fakes}
    others, neighbours, fakes = (_some(rng, nodes, _SAMPLE[role]) for role, nodes in roles.items())
    real_rows = clean.features[np.append(others, neighbours)]
    rows = sp.vstack([real_rows, injection.sparse_features()[fakes]], "csr")
    samples = {"sample_counts": np.array([len(others), len(neighbours), len(fakes)])} | _features(rng, rows)
    if homophily is not None:
        before, after = homophily
        samples |= {
            "homophily_before": before[measured(n)],
            "homophily_after": after[measured(n)],
            "homophily_fake": after[n + measured(injection.num_nodes)],
        }
    return samples | _neighbourhood(clean, added, injection.planted_pairs())


def measured(count: int) -> Nodes:
    """Which of that many nodes have their homophily kept."""
    return _some(np.random.default_rng(0), np.arange(count), _HOMOPHILY_NODES)


def _some(rng: np.random.Generator, nodes: Nodes, limit: int) -> Nodes:
    return np.sort(rng.choice(nodes, min(limit, len(nodes)), replace=False))


def _features(rng: np.random.Generator, rows: sp.csr_array) -> dict[str, np.ndarray]:
    """The sampled rows as CSR, narrowed if they are long."""
    if rows.nnz > _VALUES_PER_ROW * rows.shape[0]:
        # Adding columns together with random signs keeps inner products in expectation (a count sketch).
        columns = np.arange(rows.shape[1])
        signs = rng.choice(np.array([-1, 1], np.float32), len(columns))
        rows = rows @ sp.csr_array((signs, (columns, rng.permutation(columns) % _VALUES_PER_ROW)))
    return {
        "sample_data": rows.data,
        "sample_indices": rows.indices.astype(np.min_scalar_type(rows.shape[1])),
        "sample_indptr": rows.indptr,
    }


def _neighbourhood(clean: Graph, added: sp.csr_array, flipped_pairs: Pairs) -> dict[str, np.ndarray]:
    """A fake node of median degree, the fake nodes joined to it, and some real nodes within two hops."""
    n = clean.num_nodes
    degrees = np.diff(added.indptr)[n:]
    ranked = np.argsort(degrees, kind="stable")[(degrees == 0).sum() :]
    if not len(ranked):
        return {}
    joined = breadth_first_order(added[n:, n:], ranked[len(ranked) // 2], return_predecessors=False)
    fakes = n + joined[:_DRAWN_FAKES]

    neighbours = added[fakes][:, :n].indices
    # A shared trigger node serves many pairs; the ends of a pair stay together when the list is cut.
    pairs = flipped_pairs[np.isin(flipped_pairs, neighbours).all(1)][: _DRAWN_NEIGHBOURS // 2]
    near = _first_of_each(pairs.ravel(), neighbours)[:_DRAWN_NEIGHBOURS]
    far = [clean.adjacency[[node]].indices[:_DRAWN_FAN_OUT] for node in near]
    nodes = _first_of_each(fakes, near, *far)

    real, drawn = nodes[len(fakes) :], added[nodes][:, nodes].toarray()
    drawn[len(fakes) :, len(fakes) :] += clean.adjacency[real][:, real].toarray()
    names = [str(node if clean.node_ids is None else clean.node_ids[node]) for node in real]
    return {
        "drawn_names": np.array([""] * len(fakes) + [name[:_NAME_LENGTH] for name in names]),
        "drawn_hops": np.repeat([0, 1, 2], [len(fakes), len(near), len(nodes) - len(fakes) - len(near)]),
        "drawn_edges": np.argwhere(np.triu(drawn)),
        "drawn_flipped": (pairs[..., None] == nodes).argmax(-1),
    }


def _first_of_each(*lists: Nodes) -> Nodes:
    nodes = np.concatenate(lists)
    return nodes[np.sort(np.unique(nodes, return_index=True)[1])]
