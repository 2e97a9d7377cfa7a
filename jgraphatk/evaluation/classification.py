"""The trial that all attacks on a node classifier share."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Int, PRNGKeyArray

from jgraphatk import models
from jgraphatk.attacks.portfolio import race_columns
from jgraphatk.attacks.posing import make_problem
from jgraphatk.attacks.problem import Problem
from jgraphatk.defenses import Pipeline
from jgraphatk.errors import InputError
from jgraphatk.evaluation.metrics import finite, share
from jgraphatk.evaluation.node_victims import Logits, NodeVictims, split_arrays
from jgraphatk.evaluation.trial import Context, Trial
from jgraphatk.graph import (
    Budget,
    Graph,
    GraphArrays,
    Injection,
    NodeSplit,
    check_injection,
    inject,
    poison_nodes,
)
from jgraphatk.keys import host_rng
from jgraphatk.settings.methods import NONE
from jgraphatk.training import fit_nodes


class Perturbations(NamedTuple):
    """The kind of change that a task's attacks make.

    Attributes:
      budget: what they may use.
      control: the random attack.
      usage: the columns that count what an attack, or None, has used.
      visibility: further columns of an attack on a graph, and samples for figures.
      pose: for a task whose attacks depend on the threat, the problem as they take it.
    """

    budget: Callable[[NodeVictims], Budget]
    control: Callable[[PRNGKeyArray, Problem], Injection]
    usage: Callable[[Injection | None], dict[str, int]]
    visibility: Callable[[Graph, Injection], tuple[dict[str, float], dict[str, np.ndarray]]]
    pose: Callable[[NodeVictims, Problem], Problem] | None = None


def classification_trial(context: Context, kind: Perturbations) -> Trial:
    """Scores a classifier on the clean graph, under the attack, and under the control."""
    graph, config = context.graph, context.config
    stage = context.stages.run
    victims = NodeVictims.of(context)
    context, split, arrays = victims.context, victims.split, context.on_device(graph)

    def clean() -> tuple[Pipeline, Logits, Logits]:
        return victims.clean(lambda pipeline: _predict(pipeline, arrays))

    def under(injection: Injection) -> Logits:
        """The logits on the attacked graph; under poisoning, after training on it."""
        victim = victims.poisoned(injection) if is_poisoning else pipeline
        return _predict(victim, inject(arrays, injection))

    is_poisoning, targets = config.threat == "poisoning", _targets(context, split)
    problem_settings = config.resolved("budget", "knowledge", "goal") | config.surrogate_settings
    problem_settings |= context.pipeline_settings if config.access == "white_box" else {}
    attack_settings = problem_settings | config.resolved("attack")
    attack_settings |= config.resolved("threat") if kind.pose else {}

    def pose() -> Problem:
        return _problem(context, split, targets, kind.budget(victims), clean)

    def attack(method: Callable[..., Injection], name: str) -> Injection:
        problem = stage("problem", problem_settings, pose)
        posed = kind.pose(victims, problem) if kind.pose else problem
        injection = jax.device_get(method(context.key(name), posed))
        check_injection(graph, injection, problem.budget)
        return injection.replace(features=injection.sparse_features())

    # The attack comes first, so that one that is refused costs no training.
    injection = None
    if config.attack != NONE:
        injection = stage("attack", attack_settings, lambda: attack(config.bind("attack"), "attack"))
    pipeline, predicted, undefended = clean()
    record = victims.clean_columns(pipeline, predicted, undefended) | kind.usage(injection)
    if injection is None:
        return context.finish(split.digest, Trial(record, graph, split_arrays(split), {}))

    attacked = stage("victim", None, lambda: under(injection))
    control_settings = config.resolved("budget", "goal", "threat") | context.pipeline_settings
    random = stage("control", control_settings, lambda: under(attack(kind.control, "control")))
    record |= {"accuracy_attacked": victims.accuracy(attacked), "accuracy_random": victims.accuracy(random)}
    record |= _target_columns(context, targets, attacked=attacked, clean=predicted, random=random)
    figures, samples = stage("visibility", attack_settings, lambda: kind.visibility(graph, injection))
    injected, poisoned = poison_nodes(graph, split, injection)
    replay = split_arrays(poisoned if is_poisoning else split) | {"idx_target": targets}
    record |= {"targets": len(targets), "adapted": int(config.is_adapted)} | race_columns(injection) | figures
    samples = samples | _flipped(graph, split.test, predicted, attacked)
    return context.finish(split.digest, Trial(record, injected, replay, samples))


def _targets(context: Context, split: NodeSplit) -> Int[np.ndarray, "targets"]:
    """All or some of the test nodes. A targeted attack leaves out those of the wanted class."""
    wanted, count = context.config.target_class, context.config.num_targets
    nodes = split.test if wanted is None else split.test[context.graph.labels[split.test] != wanted]
    if (count or 1) > len(nodes):
        which = "exist" if wanted is None else f"lie outside class {wanted}"
        raise InputError(f"only {len(nodes):,} test nodes {which}; ask for fewer targets")
    if count is None:
        return nodes
    return np.sort(host_rng(context.key("targets")).choice(nodes, count, replace=False))


def _target_columns(context: Context, targets: np.ndarray, **logits: Logits) -> dict[str, Any]:
    """Under each named condition, the targets' share in the wanted class or, if drawn, in their own."""
    graph, wanted = context.graph, context.config.target_class
    classes = {name: scores[targets].argmax(1) for name, scores in logits.items()}
    if wanted is not None:
        shares = {
            f"target_success_{name}".removesuffix("_attacked"): share(classes[name] == wanted)
            for name in classes
        }
        return {"target_class_name": graph.class_name(wanted)} | shares
    if context.config.num_targets is None:
        return {}
    return {f"target_accuracy_{name}": share(classes[name] == graph.labels[targets]) for name in classes}


def _problem(
    context: Context, split: NodeSplit, targets: np.ndarray, budget: Budget, clean: Callable[[], Any]
) -> Problem:
    graph, config = context.graph, context.config
    model = models.gcn(graph.num_classes)
    fit = functools.partial(fit_nodes, context.key("surrogate"), model, graph, split, config.schedule)
    victim = surrogate = context.stages.run("surrogate", config.surrogate_settings, fit)
    if config.access == "white_box":
        pipeline = clean()[0]
        victim = pipeline.for_attacker()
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


def _flipped(graph: Graph, nodes: np.ndarray, clean: Logits, attacked: Logits) -> dict[str, np.ndarray]:
    """Those of the nodes that the attack turned from right to wrong, with their classes and clean margins."""
    labels = graph.labels
    nodes = nodes[(clean[nodes].argmax(1) == labels[nodes]) & (attacked[nodes].argmax(1) != labels[nodes])]
    second, first = np.sort(clean[nodes], 1)[:, -2:].T
    classes = {"flipped_from": labels[nodes], "flipped_to": attacked[nodes].argmax(1)}
    class_names = np.array(graph.class_names or range(clean.shape[1]), str)
    names = {"flipped_names": graph.node_names()[nodes], "class_names": class_names}
    return {"flipped_nodes": nodes, "flipped_margins": first - second} | classes | names
