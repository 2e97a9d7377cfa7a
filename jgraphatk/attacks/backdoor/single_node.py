"""Single Node (Dai and Sun, arXiv:2401.02663): one node with rare features, shared by every pair."""

import math

import numpy as np
from jaxtyping import PRNGKeyArray

from jgraphatk.attacks.backdoor.bridges import refuse_bipartite
from jgraphatk.attacks.backdoor.interface import Attacker, Backdoor
from jgraphatk.attacks.backdoor.rows import feature_rows, rarest_columns, within_range
from jgraphatk.attacks.backdoor.selection import select_pairs
from jgraphatk.graph import Graph, Injection
from jgraphatk.graph.pairs import Pairs
from jgraphatk.settings.backdoor import BACKDOORS

_DEFAULTS = BACKDOORS["single_node"].defaults
_FEATURE_SHARE = 0.01


def single_node_backdoor(
    key: PRNGKeyArray,
    attacker: Attacker,
    *,
    trigger_features: int | None = _DEFAULTS["trigger_features"],
    selection: str = _DEFAULTS["selection"],
) -> Backdoor:
    """Joins both ends of every pair to one node with the graph's greatest value in its rarest columns.

    Args:
      trigger_features: how many features the node has; None means ⌈0.01 d⌉.
    """
    refuse_bipartite(attacker.graph)
    count = trigger_features or math.ceil(_FEATURE_SHARE * attacker.graph.num_features)
    columns = rarest_columns(attacker.graph, count)
    features = feature_rows(attacker.graph, columns, np.full(columns.shape, attacker.graph.feature_range[1]))

    def trigger(key: PRNGKeyArray, graph: Graph, pairs: Pairs) -> Injection:
        ends = np.unique(pairs)
        return Injection(
            within_range(graph, features), np.stack([ends, np.full_like(ends, graph.num_nodes)], 1)
        )

    pairs = select_pairs(key, attacker, selection)
    return Backdoor.planted(key, attacker.graph, pairs, trigger, shares_nodes=True)
