"""What an attack may use."""

import dataclasses

from jgraphatk.errors import BudgetError
from jgraphatk.graph.graph import Graph
from jgraphatk.settings.inject import InjectConfig


@dataclasses.dataclass(frozen=True)
class Budget:
    """Limits on an `Injection`. Being hashable, it can fix the shapes of a compiled attack.

    Attributes:
      nodes: new nodes.
      edges: new undirected edges, in total.
      features: non-zero features of the new nodes, in total.
      max_degree: edges of any one new node.
      low: the least feature value.
      high: the greatest feature value.
      binary: whether features must be 0 or 1.
      flipped_pairs: non-edges that may be labelled as links.
    """

    nodes: int
    edges: int
    features: int
    max_degree: int
    low: float = 0.0
    high: float = 1.0
    binary: bool = True
    flipped_pairs: int = 0

    @classmethod
    def within_range(cls, graph: Graph, **counts: int) -> "Budget":
        """A budget with the given counts whose feature values are of the graph's own kind and range."""
        low, high = graph.feature_range
        return cls(low=low, high=high, binary=graph.has_binary_features, **counts)


def share_of(rate: float, total: int, flag: str, unit: str) -> int:
    """round(rate × total), which may be zero only if the rate is."""
    count = round(rate * total)
    if rate and not count:
        raise BudgetError(f"--{flag}={rate} of {total:,} {unit} rounds to zero; use at least {1 / total:.2g}")
    return count


def injection_budget(
    graph: Graph, nodes: int, max_degree: int | None = None, edges_per_node: int | None = None
) -> Budget:
    """IMGIA's budget for m new nodes: Δ_S = ⌊m·d_avg⌋ edges and Δ_F = ⌊m·x_avg⌋ non-zero features.

    `edges_per_node` takes the place of the mean degree d_avg.
    """
    n = graph.num_nodes
    if edges_per_node and edges_per_node > min(max_degree or n, n):
        limit = f"--max_fake_degree={max_degree}" if edges_per_node <= n else f"the graph's {n:,} nodes"
        raise BudgetError(f"--edges_per_fake={edges_per_node} exceeds {limit}; ask for fewer edges")
    edges = nodes * edges_per_node if edges_per_node else nodes * 2 * len(graph.edges) // n
    if not edges:
        raise BudgetError(f"{nodes} fake nodes of the graph's mean degree get no edge; ask for more nodes")
    max_degree = min(max_degree or n, n)
    features = max(nodes, nodes * graph.features.nnz // n)  # A row without any feature would be no attack.
    return Budget.within_range(
        graph, nodes=nodes, edges=min(edges, nodes * max_degree), features=features, max_degree=max_degree
    )


def dense_budget(graph: Graph, budget: Budget, low: float | None = None, high: float | None = None) -> Budget:
    """The same nodes and edges, with every feature free in [low, high]; by default the budget's own range."""
    low, high = float(budget.low if low is None else low), float(budget.high if high is None else high)
    if not low < high:
        raise BudgetError(f"the box [{low:g}, {high:g}] is empty; set --feature_low below --feature_high")
    features = budget.nodes * graph.num_features
    return dataclasses.replace(budget, features=features, low=low, high=high, binary=False)


def trial_budget(graph: Graph, config: InjectConfig) -> Budget:
    """What every attack of an injection trial, and its control, may use."""
    nodes = config.fake_nodes or share_of(config.node_ratio, graph.num_nodes, "node_ratio", "nodes")
    if nodes > graph.num_nodes:  # The limit of --node_ratio.
        raise BudgetError(
            f"--fake_nodes={nodes} exceeds the graph's {graph.num_nodes:,} nodes; ask for fewer"
        )
    budget = injection_budget(graph, nodes, config.max_fake_degree, config.edges_per_fake)
    if config.feature_budget == "dense":
        return dense_budget(graph, budget, config.feature_low, config.feature_high)
    return budget
