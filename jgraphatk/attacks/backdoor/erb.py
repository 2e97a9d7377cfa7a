"""The Erdős–Rényi backdoor (Zhang, Jia, Wang and Gong, SACMAT 2021), adapted to links."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from jaxtyping import Array, Bool, PRNGKeyArray

from jgraphatk.attacks.backdoor import triggers
from jgraphatk.attacks.backdoor.interface import Attacker, Backdoor, check_settings
from jgraphatk.attacks.backdoor.selection import select_pairs
from jgraphatk.attacks.backdoor.triggers import TEMPLATE, TEMPLATE_SIZE, Design, compiled_trigger
from jgraphatk.graph import GraphArrays, to_arrays
from jgraphatk.settings.backdoor import BACKDOORS
from jgraphatk.sparse.products import dense_rows

_DEFAULTS = BACKDOORS["erb"].defaults
_SUBSETS = np.array(list(itertools.product([False, True], repeat=len(TEMPLATE))))
# Four nodes are connected if three or more edges touch them all.
_CONNECTED = _SUBSETS[[edges.sum() >= 3 and len(set(TEMPLATE[edges].flat)) == 4 for edges in _SUBSETS]]


def erdos_renyi_backdoor(
    key: PRNGKeyArray,
    attacker: Attacker,
    *,
    edge_probability: float = _DEFAULTS["edge_probability"],
    selection: str = _DEFAULTS["selection"],
) -> Backdoor:
    """Gives each pair two copies of random nodes, wired by one random template. It needs no model.

    Args:
      key: decides the template, the copied nodes and any random pairs.
      attacker: what `make_attacker` returns.
      edge_probability: of each of the template's five edges, given that it is connected.
      selection: "random", "confidence" or "sparsest".

    Returns:
      The poison, and a trigger that repeats the template with new copies.
    """
    check_settings(edge_probability=edge_probability, selection=selection)
    graph, (pair_key, template_key, feature_key) = to_arrays(attacker.graph), jax.random.split(key, 3)
    template = random_template(template_key, triggers.allowed_edges(graph), edge_probability)
    trigger = Partial(_copies, template=template, num_real=graph.num_nodes)
    pairs = select_pairs(pair_key, attacker, selection)
    return Backdoor.planted(feature_key, graph, pairs, trigger, **TEMPLATE_SIZE)


@jax.jit
def random_template(key: PRNGKeyArray, allowed: Bool[Array, "5"], probability: Array) -> Bool[Array, "5"]:
    """Each allowed edge with that probability, given that u, v, a and b end up connected."""
    # Drawing among the connected templates takes no longer where they are unlikely, as redrawing would.
    chances = (probability * allowed)[None]
    return jax.random.choice(key, _CONNECTED, p=jnp.where(_CONNECTED, chances, 1 - chances).prod(1))


@compiled_trigger
def _copies(key: PRNGKeyArray, graph: GraphArrays, pairs: Array, template: Array, num_real: Array) -> Design:
    copied = jax.random.randint(key, pairs.shape, 0, jnp.minimum(num_real, graph.num_nodes), jnp.int32)
    return TEMPLATE, lambda items: (dense_rows(graph.features, copied[items].ravel()), template[None])
