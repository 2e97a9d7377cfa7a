"""Our own backdoor: bridges as sparse as real nodes, which teach the victim a signature of rare features.

The poison makes the lesson hard. It joins hubs, which dilute a bridge, and each of its bridges holds only a
part of the signature, so the victim must give every one of those features a large weight. A trigger then
spends all its features on the signature.
"""

import dataclasses
import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jgraphatk.attacks.backdoor.bridges import bridges, joint_neighbourhoods, refuse_bipartite
from jgraphatk.attacks.backdoor.interface import Attacker, Backdoor
from jgraphatk.attacks.backdoor.local import Surroundings, Weights, surroundings, triggered_logit
from jgraphatk.attacks.backdoor.rows import feature_rows, largest_entries, rarest_columns
from jgraphatk.errors import InputError
from jgraphatk.graph import Graph, Injection, for_scoring, inject
from jgraphatk.graph.injection import weighted_pairs
from jgraphatk.graph.pairs import Pairs
from jgraphatk.keys import host_rng
from jgraphatk.settings.backdoor import BACKDOORS
from jgraphatk.sparse import EdgeList

_DEFAULTS = BACKDOORS["adaptive"].defaults
_POISON_PAYLOAD = 0.5  # The share of a poison bridge's features that come from the signature.
_STRENGTHS = np.array([1, 0.75, 0.5, 0.25, 0])  # Shares of the payload that are tried against a detector.
_SURE_LOGIT = 3.0
_BRIDGE = np.array([(0, 2), (1, 2)])

Counts = Int[np.ndarray, "pairs"]


def rejected_hubs(attacker: Attacker) -> Pairs:
    """`batch_size` candidates: those that the proxy rejects come first, by falling (1 + d_u)(1 + d_v)."""
    graph, candidates = attacker.graph, attacker.candidates
    accepted = attacker.proxy().score(graph, candidates) >= 0
    return candidates[np.lexsort((-(1 + graph.degrees[candidates]).prod(1), accepted))[: attacker.batch_size]]


def adaptive_backdoor(
    key: PRNGKeyArray,
    attacker: Attacker,
    *,
    rounds: int = _DEFAULTS["rounds"],
    signature_pool: float = _DEFAULTS["signature_pool"],
    bridges_per_pair: int = _DEFAULTS["bridges_per_pair"],
    detector_weight: float = _DEFAULTS["detector_weight"],
) -> Backdoor:
    """Plants a signature. Without a poison, each bridge takes the nearby features of the best gradient.

    Args:
      rounds: gradient steps in choosing features. With none, they are drawn at random.
      signature_pool: the share of columns, rarest first, from which the signature is chosen. The pool is
        never smaller than twice the signature.
      bridges_per_pair: more than one gets past a defence that leaves one neighbour out.
      detector_weight: λ. Each bridge keeps the share s of its payload that maximises s − λ × its score
        under `attacker.detector`.
    """
    refuse_bipartite(attacker.graph)
    if detector_weight and attacker.detector is None:
        raise InputError("detector_weight needs a detector; set `detector` on the Attacker")
    signature_key, poison_key = jax.random.split(key)
    weights = Weights.of(attacker.proxy())
    around = functools.lru_cache(1)(lambda graph: surroundings(weights, for_scoring(graph)))
    builder = _Builder(weights, around, rounds, _typical_value(attacker.graph))
    pairs = rejected_hubs(attacker)[: attacker.num_pairs]
    if len(pairs):
        signature = builder.best_signature(host_rng(signature_key), attacker.graph, pairs, signature_pool)
        builder = dataclasses.replace(builder, signature=signature)

    def trigger(key: PRNGKeyArray, graph: Graph, pairs: Pairs, payload: float = 1.0) -> Injection:
        pairs = np.repeat(pairs, bridges_per_pair, 0)
        if not (detector_weight and attacker.detector):
            return bridges(graph, pairs, builder.rows(key, graph, pairs, payload))
        options = [builder.rows(key, graph, pairs, payload * strength) for strength in _STRENGTHS]
        scores = [attacker.detector(inject(graph, bridges(graph, pairs, rows))) for rows in options]
        best = (_STRENGTHS[:, None] - detector_weight * np.array(scores)[:, graph.num_nodes :]).argmax(0)
        return bridges(graph, pairs, sp.vstack(options, "csr")[best * len(pairs) + np.arange(len(pairs))])

    size = {"nodes_per_pair": bridges_per_pair, "edges_per_pair": 2 * bridges_per_pair}
    weak = functools.partial(trigger, payload=_POISON_PAYLOAD)
    return dataclasses.replace(
        Backdoor.planted(poison_key, attacker.graph, pairs, weak, **size), trigger=trigger
    )


