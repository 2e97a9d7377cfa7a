"""The trial that all attacks on a node classifier share."""

import dataclasses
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
from jgraphatk.defenses.purifier import Chain
from jgraphatk.errors import InputError, SettingError
from jgraphatk.evaluation.metrics import finite, share
from jgraphatk.evaluation.trial import Context, Fitter, Trial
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
from jgraphatk.training import fit_nodes, load_trained

Logits = Float[np.ndarray, "n classes"]


class Perturbations(NamedTuple):
    """The kind of change that a task's attacks make.

    Attributes:
      budget: what they may use, given the graph and the config.
      control: the random attack.
      usage: the columns that count what an attack, or None, has used.
      visibility: further columns of an attack on a graph, and samples for figures.
      pose: for a task whose attacks depend on the threat, the problem as they take it.
    """

    budget: Callable[[Graph, Any], Budget]
    control: Callable[[PRNGKeyArray, Problem], Injection]
    usage: Callable[[Injection | None], dict[str, int]]
    visibility: Callable[[Graph, Injection], tuple[dict[str, float], dict[str, np.ndarray]]]
    pose: Callable[[Context, NodeSplit, Problem], Problem] | None = None


def classification_trial(context: Context, kind: Perturbations) -> Trial:
    """Scores a classifier on the clean graph, under the attack, and under the control."""
    graph, config = context.graph, context.config
    stage = context.stages.run
    context = _at_inference(context) if config.is_trained else context
    split = stage("split", {}, lambda: split_nodes(context.key("split"), graph, index=context.seed))
    arrays = context.on_device(graph)

    fit = node_fitter(context, split)

    def clean() -> tuple[Pipeline, Logits, Logits]:
        return context.clean(fit, arrays, lambda pipeline: _predict(pipeline, arrays))

    def accuracy(logits: Logits) -> float:
        return share(logits[split.test].argmax(1) == graph.labels[split.test])

    def under(injection: Injection) -> Logits:
        """The logits on the attacked graph; under poisoning, after training on it."""
        injected, poisoned = poison_nodes(arrays, split, injection)
        victim = context.fit(node_fitter(context, poisoned), injected) if is_poisoning else pipeline
        return _predict(victim, injected)

    is_poisoning, targets = config.threat == "poisoning", _targets(context, split)
    problem_settings = config.resolved("budget", "knowledge", "goal") | config.surrogate_settings
    problem_settings |= context.pipeline_settings if config.access == "white_box" else {}
    attack_settings = problem_settings | config.resolved("attack")
    attack_settings |= config.resolved("threat") if kind.pose else {}

    def pose() -> Problem:
        return _problem(context, split, targets, kind.budget(graph, config), clean)

    def attack(method: Callable[..., Injection], name: str) -> Injection:
        problem = stage("problem", problem_settings, pose)
        posed = kind.pose(context, split, problem) if kind.pose else problem
        injection = jax.device_get(method(context.key(name), posed))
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
    record |= getattr(pipeline.members, "columns", {})
    if injection is None:
        return context.finish(split.digest, Trial(record, graph, _split_arrays(split), {}))

    attacked = stage("victim", None, lambda: under(injection))
    control_settings = config.resolved("budget", "goal", "threat") | context.pipeline_settings
    random = stage("control", control_settings, lambda: under(attack(kind.control, "control")))
    record |= {"accuracy_attacked": accuracy(attacked), "accuracy_random": accuracy(random)}
    record |= _target_columns(context, targets, attacked=attacked, clean=predicted, random=random)
    figures, samples = stage("visibility", attack_settings, lambda: kind.visibility(graph, injection))
    injected, poisoned = poison_nodes(graph, split, injection)
    replay = _split_arrays(poisoned if is_poisoning else split) | {"idx_target": targets}
    record |= {"targets": len(targets), "adapted": int(config.is_adapted)} | race_columns(injection) | figures
    samples = samples | _flipped(graph, split.test, predicted, attacked)
    return context.finish(split.digest, Trial(record, injected, replay, samples))


def node_fitter(context: Context, split: NodeSplit) -> Fitter:
    """Trains the config's model on a split, given a key and a graph. A trained model is returned as it is."""
    graph, config = context.graph, context.config
    if not config.is_trained:
        model = node_model(config, graph.num_classes)
        return lambda key, seen: fit_nodes(key, model, seen, split, config.schedule)

    def load() -> Any:
        model = config.bind("model")
        return load_trained(model, graph, config.weights, normalize_features=config.normalize_features)

    trained = context.stages.run("load", config.victim_settings, load)
    return lambda key, seen: trained


def _at_inference(context: Context) -> Context:
    """The context of a trained model, whose split is given and whose defence acts at inference alone."""
    config, defense = context.config, context.defense.replace(training=None)
    if context.graph.node_parts is None:
        raise SettingError(
            "a trained model needs the split that it was trained with, as a new one would test it on its "
            "training nodes; give `node_split`, or a graph that holds its split"
        )
    if context.graph.node_parts.ndim > 1:
        raise SettingError(
            "the graph has several splits, and a trained model would be tested on its training nodes under "
            "all but its own; give that one alone as `node_split`, or in the graph"
        )
    if defense.retrains or not _purifier_kinds(context.defense.training) <= _purifier_kinds(
        defense.inference
    ):
        raise SettingError(
            f"`defense={config.defense}` changes a model's training, and this one is trained already; choose "
            "defences that act at inference"
        )
    return dataclasses.replace(context, defense=defense)


def _purifier_kinds(purifier: Any) -> set[type]:
    if isinstance(purifier, Chain):
        return set().union(*map(_purifier_kinds, purifier.links))
    return set() if purifier is None else {type(purifier)}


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


def _split_arrays(split: NodeSplit) -> dict[str, np.ndarray]:
    return {f"idx_{name}": nodes for name, nodes in vars(split).items()}
