"""The Erdős–Rényi backdoor (Zhang, Jia, Wang and Gong, SACMAT 2021), adapted to links."""

import itertools

import jax
import numpy as np
from jaxtyping import Bool, PRNGKeyArray
from scipy.sparse.csgraph import connected_components

from jgraphatk.attacks.backdoor.interface import Attacker, Backdoor
from jgraphatk.attacks.backdoor.selection import select_pairs
from jgraphatk.attacks.backdoor.templates import SLOTS, TEMPLATE_SIZE, allowed_slots, wire
from jgraphatk.graph import Graph, Injection
from jgraphatk.graph.pairs import Pairs, pair_matrix
from jgraphatk.keys import host_rng
from jgraphatk.settings.backdoor import BACKDOORS

_DEFAULTS = BACKDOORS["erb"].defaults


def random_template(
    rng: np.random.Generator, allowed: Bool[np.ndarray, "5"], edge_probability: float
) -> Bool[np.ndarray, "5"]:
    """Each allowed slot with that probability, given that u, v, a and b end up connected."""
    # Drawing among the connected templates takes no longer where they are unlikely, as redrawing would.
    templates = np.array(list(itertools.product(*({False, bool(slot)} for slot in allowed))))
    parts = [
        connected_components(pair_matrix(SLOTS[slots], (4, 4)), directed=False)[0] for slots in templates
    ]
    chances = np.where(templates, edge_probability, 1 - edge_probability)[:, allowed].prod(1)
    chances *= np.equal(parts, 1)
    return rng.choice(templates, p=chances / chances.sum())


def erdos_renyi_backdoor(
    key: PRNGKeyArray,
    attacker: Attacker,
    *,
    edge_probability: float = _DEFAULTS["edge_probability"],
    selection: str = _DEFAULTS["selection"],
) -> Backdoor:
    """Gives each pair two copies of random nodes, wired by one random template. It needs no model."""
    pair_key, template_key, feature_key = jax.random.split(key, 3)
    template = random_template(host_rng(template_key), allowed_slots(attacker.graph), edge_probability)

    def trigger(key: PRNGKeyArray, graph: Graph, pairs: Pairs) -> Injection:
        copied = host_rng(key).integers(graph.num_original_nodes, size=2 * len(pairs))
        return wire(graph, pairs, graph.features[copied], template)

    pairs = select_pairs(pair_key, attacker, selection)
    return Backdoor.planted(feature_key, attacker.graph, pairs, trigger, **TEMPLATE_SIZE)
