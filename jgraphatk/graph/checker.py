"""The one check that every attack's result goes through. It knows nothing of the attack."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from jgraphatk.errors import BudgetError
from jgraphatk.graph.arrays import GraphLike, to_arrays, to_host
from jgraphatk.graph.budget import Budget
from jgraphatk.graph.graph import MAX_CLASSES, Graph
from jgraphatk.graph.injection import Injection
from jgraphatk.graph.pairs import NO_PAIRS, Pairs, two_sides, unique_pairs


def usage(injection: Injection | None) -> dict[str, int]:
    """Counts what an injection holds, from its arrays on the host.

    Args:
      injection: an attack's result, or None for no attack.

    Returns:
      `injected_nodes`, `injected_edges` and `injected_features`, which counts the non-zero ones.
    """
    return {
        "injected_nodes": injection.num_nodes if injection else 0,
        "injected_edges": len(injection.used_edges()) if injection else 0,
        "injected_features": injection.sparse_features().nnz if injection else 0,
    }


def check_injection(graph: GraphLike, injection: Injection, budget: Budget) -> None:
    """Holds an attack's result against its budget, on the host.

    Args:
      graph: the clean graph.
      injection: what the attack returned.
      budget: what it was allowed.

    Raises:
      BudgetError: the injection is malformed, exceeds a limit, joins two real nodes, or leaves a bipartite
        graph with an odd cycle.

    Examples:
      >>> from jgraphatk.graph import make_graph
      >>> fake = Injection(np.ones((1, 2)), np.array([(0, 2), (1, 2)]))
      >>> check_injection(make_graph([(0, 1)], np.eye(2)), fake, Budget(1, 1, 2, 2))
      Traceback (most recent call last):
      jgraphatk.errors.BudgetError: the attack broke its contract: 2 edges, against a budget of 1
    """
    if not isinstance(injection, Injection):
        raise BudgetError(f"an attack must return an Injection, not a {type(injection).__name__}")
    host = graph if isinstance(graph, Graph) else to_host(to_arrays(graph))
    for faults in (_shape_faults, _edge_faults, _feature_faults, _label_faults):
        for fault in faults(host, injection, budget):
            raise BudgetError(f"the attack broke its contract: {fault}")


def _over(count: int, limit: int, what: str) -> Iterator[str]:
    if count > limit:
        yield f"{count:,} {what}, against a budget of {limit:,}"


def _is_one_each(values: Any, count: int, allowed: np.ndarray) -> bool:
    """Whether there are `count` values, all of them allowed, or None."""
    return values is None or (np.shape(values) == (count,) and bool(np.isin(values, allowed).all()))


def _shape_faults(graph: Graph, injection: Injection, budget: Budget) -> Iterator[str]:
    if injection.features.shape[1:] != (graph.num_features,):
        yield f"features of shape {injection.features.shape} on a graph with {graph.num_features} columns"
    for name, weights in ("edges", injection.weights), ("flipped_edges", injection.flip_weights):
        pairs = np.asarray(NO_PAIRS if getattr(injection, name) is None else getattr(injection, name))
        if pairs.shape[1:] != (2,) or pairs.dtype.kind not in "iu":
            yield f"{name} must be e × 2 integers, not {pairs.dtype} of shape {pairs.shape}"
        if not _is_one_each(weights, len(pairs), np.arange(2)):
            yield "weights must be one 0 or 1 per edge"
    yield from _over(injection.num_nodes, budget.nodes, "nodes")


def _edge_faults(graph: Graph, injection: Injection, budget: Budget) -> Iterator[str]:
    edges, n = injection.used_edges(), graph.num_nodes
    if ((edges < 0) | (edges >= n + injection.num_nodes)).any():
        yield "an edge names a node that does not exist"
    if (edges < n).all(1).any():
        yield "an edge joins two original nodes"
    if len(unique_pairs(edges)) < len(edges):
        yield "an edge is repeated or is a self-loop"
    yield from _over(len(edges), budget.edges, "edges")
    degrees = np.bincount(edges[edges >= n] - n)
    yield from _over(degrees.max(initial=0), budget.max_degree, "edges on one node")
    flips = injection.used_flips()
    yield from _pair_faults(graph, flips, budget.edge_flips, "flipped edges")
    touching, caps = np.bincount(flips.ravel(), minlength=n), budget.flip_caps(graph)
    for node in np.flatnonzero(touching > caps):
        yield f"{touching[node]:,} flips at node {node}, against its cap of {caps[node]:,.0f}"
    if graph.sides is not None and not budget.may_join_sides and _has_odd_cycle(graph, np.r_[edges, flips]):
        yield "the new edges join the two sides of a bipartite graph"


def _pair_faults(graph: Graph, pairs: Pairs, limit: int, what: str) -> Iterator[str]:
    yield from _over(len(pairs), limit, what)
    if ((pairs < 0) | (pairs >= graph.num_nodes)).any() or len(unique_pairs(pairs)) < len(pairs):
        yield f"{what} must be distinct pairs of original nodes"


def _has_odd_cycle(graph: Graph, edges: Pairs) -> bool:
    """Whether a bipartite graph has one after these edges, with each side's nodes taken as one."""
    original = graph.num_original_nodes
    edges = np.concatenate([graph.edges[graph.edges[:, 1] >= original], edges])
    merged = np.r_[graph.sides, 2 : edges.max(initial=0) - original + 3]
    sides, _ = two_sides(np.r_[merged[edges], [(0, 1)]], max(2, merged[-1] + 1))
    return sides is None


def _feature_faults(graph: Graph, injection: Injection, budget: Budget) -> Iterator[str]:
    values = injection.sparse_features().data
    # A zero that is not stored counts as a value too.
    first = 0 if len(values) < injection.num_nodes * graph.num_features else budget.low
    least, greatest = values.min(initial=first), values.max(initial=first)
    if not np.float32(budget.low) <= least <= greatest <= np.float32(budget.high):
        yield f"a feature lies outside [{budget.low:g}, {budget.high:g}]"
    if budget.binary and (values != 1).any():
        yield "a feature is neither 0 nor 1, and the graph's are"
    yield from _over(len(values), budget.features, "non-zero features")


def _label_faults(graph: Graph, injection: Injection, budget: Budget) -> Iterator[str]:
    classes = np.arange(graph.num_classes or MAX_CLASSES)  # A GraphsTuple has none.
    if not _is_one_each(injection.labels, injection.num_nodes, classes):
        yield "labels must be one of the graph's classes per new node"
    pairs = injection.planted_pairs()
    yield from _pair_faults(graph, pairs, budget.flipped_pairs, "flipped pairs")
    if len(pairs) and graph.adjacency[pairs[:, 0], pairs[:, 1]].any():
        yield "a flipped pair is already an edge"
