"""DPGBA, the distribution-preserving graph backdoor of Zhang, Lin, Dai and Wang (KDD 2024)."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax.training.train_state import TrainState
from jaxtyping import Array, Float, PRNGKeyArray

from jgraphatk.attacks import driver
from jgraphatk.attacks.node_backdoor.generator import Affine, Generator, Triggers
from jgraphatk.attacks.node_backdoor.interface import SIZE, Attacker, NodeBackdoor, Nodes, attack
from jgraphatk.attacks.node_backdoor.surrogate import Outputs, Surrogate, improved
from jgraphatk.defenses.outliers import reconstruction_errors
from jgraphatk.settings.node_backdoor import NODE_BACKDOORS
from jgraphatk.sparse.norms import TINY, quotient, root
from jgraphatk.sparse.products import dense_rows
from jgraphatk.training.nodes import WEIGHT_DECAY
from jgraphatk.training.trainer import adam

_DEFAULTS = NODE_BACKDOORS["dpgba"].defaults
_OPTIMIZER = adam(0.005, WEIGHT_DECAY)
_OUTER_NODES = 256
_DISCRIMINATOR_WIDTH = 32
_TYPICAL_DEVIATIONS = 1.0
_ANCHORS, _EMBEDDING_WEIGHT = 10, 3.0


class _Discriminator(NamedTuple):
    first: Affine
    second: Affine

    def __call__(self, rows: Array | Triggers) -> Float[Array, "rows"]:
        """The logit that each row is a real node's."""
        return self.second(jax.nn.relu(self.first(rows)))[:, 0]


class _Players(NamedTuple):
    generator: Any  # Each network is held in a `TrainState`.
    surrogate: Any
    discriminator: Any


@attack
def dpgba(
    key: PRNGKeyArray,
    attacker: Attacker,
    *,
    attack_steps: int = _DEFAULTS["attack_steps"],
    discriminator_weight: float = _DEFAULTS["discriminator_weight"],
    discriminator_steps: int = _DEFAULTS["discriminator_steps"],
) -> NodeBackdoor:
    """DPGBA: random hosts, and a generator whose rows a discriminator cannot tell from typical real ones.

    Args:
      key: decides the hosts, the first weights and each step's nodes.
      attacker: what `make_attacker` returns.
      attack_steps: each trains the surrogate, the discriminator and the generator in turn.
      discriminator_weight: the weight of −ln D(row is real) in the generator's loss.
      discriminator_steps: Adam steps of the discriminator in each.

    Returns:
      The backdoor of the last generator. Its poison holds the `losses`.
    """
    host_key, typical_key, batch_key, step_key, *init_keys = jax.random.split(key, 8)
    hosts, features = attacker.draw(host_key, attacker.num_hosts), attacker.graph.features
    errors = reconstruction_errors(typical_key, features)
    is_typical = abs(errors - errors.mean()) <= _TYPICAL_DEVIATIONS * errors.std()
    typical = jnp.flatnonzero(is_typical, size=len(errors))
    batch = attacker.batches(batch_key, hosts, len(attacker.candidates), _OUTER_NODES)

    def step(index: Array, players: _Players) -> tuple[_Players, Array]:
        poison = players.generator.params(features, hosts)
        surrogate, _ = improved(players.surrogate, lambda gcn: gcn.loss(attacker, hosts, poison))
        drawn = jax.random.randint(
            jax.random.fold_in(step_key, index), (SIZE * len(hosts),), 0, is_typical.sum()
        )
        rows = jnp.concatenate([dense_rows(features, jnp.int32(typical[drawn])), poison.rows()])
        signs = jnp.repeat(jnp.float32([-1, 1]), len(drawn))

        def tell_apart(_: Array, state: TrainState) -> TrainState:
            return improved(state, lambda network: jax.nn.softplus(signs * network(rows)).mean())[0]

        discriminator = jax.lax.fori_loop(0, discriminator_steps, tell_apart, players.discriminator)
        triggered = batch(index)

        def loss(generator: Generator) -> Array:
            triggers = generator(features, triggered)
            outputs = surrogate.params(attacker.graph, triggered, triggers)
            likelihoods = jax.nn.log_softmax(outputs.logits[triggered])[:, attacker.target]
            weights = jax.lax.stop_gradient(1 + jnp.exp(-jnp.exp(likelihoods)))
            found = jax.nn.softplus(-discriminator.params(triggers)).mean()
            apart = embedding_loss(attacker, outputs, triggered)
            return -(weights * likelihoods).mean() + discriminator_weight * found + _EMBEDDING_WEIGHT * apart

        generator, value = improved(players.generator, loss)
        return _Players(generator, surrogate, discriminator), value

    layers = (features.shape[1], _DISCRIMINATOR_WIDTH), (_DISCRIMINATOR_WIDTH, 1)
    networks = (
        Generator.init(init_keys[0], attacker),
        Surrogate.init(init_keys[1], attacker),
        _Discriminator(
            *(Affine.init(each, *shape) for each, shape in zip(init_keys[2:], layers, strict=True))
        ),
    )
    run = driver.run(
        step, _Players(*(driver.train_state(each, _OPTIMIZER) for each in networks)), attack_steps
    )
    return attacker.planted(hosts, run.state.generator.params.trigger, run.losses)


def embedding_loss(attacker: Attacker, outputs: Outputs, hosts: Nodes) -> Float[Array, ""]:
    """Draws the hosts' embeddings to each other and to the surest training nodes of the target class.

    It is the mean over hosts h and those anchors a of −ln[e^cos(h, a) / (e^cos(h, a) + Σ_b e^cos(h, b))],
    where b are the other classes' training nodes, less the mean cosine between hosts.
    """

    def units(nodes: Nodes) -> Array:
        rows = outputs.hidden[nodes]
        return quotient(rows, root((rows**2).sum(1, keepdims=True), TINY))

    train, is_target = attacker.train.nodes, attacker.train.labels == attacker.target
    sureness = jnp.where(is_target, jax.nn.softmax(outputs.logits[train])[:, attacker.target], -1)
    _, anchors = jax.lax.top_k(sureness, min(_ANCHORS, len(train)))
    embedded, known = units(hosts), units(train)
    near, far = embedded @ known[anchors].T, jnp.exp(embedded @ known.T) @ jnp.float32(~is_target)
    contrast = (jnp.log(jnp.exp(near) + far[:, None]) - near).mean(0)
    mean = quotient((contrast * is_target[anchors]).sum(), is_target[anchors].sum())
    return mean - (embedded.mean(0) ** 2).sum()
