"""Single Node (Dai and Sun, arXiv:2401.02663): one node with rare features, shared by every pair."""

import math

import jax
import jax.numpy as jnp
from jax.tree_util import Partial
from jaxtyping import Array, PRNGKeyArray

from jgraphatk.attacks.backdoor.interface import Attacker, Backdoor, check_settings
from jgraphatk.attacks.backdoor.rows import FeatureRange, Rows, rarity_ranks
from jgraphatk.attacks.backdoor.selection import select_pairs
from jgraphatk.attacks.backdoor.triggers import refuse_bipartite, shared_nodes
from jgraphatk.graph import GraphArrays, to_arrays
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
      key: decides any random pairs.
      attacker: what `make_attacker` returns.
      trigger_features: how many features the node has; None means ⌈0.01 d⌉.
      selection: "random", "confidence" or "sparsest".

    Returns:
      The poison, and a trigger whose one node all pairs share.
    """
    check_settings(trigger_features=trigger_features, selection=selection)
    refuse_bipartite(graph := to_arrays(attacker.graph))
    features = _rarest_row(graph, trigger_features or math.ceil(_FEATURE_SHARE * graph.num_features))
    pairs = select_pairs(key, attacker, selection)
    return Backdoor.planted(key, graph, pairs, Partial(shared_nodes, features=features), shares_nodes=True)


@jax.jit
def _rarest_row(graph: GraphArrays, count: Array) -> Rows:
    return jnp.where(rarity_ranks(graph) < count, FeatureRange.of(graph).high, 0)[None]
