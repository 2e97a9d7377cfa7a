"""The one check that every attack's result goes through. It knows nothing of the attack."""

from collections.abc import Iterator

import numpy as np

from jgraphatk.errors import BudgetError
from jgraphatk.graph.budget import Budget
from jgraphatk.graph.graph import Graph
from jgraphatk.graph.injection import Injection
from jgraphatk.graph.pairs import is_among, unique_pairs


def usage(injection: Injection | None) -> dict[str, int]:
    """What an injection holds, counted from its arrays; zeros where there is none."""
    return {
        "injected_nodes": injection.num_nodes if injection else 0,
        "injected_edges": len(injection.used_edges()) if injection else 0,
        "injected_features": injection.sparse_features().nnz if injection else 0,
    }


def check_injection(graph: Graph, injection: Injection, budget: Budget) -> None:
    """Raises `BudgetError` unless the injection is well formed, within budget and adds only new nodes."""
    for faults in (_shape_faults, _edge_faults, _feature_faults, _label_faults):
        for fault in faults(graph, injection, budget):
            raise BudgetError(f"the attack broke its contract: {fault}")


def _over(count: int, limit: int, what: str) -> Iterator[str]:
    if count > limit:
        yield f"{count:,} {what}, against a budget of {limit:,}"


def _shape_faults(graph: Graph, injection: Injection, budget: Budget) -> Iterator[str]:
    if injection.features.shape[1:] != (graph.num_features,):
        yield f"features of shape {injection.features.shape} on a graph with {graph.num_features} columns"
    if injection.edges.shape[1:] != (2,) or injection.edges.dtype.kind not in "iu":
        yield f"edges must be e × 2 integers, not {injection.edges.dtype} of shape {injection.edges.shape}"
    if (weights := injection.weights) is not None and not (
        weights.shape == injection.edges.shape[:1] and np.isin(weights, (0, 1)).all()
    ):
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
    yield from _over(
        np.bincount(edges[edges >= n] - n).max(initial=0), budget.max_degree, "edges on one node"
    )


def _feature_faults(graph: Graph, injection: Injection, budget: Budget) -> Iterator[str]:
    values = injection.sparse_features().data
    has_zeros = len(values) < injection.num_nodes * graph.num_features
    taken = np.append(values, np.float32(0)) if has_zeros else values
    if not ((taken >= np.float32(budget.low)) & (taken <= np.float32(budget.high))).all():
        yield f"a feature lies outside [{budget.low:g}, {budget.high:g}]"
    if budget.binary and (values != 1).any():
        yield "a feature is neither 0 nor 1, and the graph's are"
    yield from _over(len(values), budget.features, "non-zero features")


def _label_faults(graph: Graph, injection: Injection, budget: Budget) -> Iterator[str]:
    if (labels := injection.labels) is not None and not (
        labels.shape == (injection.num_nodes,) and np.isin(labels, np.arange(graph.num_classes)).all()
    ):
        yield "labels must be one of the graph's classes per new node"
    pairs = injection.planted_pairs()
    yield from _over(len(pairs), budget.flipped_pairs, "flipped pairs")
    if ((pairs < 0) | (pairs >= graph.num_nodes)).any() or len(unique_pairs(pairs)) < len(pairs):
        yield "flipped pairs must be distinct pairs of original nodes"
    if len(pairs) and is_among(pairs, graph.edges).any():
        yield "a flipped pair is already an edge"
