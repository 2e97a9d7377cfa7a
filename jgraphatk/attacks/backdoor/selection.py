"""Which pairs to poison."""

from numbers import Integral

import jax
from jaxtyping import Array, Float, PRNGKeyArray

from jgraphatk.attacks.backdoor.interface import Attacker, Pairs, lowest
from jgraphatk.attacks.backdoor.triggers import checked_pairs
from jgraphatk.errors import InputError
from jgraphatk.graph import GraphLike, to_arrays
from jgraphatk.graph.pairs import NO_PAIRS
from jgraphatk.models.decoders import DotDecoder
from jgraphatk.sparse import Operator, top_pairs
from jgraphatk.tracing import fetched
from jgraphatk.training import LinkPredictor


def least_likely_pairs(
    proxy: LinkPredictor, graph: GraphLike, count: int, candidates: Pairs | None = None
) -> Pairs:
    """Finds the non-edges that a proxy scores lowest (HGB, Eq. 8). It works under `jit` and `vmap`.

    Args:
      proxy: a trained link predictor, such as `fit_proxy` returns.
      graph: the graph on which it scores them.
      count: how many. It fixes a shape, so it cannot be traced.
      candidates: the non-edges to choose from. None means every non-edge of the graph, searched exactly
        and in memory linear in n; the proxy's decoder must then be the inner product.

    Returns:
      The pairs, lowest score first. A plain call gives a NumPy array.
    """
    arrays = to_arrays(graph)
    if not isinstance(count, Integral) or count < 0:
        raise InputError(f"`count` must be a whole number from 0 up, not {count!r}")
    if candidates is not None:
        candidates = checked_pairs(candidates, arrays)
        return lowest(candidates, proxy.score(arrays, candidates), count)
    if not isinstance(proxy.model.decoder, DotDecoder) or arrays.sides is not None:
        raise InputError("give `candidates` on a bipartite graph, or for any but an inner-product decoder")
    pairs = top_pairs(proxy.embed(arrays), count, arrays.adjacency, lowest=True)
    return fetched(pairs)


def select_pairs(key: PRNGKeyArray, attacker: Attacker, selection: str, candidates: str = "sampled") -> Pairs:
    """The attacker's `num_pairs` pairs.

    Args:
      selection: "confidence" (the proxy's least likely), "random" or "sparsest" (least ‖x_u‖₁ + ‖x_v‖₁).
      candidates: for "confidence", "sampled" means the training non-edges and "all" every non-edge.
    """
    graph, count, pool = attacker.graph, attacker.num_pairs, attacker.candidates
    if not count:
        return NO_PAIRS
    if selection == "confidence":
        return least_likely_pairs(attacker.proxy(), graph, count, None if candidates == "all" else pool)
    if selection == "sparsest":
        return lowest(pool, _feature_mass(to_arrays(graph).features, pool), count)
    return attacker.random_pairs(key)


@jax.jit
def _feature_mass(features: Operator, pairs: Array) -> Float[Array, "pairs"]:
    return features.with_values(abs(features.entries().values)).row_sums()[pairs].sum(1)
