"""UGBA, the unnoticeable graph backdoor of Dai, Lin, Zhang and Wang (WWW 2023)."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jgraphatk.attacks import driver
from jgraphatk.attacks.node_backdoor.generator import Generator, Triggers
from jgraphatk.attacks.node_backdoor.interface import Attacker, NodeBackdoor, Nodes, attack
from jgraphatk.attacks.node_backdoor.surrogate import OPTIMIZER, Surrogate, improved
from jgraphatk.settings.node_backdoor import NODE_BACKDOORS
from jgraphatk.sparse import Operator
from jgraphatk.sparse.norms import quotient, root

_DEFAULTS = NODE_BACKDOORS["ugba"].defaults
OUTER_NODES = 512  # Triggered beside the hosts, so that the generator serves nodes that are not poisoned.
_ENCODER_EPOCHS, _CLUSTER_STEPS = 200, 25


class _Players(NamedTuple):
    generator: Any  # Each network is held in a `TrainState`.
    surrogate: Any
    loss: Array


@attack
def ugba(
    key: PRNGKeyArray,
    attacker: Attacker,
    *,
    attack_steps: int = _DEFAULTS["attack_steps"],
    homophily_weight: float = _DEFAULTS["homophily_weight"],
    homophily_threshold: float = _DEFAULTS["homophily_threshold"],
) -> NodeBackdoor:
    """UGBA: representative hosts of low degree, and a generator whose triggers resemble their hosts.

    Args:
      key: decides the first weights, the clusters and the nodes that the generator trains on.
      attacker: what `make_attacker` returns.
      attack_steps: each is one Adam step of the surrogate, and then one of the generator.
      homophily_weight: β, the weight of the mean of max(0, θ − cosine) over the triggers' edges.
      homophily_threshold: θ.

    Returns:
      The backdoor of the generator with the lowest loss. Its poison holds the `losses`.
    """
    host_key, outer_key, generator_key, surrogate_key = jax.random.split(key, 4)
    hosts, features = representative_hosts(host_key, attacker), attacker.graph.features
    batch = attacker.batches(outer_key, hosts, OUTER_NODES, OUTER_NODES)

    def step(index: Array, players: _Players) -> tuple[_Players, Array]:
        poison, triggered = players.generator.params(features, hosts), batch(index)
        surrogate, _ = improved(players.surrogate, lambda gcn: gcn.loss(attacker, hosts, poison))

        def loss(generator: Generator) -> Array:
            triggers = generator(features, triggered)
            penalty = unlikeness(triggers, features, triggered, homophily_threshold)
            return surrogate.params.loss(attacker, triggered, triggers) + homophily_weight * penalty

        generator, value = improved(players.generator, loss)
        return _Players(generator, surrogate, value), value

    networks = Generator.init(generator_key, attacker), Surrogate.init(surrogate_key, attacker)
    generator, surrogate = (driver.train_state(each, OPTIMIZER) for each in networks)
    start = _Players(generator, surrogate, jnp.float32(jnp.inf))
    run = driver.run(step, start, attack_steps, lambda _, players: (players, players.loss))
    return attacker.planted(hosts, run.best.generator.params.trigger, run.losses)


def unlikeness(triggers: Triggers, features: Operator, hosts: Nodes, threshold: float) -> Float[Array, ""]:
    """The mean of max(0, threshold − cosine) over the edges that the triggers have."""
    is_edge = jnp.pad(triggers.links > 0.5, ((0, 0), (1, 0)), constant_values=True)
    return jax.nn.relu(threshold - triggers.cosines(features, hosts)).mean(where=is_edge)


def representative_hosts(key: PRNGKeyArray, attacker: Attacker) -> Nodes:
    """The candidates of low degree near a cluster's centre, if not predicted as the target."""
    graph, candidates, (encoder_key, cluster_key) = attacker.graph, attacker.candidates, jax.random.split(key)

    def loss(gcn: Surrogate, index: Array) -> Array:
        return attacker.train.cross_entropy(gcn(graph).logits)

    encoder = driver.minimize(loss, Surrogate.init(encoder_key, attacker), OPTIMIZER, _ENCODER_EPOCHS)
    hidden, logits = encoder.state.params(graph)
    parts = (
        _centre_distances(cluster_key, hidden[candidates], attacker.classes),
        graph.adjacency.row_sums()[candidates],
    )
    scores = sum(quotient(part - part.min(), jnp.ptp(part)) for part in parts)
    is_target = logits[candidates].argmax(1) == attacker.target
    return candidates[jnp.lexsort((scores, is_target))[: attacker.num_hosts]]


def _centre_distances(key: PRNGKeyArray, points: Float[Array, "points width"], count: int) -> Array:
    """Each point's distance to the nearest of that many centres, which k-means finds."""

    def squares(centres: Array) -> Array:
        return (points**2).sum(1)[:, None] - 2 * points @ centres.T + (centres**2).sum(1)[None]

    def move(_: Array, centres: Array) -> Array:
        members = jax.nn.one_hot(squares(centres).argmin(1), count, dtype=points.dtype, axis=0)
        sizes = members.sum(1, keepdims=True)
        return jnp.where(sizes > 0, quotient(members @ points, sizes), centres)

    start = jax.random.choice(key, points, (count,), replace=count > len(points))
    return root(squares(jax.lax.fori_loop(0, _CLUSTER_STEPS, move, start)).min(1))
