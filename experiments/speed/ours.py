"""Our side of training and attacks, through the library's own functions and at its defaults."""

import dataclasses
import functools
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import serialization

from experiments.speed.timing import Timing, per_call, per_step
from jgraphatk import data, evaluation, models, sparse
from jgraphatk.attacks.injection import Problem, make_problem
from jgraphatk.graph import split_links, split_nodes, trial_budget
from jgraphatk.models.build import link_model, node_model
from jgraphatk.settings import BackdoorConfig, InjectConfig, Schedule, TrialConfig
from jgraphatk.training import Classifier, fit_nodes
from jgraphatk.training.link_data import link_data
from jgraphatk.training.links import LinkObjective
from jgraphatk.training.loop import Objective, fit
from jgraphatk.training.nodes import NodeObjective, node_data

KEY = jax.random.key(0)
_CYCLE = 20  # Attacks round their graph every few steps, and that work must be counted too.


def link_epoch(file: str, effort: float, **settings: Any) -> Timing:
    """Fresh negatives, an update and the validation loss, as in `fit_links`."""
    config, split = BackdoorConfig(**settings), split_links(KEY, data.load(file))
    return _epoch(LinkObjective(link_model(config)), lambda: link_data(KEY, split), config, effort)


def node_epoch(file: str, effort: float, **settings: Any) -> Timing:
    """An update with dropout, and the validation loss without, as in `fit_nodes`."""
    config, graph = InjectConfig(**settings), data.load(file)
    objective, split = NodeObjective(node_model(config, graph.num_classes)), split_nodes(KEY, graph)
    return _epoch(objective, lambda: node_data(graph, split), config, effort)


def exact_selection(file: str, effort: float) -> Timing:
    """The lowest-scoring non-edges among all pairs, as many as a 1% poison takes."""
    graph = data.load(file)
    embeddings = np.random.default_rng(0).standard_normal((graph.num_nodes, 64), np.float32)
    count = round(0.0085 * len(graph.edges))
    return per_call(lambda: sparse.top_pairs(embeddings, count, graph.adjacency, lowest=True), effort)


def whole_attack(file: str, effort: float, dense: bool = False, **settings: Any) -> Timing:
    """One injection of 1% nodes against a trained GCN."""
    problem, attack = _problem(file, dense), InjectConfig(**settings).bind("attack")
    return per_call(lambda: jax.block_until_ready(attack(KEY, problem)), effort)


def attack_step(file: str, effort: float, attack: str, dense: bool = False) -> Timing:
    """What one more of `attack_steps` costs. IMGIA's is the mean of a mask step and a homophily step."""
    problem, method = _problem(file, dense), InjectConfig(attack=attack).bind("attack")
    return per_step(
        lambda steps: jax.block_until_ready(method(KEY, problem, attack_steps=steps)), effort, _CYCLE
    )


def backdoor_trial(file: str, effort: float, **settings: Any) -> Timing:
    """A whole trial against a GAE: the attack, both trainings and all scores. Each call has a new seed."""
    graph, config, seeds = data.load(file), BackdoorConfig(**settings), itertools.count()
    return per_call(lambda: evaluation.backdoor_trial(graph, config, next(seeds)), effort)


def _epoch(objective: Objective, lay_out: Callable[[], Any], config: TrialConfig, effort: float) -> Timing:
    inputs = functools.cache(lay_out)  # Only the first call pays for it.
    return per_step(lambda epochs: fit(KEY, objective, inputs(), _exactly(epochs, config)), effort)


def _problem(file: str, dense: bool) -> Problem:
    graph, config = data.load(file), InjectConfig()
    if dense:  # GRB's setting, as in `peers.injection`.
        box: dict[str, Any] = {"feature_budget": "dense", "feature_low": -1.0, "feature_high": 1.0}
        degree = 2 * len(graph.edges) // graph.num_nodes
        config = InjectConfig(**box, edges_per_fake=degree, attacker_labels="predicted")
    split, budget = split_nodes(KEY, graph), trial_budget(graph, config)
    model, weights = models.gcn(graph.num_classes), Path(file).with_suffix(".weights")
    if not weights.exists():  # The cases of one graph share a victim.
        trained = fit_nodes(KEY, model, graph, split, _exactly(50, config))
        weights.write_bytes(serialization.msgpack_serialize(trained.variables))
    victim = Classifier(model, jax.device_put(serialization.msgpack_restore(weights.read_bytes())))
    return make_problem(victim, graph, split, budget, attacker_labels=config.attacker_labels)


def _exactly(epochs: int, config: TrialConfig) -> Schedule:
    return dataclasses.replace(config.schedule, max_epochs=epochs, patience=0)
