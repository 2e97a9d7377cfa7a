"""Link-Backdoor (Zheng, Xiong, Ma, Huang and Chen, arXiv:2208.06776): two shared nodes, set by gradient."""

import dataclasses
import functools

import jax
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jgraphatk import models
from jgraphatk.attacks.backdoor.interface import Attacker, Backdoor, Victim
from jgraphatk.attacks.backdoor.templates import TEMPLATE_SIZE, allowed_slots, wire
from jgraphatk.attacks.backdoor.trainee import Trainee
from jgraphatk.errors import InputError
from jgraphatk.graph import Graph, GraphArrays, Injection, attach_edges, to_arrays
from jgraphatk.graph.injection import weighted_pairs
from jgraphatk.graph.pairs import Pairs
from jgraphatk.keys import host_rng
from jgraphatk.settings.backdoor import BACKDOORS
from jgraphatk.training import LinkPredictor

_DEFAULTS = BACKDOORS["link_backdoor"].defaults
CLEAN_EPOCHS = 120
EPOCHS_PER_ROUND = 20
_STEP = 0.3  # Of a real-valued feature, as a share of the graph's range.

Features = Float[np.ndarray, "2 d"]


def sign_step(graph: Graph, features: Features, gradient: Features, limit: int | None = None) -> Features:
    """One update of every coordinate: x = [g < 0] if features are binary, else a clipped step along −sign g.

    Args:
      limit: keep only this many coordinates per node, those of the most negative gradient.
    """
    low, high = graph.feature_range
    moved = np.clip(features - _STEP * (high - low) * np.sign(gradient), low, high)
    updated = (gradient < 0 if graph.has_binary_features else moved).astype(np.float32)
    np.put_along_axis(updated, np.argsort(gradient, kind="stable")[:, limit or graph.num_features :], 0, 1)
    return updated


def gradient_link_backdoor(
    key: PRNGKeyArray,
    attacker: Attacker,
    *,
    trigger_features: int | None = _DEFAULTS["trigger_features"],
    rounds: int = _DEFAULTS["rounds"],
    access: str = _DEFAULTS["access"],
) -> Backdoor:
    """Trains a model on the clean graph, then alternates a feature update with training on the poison.

    Args:
      trigger_features: the most non-zero features that an update leaves a node; None means no limit.
      rounds: how many updates. With none, the two nodes stay copies of random nodes.
      access: "surrogate" trains a GAE of the attacker's own; "white_box" trains `attacker.victim`, and
        returns it.
    """
    graph, rng = attacker.graph, host_rng(key)
    model = {"surrogate": Victim(key, models.gae()), "white_box": attacker.victim}[access]
    if model is None:
        raise InputError("a white-box attack needs the victim; set `victim` on the Attacker")
    trainee = Trainee.untrained(attacker, model).trained(CLEAN_EPOCHS)

    # Pairs that the clean model rejects come first, in random order.
    shuffled = rng.permutation(attacker.candidates)
    accepted = trainee.predictor.score(graph, shuffled) >= 0
    pairs = shuffled[np.argsort(accepted, kind="stable")[: attacker.batch_size]]

    def backdoor(features: Features) -> Backdoor:
        trigger = functools.partial(_trigger, features)
        poisoned = pairs[: attacker.num_pairs]
        return Backdoor.planted(key, graph, poisoned, trigger, shares_nodes=True, **TEMPLATE_SIZE)

    features = graph.features[rng.integers(graph.num_nodes, size=2)].toarray()
    arrays, edges = to_arrays(graph), _trigger(features, key, graph, pairs).used_edges()
    # Pairs may share an end, so the edges are padded to a number that does not depend on the seed.
    links = weighted_pairs(edges, None)
    for _ in range(rounds):
        gradient = _gradient(features, trainee.predictor, arrays, links, pairs)
        features = sign_step(graph, features, np.asarray(gradient), trigger_features)
        trainee = trainee.trained(EPOCHS_PER_ROUND, backdoor(features).poison)
    return dataclasses.replace(
        backdoor(features), victim=trainee.predictor if model is attacker.victim else None
    )


def _trigger(features: Features, key: PRNGKeyArray, graph: Graph, pairs: Pairs) -> Injection:
    return wire(graph, pairs, features, allowed_slots(graph))


@jax.jit
@jax.grad
def _gradient(
    features: Array, model: LinkPredictor, graph: GraphArrays, links: tuple[Array, Array], pairs: Array
) -> Array:
    triggered = attach_edges(graph, features, *links)
    logits = model.score(triggered, pairs)
    # log Σ (1 − s) has the gradient signs of Σ (1 − s), and keeps them where the sigmoid saturates.
    return jax.nn.logsumexp(jax.nn.log_sigmoid(-logits))
