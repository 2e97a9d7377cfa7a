"""What an attack may use."""

import dataclasses
import math
from typing import Any

import numpy as np
from jaxtyping import Float

from jgraphatk.errors import BudgetError, SettingError, check_counts
from jgraphatk.graph.arrays import GraphLike
from jgraphatk.graph.graph import Graph
from jgraphatk.graph.pairs import count_possible_pairs
from jgraphatk.graph.splits import on_host
from jgraphatk.settings.inject import InjectConfig


@dataclasses.dataclass(frozen=True)
class Budget:
    """Limits on an `Injection`. Being hashable, it can fix the shapes of a compiled attack.

    Attributes:
      nodes: m, the new nodes.
      edges: Δ_S, their undirected edges in total.
      features: Δ_F, their non-zero features in total.
      max_degree: edges of any one new node.
      low: the least feature value.
      high: the greatest feature value.
      binary: whether features must be 0 or 1.
      flipped_pairs: non-edges that may be labelled as links.
      edge_flips: edges between real nodes that may be added or deleted.
      may_join_sides: whether a bipartite graph may cease to be one, as a trigger on a link makes it.
      flips_per_degree: if given, at most this × a node's degree of the flips may touch it.

    Raises:
      InputError: a count is negative or fractional, or the range is empty or not finite.
    """

    nodes: int
    edges: int
    features: int
    max_degree: int
    low: float = 0.0
    high: float = 1.0
    binary: bool = True
    flipped_pairs: int = 0
    edge_flips: int = 0
    may_join_sides: bool = False
    flips_per_degree: float | None = None

    def __post_init__(self) -> None:
        check_counts(0, **{f.name: getattr(self, f.name) for f in dataclasses.fields(self) if f.type is int})
        if not -math.inf < self.low <= self.high < math.inf:
            raise BudgetError(f"features cannot lie in [{self.low:g}, {self.high:g}]; give a finite range")
        if self.flips_per_degree is not None and not 0 < self.flips_per_degree < math.inf:
            raise BudgetError(f"a cap of {self.flips_per_degree} flips per edge must be positive and finite")

    @classmethod
    def within_range(cls, graph: Graph, **limits: Any) -> "Budget":
        """A budget with the given limits whose feature values are of the graph's own kind and range."""
        if not graph.features.nnz:
            raise SettingError("every feature of the graph is 0; leave `features` out, or give others")
        low, high = graph.feature_range
        return cls(low=low, high=high, binary=graph.has_binary_features, **limits)

    def flip_caps(self, graph: Graph) -> Float[np.ndarray, "n"]:
        """How many flips may touch each node of the clean graph."""
        if self.flips_per_degree is None:
            return np.full(graph.num_nodes, np.inf)
        return np.floor(graph.degrees * (self.flips_per_degree * (1 + 1e-6)))  # 0.29 × 100 is 29.

    @property
    def edges_per_node(self) -> int:
        """b = ⌈Δ_S / m⌉: the most edges of a new node when they are spread evenly."""
        return -(-self.edges // self.nodes)

    @property
    def features_per_node(self) -> int:
        """k = ⌊Δ_F / m⌋: each new node's share of the non-zero features."""
        return self.features // self.nodes


def share_of(rate: float, total: int, setting: str, unit: str) -> int:
    """round(rate × total), which may be zero only if the rate is."""
    count = round(rate * total)
    if rate and not count:
        raise BudgetError(
            f"`{setting}={rate}` of {total:,} {unit} rounds to zero; use at least {1 / total:.2g}"
        )
    return count


def injection_budget(
    graph: GraphLike, nodes: int, max_degree: int | None = None, edges_per_node: int | None = None
) -> Budget:
    """IMGIA's budget, under which a new node has the mean degree and feature count of the real ones.

    Args:
      graph: the clean graph. It is read on the host.
      nodes: m, the number of new nodes.
      max_degree: the most edges of one new node. By default it may link to every node, or to every node of
        one side of a bipartite graph.
      edges_per_node: takes the place of the mean degree.

    Returns:
      A budget of ⌊m × mean degree⌋ edges and ⌊m × mean feature count⌋ non-zero features, whose values lie
      in the graph's range and are binary if the graph's are.

    Examples:
      >>> from jgraphatk.graph import make_graph
      >>> path = make_graph([(0, 1), (1, 2), (2, 3)], [[1, 1], [1, 0], [0, 1], [1, 0]])
      >>> budget = injection_budget(path, nodes=4)
      >>> budget.edges, budget.features, budget.binary
      (6, 5, True)
    """
    check_counts(1, nodes=nodes, max_degree=max_degree, edges_per_node=edges_per_node)
    graph = on_host(graph)
    n = graph.num_nodes
    reach = n if graph.sides is None else int(max(graph.sides.sum(), (~graph.sides).sum()))
    max_degree = min(max_degree or n, reach)
    if edges_per_node and edges_per_node > max_degree:
        limit = f"`max_fake_degree={max_degree}`" if max_degree < reach else f"the {reach:,} nodes to link to"
        raise BudgetError(f"`edges_per_fake={edges_per_node}` exceeds {limit}; ask for fewer edges")
    edges = nodes * edges_per_node if edges_per_node else nodes * 2 * len(graph.edges) // n
    if not edges:
        raise BudgetError(f"{nodes} fake nodes of the graph's mean degree get no edge; ask for more nodes")
    features = max(nodes, nodes * graph.features.nnz // n)  # A row without any feature would be no attack.
    return Budget.within_range(
        graph, nodes=nodes, edges=min(edges, nodes * max_degree), features=features, max_degree=max_degree
    )


def dense_budget(
    graph: GraphLike, budget: Budget, low: float | None = None, high: float | None = None
) -> Budget:
    """The budget of the Graph Robustness Benchmark (Zheng et al. 2021): any row of features within a box.

    Args:
      graph: the clean graph.
      budget: gives the numbers of nodes and edges.
      low: the box's lower end; by default that of `budget`.
      high: its upper end, likewise.

    Returns:
      `budget` with every feature free in [low, high].
    """
    low, high = float(budget.low if low is None else low), float(budget.high if high is None else high)
    if not low < high:
        raise BudgetError(f"the box [{low:g}, {high:g}] is empty; set `feature_low` below `feature_high`")
    features = budget.nodes * on_host(graph).num_features
    return dataclasses.replace(budget, features=features, low=low, high=high, binary=False)


def flip_budget(graph: GraphLike, flips: int, local_ratio: float | None = None) -> Budget:
    """A budget of edges that may be added or deleted between real nodes.

    Args:
      graph: the clean graph. It is read on the host.
      flips: Δ, the additions and deletions together.
      local_ratio: if given, at most ⌊this × its degree⌋ flips may touch a node.

    Returns:
      A budget without new nodes.

    Examples:
      >>> from jgraphatk.graph import make_graph
      >>> flip_budget(make_graph([(0, 1), (1, 2)]), 2).edge_flips
      2
    """
    check_counts(1, flips=flips)
    budget = Budget(0, 0, 0, 0, edge_flips=int(flips), flips_per_degree=local_ratio)
    graph = on_host(graph)
    if flips > (pairs := count_possible_pairs(graph.num_nodes, graph.sides)):
        raise BudgetError(f"{flips:,} flips exceed the graph's {pairs:,} pairs of nodes; ask for fewer")
    if (budget.flip_caps(graph) >= 1).sum() < 2:
        raise BudgetError(f"`local_ratio={local_ratio}` leaves no pair of nodes room for a flip; raise it")
    return budget


def trial_budget(graph: GraphLike, config: InjectConfig) -> Budget:
    """What every attack of an injection trial, and its control, may use.

    Args:
      graph: the clean graph.
      config: the trial's settings, of which those of the group "budget" are read.

    Returns:
      The `injection_budget` that they describe, or its `dense_budget`.
    """
    graph = on_host(graph)
    n = graph.num_nodes
    nodes = config.fake_nodes or share_of(config.node_ratio, n, "node_ratio", "nodes")
    if nodes > n:  # The limit of `node_ratio`.
        raise BudgetError(f"`fake_nodes={nodes}` exceeds the graph's {n:,} nodes; ask for fewer")
    budget = injection_budget(graph, nodes, config.max_fake_degree, config.edges_per_fake)
    if config.feature_budget == "dense":
        return dense_budget(graph, budget, config.feature_low, config.feature_high)
    return budget
