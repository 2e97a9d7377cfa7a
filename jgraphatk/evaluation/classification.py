"""The trial that all attacks on a node classifier share."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int, PRNGKeyArray

from jgraphatk import models
from jgraphatk.attacks.portfolio import race_columns
from jgraphatk.attacks.posing import make_problem
from jgraphatk.attacks.problem import Problem
from jgraphatk.defenses import Pipeline
from jgraphatk.errors import InputError
from jgraphatk.evaluation.metrics import finite, share
from jgraphatk.evaluation.trial import Context, Trial
from jgraphatk.graph import (
    Budget,
    Graph,
    GraphArrays,
    Injection,
    NodeSplit,
    check_injection,
    poison_nodes,
    split_nodes,
)
from jgraphatk.keys import host_rng
from jgraphatk.models.build import node_model
from jgraphatk.settings.methods import NONE
from jgraphatk.training import Classifier, fit_nodes

Logits = Float[np.ndarray, "n classes"]


class Perturbations(NamedTuple):
    """The kind of change that a task's attacks make.

    Attributes:
      budget: what they may use, given the graph and the config.
      control: the random attack.
      usage: the columns that count what an attack, or None, has used.
      visibility: further columns of an attack on a graph, and samples for figures.
    """

    budget: Callable[[Graph, Any], Budget]
    control: Callable[[PRNGKeyArray, Problem], Injection]
    usage: Callable[[Injection | None], dict[str, int]]
    visibility: Callable[[Graph, Injection], tuple[dict[str, float], dict[str, np.ndarray]]]


def classification_trial(context: Context, kind: Perturbations) -> Trial:
    """Scores a classifier on the clean graph, under the attack, and under the control."""
    graph, config = context.graph, context.config
    stage = context.stages.run
    split = stage("split", {}, lambda: split_nodes(context.key("split"), graph))
    arrays = context.on_device(graph)

    def fit_on(split: NodeSplit) -> Callable[[PRNGKeyArray, GraphArrays], Classifier]:
        model = node_model(config, graph.num_classes)
        return lambda key, seen: fit_nodes(key, model, seen, split, config.schedule)

    def clean() -> tuple[Pipeline, Logits, Logits]:
        return context.clean(fit_on(split), arrays, lambda pipeline: _predict(pipeline, arrays))

    def accuracy(logits: Logits) -> float:
        return share(logits[split.test].argmax(1) == graph.labels[split.test])

    def under(injection: Injection) -> Logits:
        """The logits on the attacked graph; under poisoning, after training on it."""
        injected, poisoned = poison_nodes(arrays, split, injection)
        return _predict(context.fit(fit_on(poisoned), injected) if is_poisoning else pipeline, injected)

    is_poisoning, targets = config.threat == "poisoning", _targets(context, split)
    problem_settings = config.resolved("budget", "knowledge", "goal") | config.surrogate_settings
    problem_settings |= context.pipeline_settings if config.access == "white_box" else {}
    attack_settings = problem_settings | config.resolved("attack")

    def pose() -> Problem:
        return _problem(context, split, targets, kind.budget(graph, config), clean)

    def attack(method: Callable[..., Injection], name: str) -> Injection:
        problem = stage("problem", problem_settings, pose)
        injection = jax.device_get(method(context.key(name), problem))
        check_injection(graph, injection, problem.budget)
        return injection.replace(features=injection.sparse_features())

    # The attack comes first, so that one that is refused costs no training.
    injection = None
    if config.attack != NONE:
        injection = stage("attack", attack_settings, lambda: attack(config.bind("attack"), "attack"))
    pipeline, predicted, undefended = clean()
    majority = np.bincount(graph.labels[split.train]).argmax()
    record: dict[str, Any] = {
        "accuracy_clean": accuracy(predicted),
        "accuracy_majority": share(graph.labels[split.test] == majority),
        "defense_cost": accuracy(undefended) - accuracy(predicted),
        "epochs_clean": int(pipeline.member(0).epochs),
    } | kind.usage(injection)
    if injection is None:
        return context.finish(split.digest, Trial(record, graph, _split_arrays(split), {}))

    attacked = stage("victim", None, lambda: under(injection))
    control_settings = config.resolved("budget", "goal", "threat") | context.pipeline_settings
    random = stage("control", control_settings, lambda: under(attack(kind.control, "control")))
    record |= {"accuracy_attacked": accuracy(attacked), "accuracy_random": accuracy(random)}
    if (wanted := config.target_class) is not None:
        record["target_class_name"] = graph.class_name(wanted)
        for suffix, logits in (("", attacked), ("_clean", predicted), ("_random", random)):
            record[f"target_success{suffix}"] = share(logits[targets].argmax(1) == wanted)
    figures, samples = stage("visibility", attack_settings, lambda: kind.visibility(graph, injection))
    injected, poisoned = poison_nodes(graph, split, injection)
    replay = _split_arrays(poisoned if is_poisoning else split) | {"idx_target": targets}
    record |= {"targets": len(targets), "adapted": int(config.is_adapted)} | race_columns(injection) | figures
    samples = samples | _flipped(split.test, graph.labels, predicted, attacked)
    return context.finish(split.digest, Trial(record, injected, replay, samples))


def _targets(context: Context, split: NodeSplit) -> Int[np.ndarray, "targets"]:
    """The test nodes or, in a targeted attack, those of them that belong to another class."""
    wanted, count = context.config.target_class, context.config.num_targets
    if wanted is None:
        return split.test
    nodes = split.test[context.graph.labels[split.test] != wanted]
    if (count or 1) > len(nodes):
        raise InputError(f"only {len(nodes):,} test nodes lie outside class {wanted}; ask for fewer targets")
    if count is None:
        return nodes
    return np.sort(host_rng(context.key("targets")).choice(nodes, count, replace=False))


def _problem(
    context: Context, split: NodeSplit, targets: np.ndarray, budget: Budget, clean: Callable[[], Any]
) -> Problem:
    graph, config = context.graph, context.config
    model = models.gcn(graph.num_classes)
    fit = functools.partial(fit_nodes, context.key("surrogate"), model, graph, split, config.schedule)
    victim = surrogate = context.stages.run("surrogate", config.surrogate_settings, fit)
    if config.access == "white_box":
        pipeline = clean()[0]
        victim = pipeline.replace(defense=pipeline.defense.replace(training=None).for_attacker())
    return make_problem(
        victim,
        graph,
        split,
        budget,
        attacker_labels=config.attacker_labels,
        surrogate=surrogate,
        targets=targets,
        target_class=config.target_class,
    )


def _predict(pipeline: Pipeline, graph: GraphArrays) -> Logits:
    return finite(pipeline(graph))


def _flipped(nodes: np.ndarray, labels: np.ndarray, clean: Logits, attacked: Logits) -> dict[str, np.ndarray]:
    """Those of the nodes that the attack turned from right to wrong, with their classes and clean margins."""
    nodes = nodes[(clean[nodes].argmax(1) == labels[nodes]) & (attacked[nodes].argmax(1) != labels[nodes])]
    second, first = np.sort(clean[nodes], 1)[:, -2:].T
    classes = {"flipped_from": labels[nodes], "flipped_to": attacked[nodes].argmax(1)}
    return {"flipped_nodes": nodes, "flipped_margins": first - second} | classes


def _split_arrays(split: NodeSplit) -> dict[str, np.ndarray]:
    return {f"idx_{name}": nodes for name, nodes in vars(split).items()}
