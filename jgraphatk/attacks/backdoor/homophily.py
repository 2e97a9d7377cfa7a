"""HGB, the homophily-guided backdoor (Wang, Zhang, Qiao, Yuan and Wang, Applied Sciences 2025)."""

import jax
import jax.numpy as jnp
from jax.tree_util import Partial
from jaxtyping import Array, PRNGKeyArray

from jgraphatk.attacks.backdoor.interface import Attacker, Backdoor, Pairs, check_settings
from jgraphatk.attacks.backdoor.rows import FeatureRange, Rows, joint_neighbourhoods, largest
from jgraphatk.attacks.backdoor.selection import select_pairs
from jgraphatk.attacks.backdoor.triggers import BRIDGE, Design, compiled_trigger, refuse_bipartite
from jgraphatk.graph import GraphArrays, GraphLike, Injection
from jgraphatk.keys import random_rows
from jgraphatk.settings.backdoor import BACKDOORS

_DEFAULTS = BACKDOORS["homophily"].defaults


def homophily_backdoor(
    key: PRNGKeyArray,
    attacker: Attacker,
    *,
    p_floor: float = _DEFAULTS["p_floor"],
    selection: str = _DEFAULTS["selection"],
    candidates: str = _DEFAULTS["candidates"],
    bridge_features: str = _DEFAULTS["bridge_features"],
) -> Backdoor:
    """HGB: bridges the non-edges of which a proxy is surest, and labels them as links (Algorithm 1).

    Args:
      key: decides the bridges' features, and any random pairs.
      attacker: what `make_attacker` returns.
      p_floor: the least probability of a feature that occurs in the neighbourhood.
      selection: "confidence", "random" for the paper's ablation, or "sparsest".
      candidates: "sampled" chooses among the training non-edges, "all" among every non-edge.
      bridge_features: "homophily", or "random" for the paper's ablation.

    Returns:
      The poison, and a trigger that gives each pair a bridge of its own.

    Examples:
      >>> from jgraphatk import data, graph as jg
      >>> from jgraphatk.attacks.backdoor import make_attacker
      >>> key = jax.random.key(0)
      >>> split = jg.split_links(key, data.load("synthetic:200"))
      >>> backdoor = homophily_backdoor(key, make_attacker(key, split), selection="random")
      >>> backdoor.trigger(key, split.train_graph, split.test_negatives[:3]).num_nodes
      3
    """
    check_settings(p_floor=p_floor, selection=selection, candidates=candidates)
    check_settings(bridge_features=bridge_features)
    refuse_bipartite(attacker.graph)
    pair_key, feature_key = jax.random.split(key)
    pairs = select_pairs(pair_key, attacker, selection, candidates)
    trigger = random_bridges if bridge_features == "random" else Partial(_guided_bridges, p_floor=p_floor)
    return Backdoor.planted(feature_key, attacker.graph, pairs, trigger)


def homophily_bridges(
    key: PRNGKeyArray, graph: GraphLike, pairs: Pairs, p_floor: float = _DEFAULTS["p_floor"]
) -> Injection:
    """Joins each pair to a new node whose features are drawn from the pair's neighbourhood (HGB, Eq. 4-7).

    With c the count of a feature over u, v and their neighbours, a bridge takes each feature of c > 0 with
    the probability max(log(1 + c) / max log(1 + c), p_floor). On continuous data its value is the mean over
    the neighbours that have it. It works under `jit` and `vmap`.

    Args:
      key: decides the draws.
      graph: the graph that the bridges are for.
      pairs: rows of two node numbers.
      p_floor: the least probability of a feature that occurs in the neighbourhood.

    Returns:
      One node and two edges per pair, in the order of the pairs.

    Examples:
      >>> from jgraphatk.graph import make_graph
      >>> graph = make_graph([(0, 1), (2, 3)], [[1, 0, 0], [1, 0, 0], [0, 1, 0], [0, 1, 0]])
      >>> bridge = homophily_bridges(jax.random.key(0), graph, [(0, 2)])
      >>> bridge.used_edges().tolist(), bridge.sparse_features().toarray().tolist()
      ([[0, 4], [2, 4]], [[1.0, 1.0, 0.0]])
    """
    check_settings(p_floor=p_floor)
    return _guided_bridges(key, graph, pairs, p_floor=p_floor)


def feature_probabilities(counts: Rows, p_floor: Array | float) -> Rows:
    """max(log(1 + c) / max log(1 + c), p_floor) for every positive count c, row by row (Eq. 5-6)."""
    peaks = counts.max(1, keepdims=True, initial=1)
    return jnp.where(counts > 0, jnp.maximum(jnp.log(1 + counts) / jnp.log(1 + peaks), p_floor), 0)


@compiled_trigger
def _guided_bridges(key: PRNGKeyArray, graph: GraphArrays, pairs: Array, p_floor: Array) -> Design:
    nearby, binary = joint_neighbourhoods(graph), FeatureRange.of(graph).binary

    def rows(items: Array) -> tuple[Rows, bool]:
        counts, _ = nearby(ends := pairs[items], lambda values: jnp.float32(values != 0))
        draws = random_rows(key, items, graph.num_features)
        taken = jnp.float32(draws < feature_probabilities(counts, p_floor))
        bridges = jax.lax.cond(binary, lambda: taken, lambda: taken * nearby(ends)[0] / counts.clip(1))
        return bridges, True

    return BRIDGE, rows


@compiled_trigger
def random_bridges(key: PRNGKeyArray, graph: GraphArrays, pairs: Array) -> Design:
    """The ablation: the mean number of features, in random columns, with values of the graph's own."""
    (column_key, value_key), values = jax.random.split(key), graph.features.entries().values
    total, most = jnp.count_nonzero(values), min(graph.num_features, -(-len(values) // graph.num_nodes))
    non_zero, count = values[jnp.nonzero(values, size=len(values))], (total / graph.num_nodes).round()

    def rows(items: Array) -> tuple[Rows, bool]:
        taken = largest(random_rows(column_key, items, graph.num_features), count, most)
        return taken * non_zero[jnp.int32(random_rows(value_key, items, graph.num_features) * total)], True

    return BRIDGE, rows