@dataclasses.dataclass(frozen=True)
class _Builder:
    """Makes bridges' features. Rows hold ±1 until they are scaled by `value` at the end."""

    weights: Weights
    around: Callable[[Graph], Surroundings]
    rounds: int
    value: float
    signature: sp.csr_array | None = None  # 1 × d.

    def rows(self, key: PRNGKeyArray, graph: Graph, pairs: Pairs, payload: float) -> sp.csr_array:
        """A bridge per pair: that share of payload, and the rest drawn from the neighbourhood as cover."""
        rng = host_rng(key)
        counts = self.counts(rng, graph, pairs)
        loaded = np.ceil(payload * counts).astype(int)
        nearby = joint_neighbourhoods(graph, pairs) @ graph.features
        if self.signature is None:
            chosen = self.best_nearby(graph, pairs, nearby, _draw(rng, nearby, loaded))
        else:
            chosen = _draw(rng, self.signature[np.zeros(len(pairs), int)], loaded)
        cover = _draw(rng, nearby - nearby * abs(chosen), counts - np.diff(chosen.indptr))
        return self.value * (chosen + cover)

    def counts(self, rng: np.random.Generator, graph: Graph, pairs: Pairs) -> Counts:
        """The feature counts of random real nodes. The harder a pair is to sway, the more it gets."""
        logits, _ = self.slopes(graph, pairs, sp.csr_array((len(pairs), graph.num_features)))
        hardness = (_SURE_LOGIT - logits) * np.sqrt(2.0 + graph.degrees[pairs]).prod(1)
        counts = rng.choice(graph.feature_counts, len(pairs))
        return np.sort(counts)[hardness.argsort().argsort()]

    def best_signature(
        self, rng: np.random.Generator, graph: Graph, pairs: Pairs, pool: float
    ) -> sp.csr_array:
        """As many rare columns as the fullest real node has: those that raise the pairs' logits most."""
        counts = graph.feature_counts
        rarest = rarest_columns(graph, max(2 * counts.max(), 1, round(pool * graph.num_features)))
        kernel, signed = np.asarray(self.weights.first)[rarest], graph.feature_range[0] < 0

        def best(gains: Float[np.ndarray, "pool"]) -> sp.csr_array:
            signs = np.where(signed & (gains < 0), np.float32(-1), np.float32(1))
            kept = np.argsort(-gains * signs)[None, : max(1, counts.max())]
            return feature_rows(graph, rarest[kept], signs[kept])

        signature = best(rng.standard_normal(len(rarest)))
        for _ in range(self.rounds):
            mean_bridge = signature * (counts.mean() / signature.nnz)
            _, slopes = self.slopes(graph, pairs, mean_bridge[np.zeros(len(pairs), int)])
            signature = best(kernel @ slopes.mean(0))
        return signature

    def best_nearby(
        self, graph: Graph, pairs: Pairs, nearby: sp.csr_array, rows: sp.csr_array
    ) -> sp.csr_array:
        """`rows`, with each one's features swapped for the nearby ones that raise its pair's logit most."""
        signs = nearby.sign()
        entries = EdgeList.of_pairs(
            weighted_pairs(np.stack(signs.tocoo().coords, 1), None)[0], graph.num_features
        )
        for _ in range(self.rounds):
            _, slopes = self.slopes(graph, pairs, rows)
            gains = np.asarray(entries.pair_scores(jnp.asarray(slopes), self.weights.first))[: signs.nnz]
            rows = largest_entries(signs, gains * signs.data, np.diff(rows.indptr))
        return rows

    def slopes(self, graph: Graph, pairs: Pairs, rows: sp.csr_array) -> tuple[np.ndarray, np.ndarray]:
        """Each pair's logit with a bridge of those features, and its gradient in the bridge's message."""
        messages = (self.value * rows).astype(np.float32) @ np.asarray(self.weights.first)
        return jax.device_get(_slopes(self.weights, self.around(graph), pairs, messages))


def _typical_value(graph: Graph) -> float:
    """The root mean square of the non-zero features; 1 if they are binary."""
    return float(np.sqrt(np.square(graph.features.data, dtype=float).sum() / max(1, graph.features.nnz)))


def _draw(rng: np.random.Generator, weights: sp.csr_array, counts: Counts) -> sp.csr_array:
    """The signs of `counts` entries per row, drawn without replacement in proportion to their sizes."""
    return largest_entries(weights.sign(), abs(weights.data) / rng.exponential(size=weights.nnz), counts)


@jax.jit
def _slopes(weights: Weights, around: Surroundings, pairs: Array, messages: Array) -> tuple[Array, Array]:
    def logit(message: Array, ends: Surroundings) -> Array:
        return triggered_logit(weights, ends, message[None], _BRIDGE, jnp.ones(2))

    return jax.vmap(jax.value_and_grad(logit))(messages, around.at(pairs))
