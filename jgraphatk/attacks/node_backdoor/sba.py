"""SBA, the subgraph backdoor of Zhang, Jia, Wang and Gong (SACMAT 2021), as adapted to nodes."""

import jax
import jax.numpy as jnp
from jax.tree_util import Partial
from jaxtyping import Array, PRNGKeyArray

from jgraphatk.attacks.backdoor.rows import largest
from jgraphatk.attacks.node_backdoor.interface import (
    INNER_PAIRS,
    SIZE,
    Attacker,
    NodeBackdoor,
    Nodes,
    attack,
    wired,
)
from jgraphatk.graph import GraphLike, Injection, to_arrays
from jgraphatk.settings.node_backdoor import NODE_BACKDOORS
from jgraphatk.sparse.norms import map_values, root
from jgraphatk.sparse.products import dense_rows


@attack
def sba(
    key: PRNGKeyArray, attacker: Attacker, *, sba_rows: str = NODE_BACKDOORS["sba"].defaults["sba_rows"]
) -> NodeBackdoor:
    """SBA: random hosts, and one fixed trigger whose inner pairs are each linked with probability ½.

    Args:
      key: decides the hosts and the trigger.
      attacker: what `make_attacker` returns.
      sba_rows: "sampled" copies three real rows. "generated" draws each column from a normal with that
        column's mean and deviation.

    Returns:
      The backdoor. A row that exceeds the budget keeps its largest entries.
    """
    host_key, row_key, link_key = jax.random.split(key, 3)
    features, budget, n = attacker.graph.features, attacker.budget, attacker.graph.num_nodes
    if sba_rows == "sampled":
        rows = dense_rows(features, jax.random.randint(row_key, (SIZE,), 0, n, jnp.int32))
    else:
        mean, square = (part.T.row_sums()[None] / n for part in (features, map_values(jnp.square, features)))
        rows = mean + root(square - mean**2) * jax.random.normal(
            row_key, (SIZE, features.shape[1]), jnp.float32
        )
    rows = rows.clip(budget.low, budget.high)
    rows *= largest(abs(rows), jnp.int32(budget.features_per_node), budget.features_per_node)
    links = jax.random.bernoulli(link_key, shape=(len(INNER_PAIRS),))
    trigger = Partial(_copies, jnp.float32(rows > 0) if budget.binary else rows, jnp.float32(links))
    return attacker.planted(attacker.draw(host_key, attacker.num_hosts), trigger)


def _copies(rows: Array, links: Array, graph: GraphLike, hosts: Nodes) -> Injection:
    copies = len(hosts), 1
    return wired(to_arrays(graph).num_nodes, hosts, jnp.tile(rows, copies), jnp.tile(links, copies))
