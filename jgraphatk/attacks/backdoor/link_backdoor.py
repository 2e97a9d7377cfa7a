"""Link-Backdoor (Zheng, Xiong, Ma, Huang and Chen, arXiv:2208.06776): two shared nodes, set by gradient."""

import functools

import jax
import jax.numpy as jnp
from jax.tree_util import Partial
from jaxtyping import Array, PRNGKeyArray

from jgraphatk import models
from jgraphatk.attacks.backdoor.interface import Attacker, Backdoor, Victim, check_settings, lowest
from jgraphatk.attacks.backdoor.rows import FeatureRange, Rows
from jgraphatk.attacks.backdoor.triggers import TEMPLATE_SIZE, no_trigger, shared_nodes
from jgraphatk.defenses import Pipeline
from jgraphatk.errors import InputError
from jgraphatk.graph import inject
from jgraphatk.settings.backdoor import BACKDOORS
from jgraphatk.sparse.products import dense_rows
from jgraphatk.tracing import jit_loop
from jgraphatk.training import LinkPredictor
from jgraphatk.training.trainer import State, Variables

_DEFAULTS = BACKDOORS["link_backdoor"].defaults
CLEAN_EPOCHS = 120
EPOCHS_PER_ROUND = 20
_STEP = 0.3  # Of a real-valued feature, as a share of the graph's range.


def gradient_link_backdoor(
    key: PRNGKeyArray,
    attacker: Attacker,
    *,
    trigger_features: int | None = _DEFAULTS["trigger_features"],
    rounds: int = _DEFAULTS["rounds"],
    access: str = _DEFAULTS["access"],
) -> Backdoor:
    """Link-Backdoor: trains a model, then alternates an update of the trigger with training on the poison.

    Args:
      key: decides the surrogate, the pairs and the first features.
      attacker: what `make_attacker` returns.
      trigger_features: the most non-zero features that an update leaves a node; None means no limit.
      rounds: how many updates. With none, the two nodes stay copies of random nodes.
      access: "surrogate" trains a GAE of the attacker's own; "white_box" trains `attacker.victim` behind
        its defence, and returns it unless that defence changes the training.

    Returns:
      The poison, whose `losses` hold log Σ (1 − s(u, v)) before each update, and a trigger whose two nodes
      all pairs share.
    """
    check_settings(trigger_features=trigger_features, rounds=rounds, access=access)
    model_key, pair_key, round_key = jax.random.split(key, 3)
    target = attacker.victim if access == "white_box" else Victim(model_key, models.gae())
    if target is None:
        raise InputError("a white-box attack needs the victim; set `victim` on the Attacker")
    graph, pool, limit = attacker.graph, attacker.candidates, trigger_features
    clean = attacker.train(target, no_trigger(graph), CLEAN_EPOCHS)

    # Pairs that the clean model rejects come first, in random order.
    accepted = _defended(target, clean.variables).score(graph, pool) >= 0
    pairs = lowest(pool, accepted + jax.random.uniform(pair_key, accepted.shape), attacker.batch_size)
    target = target.replace(key=round_key)
    (features, state), losses = _alternate(attacker.on_device(), target, clean.state, pairs, limit, rounds)
    epochs = clean.epochs + rounds * min(EPOCHS_PER_ROUND, attacker.schedule.max_epochs)
    is_deployed = access == "white_box" and not target.defense.retrains
    victim = LinkPredictor(target.model, state.variables, epochs) if is_deployed else None
    details = TEMPLATE_SIZE | {"shares_nodes": True, "victim": victim}
    trigger = Partial(shared_nodes, features=features)
    return Backdoor.planted(key, graph, pairs[: attacker.num_pairs], trigger, losses, **details)


def sign_step(values: FeatureRange, features: Rows, gradient: Rows, limit: Array | None = None) -> Rows:
    """One update of every coordinate: x = [g < 0] if features are binary, else a clipped step along −sign g.

    Args:
      limit: keep only this many coordinates per node, those of the most negative gradient.
    """
    low, high, binary = values
    moved = (features - _STEP * (high - low) * jnp.sign(gradient)).clip(low, high)
    updated = jnp.where(binary, gradient < 0, moved)
    return updated if limit is None else jnp.where(gradient.argsort().argsort() < limit, updated, 0)


def _defended(target: Victim, variables: Variables) -> Pipeline:
    """The model behind its defence. One member stands for an ensemble."""
    return Pipeline(LinkPredictor(target.model, variables), target.defense.replace(members=1), target.key)


@functools.partial(jit_loop, static_argnames="rounds")
def _alternate(
    attacker: Attacker, target: Victim, state: State, pairs: Array, limit: Array | None, rounds: int
) -> tuple[tuple[Rows, State], Array]:
    graph, poisoned = attacker.graph, pairs[: attacker.num_pairs]
    start_key, key = jax.random.split(target.key)
    start = dense_rows(graph.features, jax.random.randint(start_key, (2,), 0, graph.num_nodes, jnp.int32))
    trigger, values = shared_nodes(key, graph, pairs, features=start), FeatureRange.of(graph)

    def loss(features: Rows, state: State) -> Array:
        triggered = inject(graph, trigger.replace(features=features))
        logits = _defended(target, state.variables).score(triggered, pairs)
        # log Σ (1 − s) has the gradient signs of Σ (1 − s), and keeps them where the sigmoid saturates.
        return jax.nn.logsumexp(jax.nn.log_sigmoid(-logits))

    def one_round(carry: tuple[Rows, State], key: PRNGKeyArray) -> tuple[tuple[Rows, State], Array]:
        features, state = carry
        value, gradient = jax.value_and_grad(loss)(features, state)
        features = sign_step(values, features, gradient, limit)
        poison = shared_nodes(key, graph, poisoned, features=features).replace(flipped_pairs=poisoned)
        trained = attacker.train(target.replace(key=key), poison, EPOCHS_PER_ROUND, state)
        return (features, trained.state), jnp.where(trained.finite, value, jnp.nan)

    return jax.lax.scan(one_round, (start, state), jax.random.split(key, rounds))
