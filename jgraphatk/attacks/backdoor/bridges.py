"""The path trigger u–t–v, and the neighbourhood around it."""

import numpy as np
import scipy.sparse as sp
from jaxtyping import Array, Float

from jgraphatk.attacks.backdoor.rows import within_range
from jgraphatk.errors import SettingError
from jgraphatk.graph import Graph, Injection
from jgraphatk.graph.pairs import Pairs, pair_matrix


def refuse_bipartite(graph: Graph) -> None:
    """Raises for a bipartite graph, where no node can be a neighbour of both ends of a possible link."""
    if graph.sides is not None:
        raise SettingError(
            "this trigger joins one new node to both ends of a pair, which a bipartite graph cannot have; "
            "use --attack=link_backdoor, erb or gta, or --bipartite=no if such links can exist"
        )


def bridges(
    graph: Graph, pairs: Pairs, features: Float[Array | np.ndarray, "pairs d"] | sp.csr_array
) -> Injection:
    """One new node per pair, joined to both of its ends."""
    refuse_bipartite(graph)
    new_nodes = np.repeat(graph.num_nodes + np.arange(len(pairs)), 2)
    return Injection(within_range(graph, features), np.stack([np.ravel(pairs), new_nodes], 1, dtype=np.int32))


def joint_neighbourhoods(graph: Graph, pairs: Pairs) -> sp.csr_array:
    """A pairs × n matrix with a 1 for u, v and each neighbour of either (Eq. 4)."""
    memberships = np.stack([np.repeat(np.arange(len(pairs)), 2), np.ravel(pairs)], 1)
    ends = pair_matrix(memberships, (len(pairs), graph.num_nodes))
    return (ends + ends @ graph.adjacency).sign()
