"""HGB, the homophily-guided backdoor (Wang, Zhang, Qiao, Yuan and Wang, Applied Sciences 2025)."""

import functools

import jax
import numpy as np
import scipy.sparse as sp
from jaxtyping import PRNGKeyArray

from jgraphatk.attacks.backdoor.bridges import bridges, joint_neighbourhoods, refuse_bipartite
from jgraphatk.attacks.backdoor.interface import Attacker, Backdoor, Trigger
from jgraphatk.attacks.backdoor.selection import select_pairs
from jgraphatk.graph import Graph, Injection
from jgraphatk.graph.pairs import Pairs
from jgraphatk.keys import host_rng
from jgraphatk.settings.backdoor import BACKDOORS

_DEFAULTS = BACKDOORS["homophily"].defaults


def feature_probabilities(counts: sp.csr_array, p_floor: float) -> sp.csr_array:
    """max(log(1 + c) / max log(1 + c), p_floor) for every positive count c, row by row (Eq. 5-6)."""
    logs = counts.log1p()
    peaks = np.repeat(logs.max(axis=1).toarray(), np.diff(logs.indptr))
    logs.data = np.maximum(logs.data / peaks, p_floor)
    return logs


def homophily_bridges(
    key: PRNGKeyArray, graph: Graph, pairs: Pairs, p_floor: float = _DEFAULTS["p_floor"]
) -> Injection:
    """A bridge per pair whose features are Bernoulli draws from the pair's neighbourhood (Eq. 4-7).

    On continuous data the draw gives the support, and each value is the mean of that feature over the
    neighbours that have it.
    """
    members = joint_neighbourhoods(graph, pairs)
    counts = (members @ abs(graph.features.sign())).sorted_indices()
    features = feature_probabilities(counts, p_floor)
    features.data = (host_rng(key).random(features.nnz) < features.data).astype(np.float32)
    features.eliminate_zeros()
    if not graph.has_binary_features:
        counts.data = 1 / counts.data
        features = features * (members @ graph.features) * counts
    return bridges(graph, pairs, features)


def random_bridges(key: PRNGKeyArray, graph: Graph, pairs: Pairs) -> Injection:
    """The ablation without feature synthesis: the mean number of features, in random columns.

    The values are drawn from the graph's non-zero ones.
    """
    rng, count = host_rng(key), round(graph.features.nnz / graph.num_nodes)
    columns = np.array(
        [rng.choice(graph.num_features, count, replace=False) for _ in pairs], np.int32
    ).ravel()
    rows = (rng.choice(graph.features.data, len(columns)), columns, count * np.arange(len(pairs) + 1))
    return bridges(graph, pairs, sp.csr_array(rows, (len(pairs), graph.num_features)))


def homophily_backdoor(
    key: PRNGKeyArray,
    attacker: Attacker,
    *,
    p_floor: float = _DEFAULTS["p_floor"],
    selection: str = _DEFAULTS["selection"],
    candidates: str = _DEFAULTS["candidates"],
    bridge_features: str = _DEFAULTS["bridge_features"],
) -> Backdoor:
    """Bridges the non-edges of which a proxy is surest, and labels them as links (Algorithm 1).

    Args:
      p_floor: the least probability of a feature that occurs in the neighbourhood.
      selection: "confidence", or "random" for the paper's ablation.
      candidates: "sampled" chooses among the training non-edges, "all" among every non-edge.
      bridge_features: "homophily", or "random" for the paper's ablation.
    """
    refuse_bipartite(attacker.graph)
    pair_key, feature_key = jax.random.split(key)
    pairs = select_pairs(pair_key, attacker, selection, candidates)
    triggers: dict[str, Trigger] = {
        "homophily": functools.partial(homophily_bridges, p_floor=p_floor),
        "random": random_bridges,
    }
    return Backdoor.planted(feature_key, attacker.graph, pairs, triggers[bridge_features])
