"""One trial of the node-injection task."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jaxtyping import Int, PRNGKeyArray

from jgraphatk import models
from jgraphatk.attacks.injection import Problem, make_problem, random_injection
from jgraphatk.defenses import Pipeline
from jgraphatk.errors import InputError
from jgraphatk.evaluation.detection import injection_visibility
from jgraphatk.evaluation.metrics import finite, share
from jgraphatk.evaluation.stages import Stages
from jgraphatk.evaluation.trial import Context, Trial, start
from jgraphatk.graph import (
    Graph,
    GraphArrays,
    Injection,
    NodeSplit,
    check_injection,
    poison_nodes,
    split_nodes,
    trial_budget,
    usage,
)
from jgraphatk.keys import host_rng
from jgraphatk.models.build import node_model
from jgraphatk.settings import InjectConfig
from jgraphatk.settings.methods import NONE
from jgraphatk.training import Classifier, fit_nodes

Classes = Int[np.ndarray, "n"]


def inject_trial(graph: Graph, config: InjectConfig, seed: int, stages: Stages | None = None) -> Trial:
    """Scores a classifier on the clean graph, under the attack, and under a random injection of equal budget.

    The three share the split, the initialisation and the defence.

    Args:
      graph: the clean graph, with labels.
      config: the model, the attack and the defence. Its data settings are not read.
      seed: decides all that is random.
      stages: shares work with other trials of this graph and seed.

    Returns:
      The trial's row, the injected graph and the split.
    """
    with start(graph, config, seed, stages, InjectConfig) as context:
        stage = context.stages.run
        split = stage("split", {}, lambda: split_nodes(context.key("split"), graph))
        arrays = context.on_device(graph)

        def fit_on(split: NodeSplit) -> Callable[[PRNGKeyArray, GraphArrays], Classifier]:
            model = node_model(config, graph.num_classes)
            return lambda key, seen: fit_nodes(key, model, seen, split, config.schedule)

        def clean() -> tuple[Pipeline, Classes, Classes]:
            return context.clean(fit_on(split), arrays, lambda pipeline: _predict(pipeline, arrays))

        def accuracy(predicted: Classes) -> float:
            return share(predicted[split.test] == graph.labels[split.test])

        def under(injection: Injection) -> Classes:
            """The predictions on the injected graph; under poisoning, after training on it."""
            injected, poisoned = poison_nodes(arrays, split, injection)
            return _predict(context.fit(fit_on(poisoned), injected) if is_poisoning else pipeline, injected)

        is_poisoning, targets = config.threat == "poisoning", _targets(context, split)
        problem_settings = config.resolved("budget", "knowledge", "goal") | config.surrogate_settings
        problem_settings |= context.pipeline_settings if config.access == "white_box" else {}
        attack_settings = problem_settings | config.resolved("attack")

        def attack(method: Callable[..., Injection], name: str) -> Injection:
            problem = stage("problem", problem_settings, lambda: _problem(context, split, targets, clean))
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
        } | usage(injection)
        if injection is None:
            return context.finish(split.digest, Trial(record, graph, _split_arrays(split), {}))

        attacked = stage("victim", None, lambda: under(injection))
        control_settings = config.resolved("budget", "goal", "threat") | context.pipeline_settings
        random = stage("control", control_settings, lambda: under(attack(random_injection, "control")))
        record |= {"accuracy_attacked": accuracy(attacked), "accuracy_random": accuracy(random)}
        if (wanted := config.target_class) is not None:
            record["target_class_name"] = graph.class_name(wanted)
            for suffix, classes in (("", attacked), ("_clean", predicted), ("_random", random)):
                record[f"target_success{suffix}"] = share(classes[targets] == wanted)
        figures, samples = stage(
            "visibility", attack_settings, lambda: injection_visibility(graph, injection)
        )
        injected, poisoned = poison_nodes(graph, split, injection)
        replay = _split_arrays(poisoned if is_poisoning else split) | {"idx_target": targets}
        record |= {"targets": len(targets)} | figures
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


def _problem(context: Context, split: NodeSplit, targets: np.ndarray, clean: Callable[[], Any]) -> Problem:
    graph, config = context.graph, context.config
    budget, model = trial_budget(graph, config), models.gcn(graph.num_classes)
    fit = functools.partial(fit_nodes, context.key("surrogate"), model, graph, split, config.schedule)
    victim = surrogate = context.stages.run("surrogate", config.surrogate_settings, fit)
    if config.access == "white_box":
        pipeline = clean()[0]
        victim = pipeline.replace(defense=pipeline.defense.replace(training=None, inference=None))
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


def _predict(pipeline: Pipeline, graph: GraphArrays) -> Classes:
    return finite(pipeline(graph)).argmax(1)


def _split_arrays(split: NodeSplit) -> dict[str, np.ndarray]:
    return {f"idx_{name}": nodes for name, nodes in vars(split).items()}
