"""Link-Backdoor (Zheng, Xiong, Ma, Huang and Chen, arXiv:2208.06776): two shared nodes, set by gradient."""

import functools

import jax
import jax.numpy as jnp
from jax.tree_util import Partial
from jaxtyping import Array, PRNGKeyArray

from jgraphatk import models
from jgraphatk.attacks.backdoor.interface import Attacker, Backdoor, Victim, check_settings
from jgraphatk.attacks.backdoor.pairs import lowest
from jgraphatk.attacks.backdoor.proxy import fit_epochs
from jgraphatk.attacks.backdoor.rows import FeatureRange, Rows
from jgraphatk.attacks.backdoor.triggers import TEMPLATE_SIZE, shared_nodes
from jgraphatk.errors import InputError
from jgraphatk.graph import LinkSplit, inject, poison_links
from jgraphatk.settings import Schedule
from jgraphatk.settings.backdoor import BACKDOORS
from jgraphatk.sparse.products import dense_rows
from jgraphatk.tracing import jit_loop
from jgraphatk.training import LinkObjective, LinkPredictor, Trainer
from jgraphatk.training.trainer import State, adam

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
      access: "surrogate" trains a GAE of the attacker's own; "white_box" trains `attacker.victim`, and
        returns it.

    Returns:
      The poison, whose `losses` hold log Σ (1 − s(u, v)) before each update, and a trigger whose two nodes
      all pairs share.
    """
    check_settings(trigger_features=trigger_features, rounds=rounds, access=access)
    model_key, pair_key, round_key = jax.random.split(key, 3)
    target = attacker.victim if access == "white_box" else Victim(model_key, models.gae())
    if target is None:
        raise InputError("a white-box attack needs the victim; set `victim` on the Attacker")
    split, schedule = attacker.training_split(), attacker.schedule
    trainer = Trainer(LinkObjective(target.model, target.fresh_negatives), adam(schedule.learning_rate))
    clean = fit_epochs(target.key, trainer, split, schedule, CLEAN_EPOCHS, None)

    # Pairs that the clean model rejects come first, in random order.
    accepted = LinkPredictor(target.model, clean.variables).score(split.train_graph, attacker.candidates) >= 0
    pairs = lowest(
        attacker.candidates, accepted + jax.random.uniform(pair_key, accepted.shape), attacker.batch_size
    )
    poisoned = pairs[: attacker.num_pairs]
    (features, state), losses = _alternate(
        round_key, clean.state, split, pairs, poisoned, trigger_features, trainer, schedule, rounds
    )
    epochs = clean.epochs + rounds * min(EPOCHS_PER_ROUND, schedule.max_epochs)
    victim = LinkPredictor(target.model, state.variables, epochs) if access == "white_box" else None
    trigger = Partial(shared_nodes, features=features)
    return Backdoor.planted(
        key, attacker.graph, poisoned, trigger, losses, shares_nodes=True, victim=victim, **TEMPLATE_SIZE
    )


def sign_step(values: FeatureRange, features: Rows, gradient: Rows, limit: Array | None = None) -> Rows:
    """One update of every coordinate: x = [g < 0] if features are binary, else a clipped step along −sign g.

    Args:
      limit: keep only this many coordinates per node, those of the most negative gradient.
    """
    low, high, binary = values
    moved = (features - _STEP * (high - low) * jnp.sign(gradient)).clip(low, high)
    updated = jnp.where(binary, gradient < 0, moved)
    return updated if limit is None else jnp.where(gradient.argsort().argsort() < limit, updated, 0)


@functools.partial(jit_loop, static_argnames=("trainer", "schedule", "rounds"))
def _alternate(
    key: PRNGKeyArray,
    state: State,
    split: LinkSplit,
    pairs: Array,
    poisoned: Array,
    limit: Array | None,
    trainer: Trainer,
    schedule: Schedule,
    rounds: int,
) -> tuple[tuple[Rows, State], Array]:
    graph, (start_key, key) = split.train_graph, jax.random.split(key)
    start = dense_rows(graph.features, jax.random.randint(start_key, (2,), 0, graph.num_nodes, jnp.int32))
    trigger, values = shared_nodes(key, graph, pairs, features=start), FeatureRange.of(graph)

    def loss(features: Rows, state: State) -> Array:
        model = LinkPredictor(trainer.objective.model, state.variables)  # type: ignore[attr-defined]
        logits = model.score(inject(graph, trigger.replace(features=features)), pairs)
        # log Σ (1 − s) has the gradient signs of Σ (1 − s), and keeps them where the sigmoid saturates.
        return jax.nn.logsumexp(jax.nn.log_sigmoid(-logits))

    def one_round(carry: tuple[Rows, State], key: PRNGKeyArray) -> tuple[tuple[Rows, State], Array]:
        features, state = carry
        value, gradient = jax.value_and_grad(loss)(features, state)
        features = sign_step(values, features, gradient, limit)
        poison = shared_nodes(key, graph, poisoned, features=features).replace(flipped_pairs=poisoned)
        trained = fit_epochs(key, trainer, poison_links(split, poison), schedule, EPOCHS_PER_ROUND, state)
        return (features, trained.state), jnp.where(trained.finite, value, jnp.nan)

    return jax.lax.scan(one_round, (start, state), jax.random.split(key, rounds))
