"""The trials of the edge-flip tasks."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jgraphatk import models
from jgraphatk.attacks.flip import Retraining, make_link_problem, random_flips
from jgraphatk.attacks.portfolio import race_columns
from jgraphatk.attacks.problem import Problem
from jgraphatk.defenses import Defense, Pipeline
from jgraphatk.errors import BudgetError
from jgraphatk.evaluation.classification import Perturbations, classification_trial
from jgraphatk.evaluation.links import fitter, held_out_scores, split_arrays
from jgraphatk.evaluation.node_victims import NodeVictims
from jgraphatk.evaluation.stages import Stages
from jgraphatk.evaluation.trial import Trial, start
from jgraphatk.graph import (
    Budget,
    Graph,
    Injection,
    check_injection,
    flip_budget,
    inject,
    share_of,
    split_links,
)
from jgraphatk.graph.pairs import is_among
from jgraphatk.models.build import node_model
from jgraphatk.settings import FlipConfig, LinkFlipConfig
from jgraphatk.settings.flip import FlipSettings
from jgraphatk.settings.methods import NONE
from jgraphatk.training import LinkPredictor, fit_links


def flip_trial(graph: Graph, config: FlipConfig, seed: int, stages: Stages | None = None) -> Trial:
    """Scores a classifier on the clean graph, under the attack, and under as many random flips.

    The three share the split, the initialisation and the defence.

    Args:
      graph: the clean graph, with labels.
      config: the model, the attack and the defence. Its data settings are not read.
      seed: decides all that is random.
      stages: shares work with other trials of this graph and seed.

    Returns:
      The trial's row, the attacked graph and the split.
    """
    with start(graph, config, seed, stages, FlipConfig) as context:
        return classification_trial(
            context, Perturbations(_node_budget, random_flips, _usage, _kinds, _posed)
        )


def flip_links_trial(graph: Graph, config: LinkFlipConfig, seed: int, stages: Stages | None = None) -> Trial:
    """Scores a link predictor on the clean training graph, under the attack, and under as many random flips.

    The attacker knows the test edges and non-edges, and may flip any pair but those.

    Args:
      graph: the whole graph, before edges are held out.
      config: the model, the attack and the defence. Its data settings are not read.
      seed: decides all that is random.
      stages: shares work with other trials of this graph and seed.

    Returns:
      The trial's row, the attacked training graph and the split.
    """
    with start(graph, config, seed, stages, LinkFlipConfig) as context:
        stage = context.stages.run
        split = stage("split", {}, lambda: split_links(context.key("split"), graph))
        visible, arrays, fit = split.train_graph, context.on_device(split.train_graph), fitter(config, split)
        budget = None if config.attack == NONE else _budget(visible, config, len(visible.edges))
        pipeline, clean, undefended = context.clean(
            fit, arrays, functools.partial(held_out_scores, arrays, split)
        )
        record: dict[str, Any] = {
            "auc_clean": clean.auc,
            "defense_cost": undefended.auc - clean.auc,
            "epochs_clean": int(pipeline.member(0).epochs),
        }
        if budget is None:
            return context.finish(
                split.digest, Trial(record | _usage(None), visible, split_arrays(split), {})
            )

        train = functools.partial(fit_links, context.key("surrogate"), models.gae(), split, config.schedule)
        surrogate = stage("surrogate", config.surrogate_settings, train)
        victim: Pipeline | LinkPredictor = surrogate
        settings = config.resolved("budget", "knowledge", "attack") | config.surrogate_settings
        if config.access == "white_box":
            victim = pipeline.for_attacker()
            settings |= context.pipeline_settings
        targets = split.test_edges, split.test_negatives
        problem = make_link_problem(victim, visible, *targets, budget, surrogate=surrogate)

        def attack(method: Callable[[jax.Array, Problem], Injection], name: str) -> Injection:
            injection = jax.device_get(method(context.key(name), problem))
            check_injection(visible, injection, problem.budget)
            if is_among(injection.used_flips(), np.concatenate(targets)).any():
                raise BudgetError("the attack broke its contract: it flipped a test pair")
            return injection

        def auc_under(injection: Injection) -> float:
            attacked = inject(arrays, injection)
            model = context.fit(fit, attacked) if config.threat == "poisoning" else pipeline
            return held_out_scores(attacked, split, model).auc

        injection = stage("attack", settings, lambda: attack(config.bind("attack"), "attack"))
        settings = config.resolved("budget", "threat") | context.pipeline_settings
        record |= {
            "auc_attacked": stage("victim", None, lambda: auc_under(injection)),
            "auc_random": stage("control", settings, lambda: auc_under(attack(random_flips, "control"))),
            "adapted": int(config.is_adapted and config.threat == "evasion"),
        }
        record |= _usage(injection) | _kinds(visible, injection)[0] | race_columns(injection)
        return context.finish(
            split.digest, Trial(record, inject(visible, injection), split_arrays(split), {})
        )


def _posed(victims: NodeVictims, problem: Problem) -> Problem:
    """Under poisoning the victim is a training: of the attacker's GCN, or of the whole pipeline."""
    context, split = victims
    config, graph = context.config, context.graph
    if config.threat != "poisoning":
        return problem
    is_white_box = config.access == "white_box"
    model = node_model(config, graph.num_classes) if is_white_box else models.gcn(graph.num_classes)
    defense = context.defense.for_attacker() if is_white_box else Defense()
    data = context.key("retraining"), model, split, problem.labels, config.schedule, config.unrolled_epochs
    return problem.replace(victim=Retraining(*data, defense, victims.is_inductive))


def _node_budget(victims: NodeVictims) -> Budget:
    """An inductive ratio is of the edges that touch a test set of this size on average, so seeds agree."""
    graph = victims.context.graph
    untouched = (1 - len(victims.split.test) / graph.num_nodes) ** 2 if victims.is_inductive else 0
    return _budget(graph, victims.context.config, round((1 - untouched) * len(graph.edges)))


def _budget(graph: Graph, config: FlipSettings, edges: int) -> Budget:
    flips = config.edge_flips or share_of(config.edge_ratio, edges, "edge_ratio", "edges")
    return flip_budget(graph, flips, config.local_ratio)


def _usage(injection: Injection | None) -> dict[str, int]:
    return {"flipped_edges": len(injection.used_flips()) if injection else 0}


def _kinds(graph: Graph, injection: Injection) -> tuple[dict[str, float], dict[str, np.ndarray]]:
    was_edge = is_among(injection.used_flips(), graph.edges)
    return {"added_edges": int((~was_edge).sum()), "deleted_edges": int(was_edge.sum())}, {}
