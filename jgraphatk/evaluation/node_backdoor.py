"""One trial of the task of backdoors in a node classifier."""

import functools
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Int

from jgraphatk import models
from jgraphatk.attacks.node_backdoor import NodeBackdoor, make_attacker
from jgraphatk.attacks.node_backdoor.interface import check_triggers
from jgraphatk.attacks.portfolio import race_columns
from jgraphatk.defenses import Defense, Pipeline, fit_pipeline
from jgraphatk.errors import BudgetError, InputError
from jgraphatk.evaluation.detection import injection_visibility
from jgraphatk.evaluation.metrics import finite, share
from jgraphatk.evaluation.node_victims import NodeVictims, split_arrays
from jgraphatk.evaluation.stages import Stages
from jgraphatk.evaluation.trial import Context, Trial, start
from jgraphatk.graph import Graph, GraphArrays, Injection, NodeSplit, inject, share_of, split_nodes, usage
from jgraphatk.graph.pairs import is_among
from jgraphatk.keys import host_rng
from jgraphatk.settings import NodeBackdoorConfig
from jgraphatk.settings.methods import NONE

Nodes = Int[np.ndarray, "_"]

_TRAIN, _VAL, _TEST = 0.2, 0.1, 0.2
_MOST_TRIGGERED = 1000


class Setup(NamedTuple):
    """The inductive protocol of Dai et al. (WWW 2023).

    Attributes:
      split: the labelled nodes.
      visible: the training graph, which lacks the test nodes' edges.
      candidates: the nodes in no part of the split, which may be poisoned.
      triggered: the test nodes that get triggers, all at once.
    """

    split: NodeSplit
    visible: Graph
    candidates: Nodes
    triggered: Nodes


def node_backdoor_trial(
    graph: Graph, config: NodeBackdoorConfig, seed: int, stages: Stages | None = None
) -> Trial:
    """Trains a clean and a backdoored classifier, and scores both with the trigger off and on.

    The two share the split, the initialisation and the defence.

    Args:
      graph: the whole graph, with labels.
      config: the model, the attack and the defence. Its data settings are not read.
      seed: decides all that is random.
      stages: shares work with other trials of this graph and seed.

    Returns:
      The trial's row, the poisoned training graph with its planted labels, the split and the triggers.
    """
    with start(graph, config, seed, stages, NodeBackdoorConfig) as context:
        stage = context.stages.run
        setup = stage("split", {}, lambda: make_setup(context.key("split"), graph, seed))
        split, whole, victims = setup.split, context.on_device(graph), NodeVictims(context, setup.split)
        setup = setup if victims.is_inductive else setup._replace(visible=graph)

        def classes(pipeline: Pipeline, seen: GraphArrays = whole) -> Nodes:
            return finite(pipeline(seen)).argmax(1)

        settings = config.resolved("attack", "budget", "knowledge", "goal") | config.surrogate_settings
        settings |= context.pipeline_settings if config.access == "white_box" else {}
        # The attack comes first, so that one that is refused costs no training.
        planted = None if config.attack == NONE else stage("attack", settings, lambda: _plant(context, setup))
        clean, predicted, undefended = context.clean(
            victims.fitter(), context.on_device(setup.visible), classes
        )
        record = victims.clean_columns(clean, predicted, undefended)
        if planted is None:
            return context.finish(
                split.digest, Trial(record | usage(None), setup.visible, split_arrays(split), {})
            )

        (backdoor, triggers), victim = planted, clean
        hosts, poison, target = backdoor.hosts, backdoor.poison, config.target_class
        seen, poisoned = _poisoned(context, setup, backdoor)
        if len(hosts):
            fit = functools.partial(context.fit, NodeVictims(context, poisoned).fitter(), seen)
            victim = clean.replace(members=stage("victim", settings | context.training_settings, fit).members)

        def test() -> list[Nodes]:
            triggered = inject(whole, triggers)
            return [classes(victim, triggered), classes(victim), classes(clean, triggered), predicted]

        cells = stage("test", None, test)
        counted = setup.triggered[graph.labels[setup.triggered] != target]
        names = "asr", "asr_no_trigger", "asr_clean_model", "asr_clean_model_no_trigger"
        record |= {name: share(cell[counted] == target) for name, cell in zip(names, cells, strict=True)}
        shown = (setup.visible, poison) if len(hosts) else (graph, triggers)
        figures, samples = stage("detect", settings, lambda: injection_visibility(*shown))
        record |= {
            "accuracy_backdoored": victims.accuracy(cells[1]),
            "epochs_backdoored": int(victim.member(0).epochs),
            "hosts": len(hosts),
            "targets": len(counted),
            "target_class_name": graph.class_name(target),
            "trigger_rows": config.feature_budget,
            "adapted": int(config.is_adapted),
        }
        record |= usage(poison) | race_columns(poison) | figures
        replay = split_arrays(poisoned) | {"idx_poisoned": hosts, "idx_triggered": setup.triggered}
        replay |= {"hidden_edges": graph.edges[~is_among(graph.edges, setup.visible.edges)]}
        replay |= {"trigger_edges": triggers.used_edges()} | {
            f"trigger_attr_{part}": np.asarray(getattr(triggers.features, part))
            for part in ("data", "indices", "indptr", "shape")
        }
        saved = inject(setup.visible, poison).replace(labels=np.asarray(seen.labels))
        return context.finish(split.digest, Trial(record, saved, replay, samples))


def make_setup(key: jax.Array, graph: Graph, seed: int = 0) -> Setup:
    """Takes 20, 10 and 20% of the labelled nodes, or the user's split, and hides the test nodes' edges.

    If the user's split leaves no node out, half of its test nodes become the candidates.
    """
    split, rng = split_nodes(key, graph, _TRAIN, _VAL, index=seed), host_rng(jax.random.fold_in(key, 1))
    size, test = sum(map(len, vars(split).values())), rng.permutation(split.test)
    if graph.node_parts is None:
        test = test[: int(_TEST * size)]
    elif size == graph.num_nodes:
        test = test[len(test) // 2 :]
    split = split.replace(test=np.sort(test))
    visible = graph.replace(edges=graph.edges[~np.isin(graph.edges, test).any(1)], held_out_edges=None)
    candidates = np.setdiff1d(np.arange(graph.num_nodes, dtype=np.int32), np.r_[split.train, split.val, test])
    return Setup(split, visible, candidates, np.sort(test[: min(-(-len(test) // 2), _MOST_TRIGGERED)]))


def _plant(context: Context, setup: Setup) -> tuple[NodeBackdoor, Injection]:
    """The backdoor and its triggers for the test, both checked."""
    graph, config = context.graph, context.config
    attacker = make_attacker(
        setup.visible,
        setup.split,
        setup.candidates,
        config.poisoned_nodes or share_of(config.poison_rate, graph.num_nodes, "poison_rate", "nodes"),
        config.target_class,
        unbounded=config.feature_budget == "unbounded",
        trigger_features=config.trigger_features,
    )
    if (graph.labels[setup.triggered] == config.target_class).all():
        raise InputError("every triggered test node is of the target class; choose another `target_class`")
    attacker = attacker.replace(retrain=functools.partial(_retrained, context, setup))
    backdoor = config.bind("attack")(context.key("attack"), attacker)
    if not isinstance(backdoor, NodeBackdoor):
        raise BudgetError(f"this attack must return a NodeBackdoor, not a {type(backdoor).__name__}")
    hosts = np.asarray(backdoor.hosts)
    if not len(np.intersect1d(hosts, setup.candidates)) == len(hosts) <= attacker.num_hosts:
        raise BudgetError(
            f"the attack broke its contract: it may poison {attacker.num_hosts:,} distinct candidates"
        )

    def checked(injection: Injection, on: Graph, nodes: Nodes) -> Injection:
        check_triggers(on, injection := jax.device_get(injection), nodes, attacker.budget)
        return injection.replace(features=injection.sparse_features())

    triggers = backdoor.trigger(context.on_device(graph).unlabelled(), setup.triggered)
    poison = checked(backdoor.poison, setup.visible, hosts)
    return backdoor.replace(hosts=hosts, poison=poison), checked(triggers, graph, setup.triggered)


def _poisoned(context: Context, setup: Setup, backdoor: NodeBackdoor | None) -> tuple[GraphArrays, NodeSplit]:
    """The training graph with the poison and its labels, and the split with the hosts in its training set."""
    seen, split = context.on_device(setup.visible), setup.split
    if backdoor is None:
        return seen, split
    seen, hosts = inject(seen, backdoor.poison), np.asarray(backdoor.hosts, np.int32)
    labels = np.array(seen.labels)
    labels[hosts] = context.config.target_class
    return seen.replace(labels=jax.device_put(labels)), split.replace(train=np.union1d(split.train, hosts))


def _retrained(context: Context, setup: Setup, backdoor: NodeBackdoor | None) -> Pipeline:
    """The attacker runs the victim's training, or a plain GCN's, from first weights of its own."""
    (seen, split), config = _poisoned(context, setup, backdoor), context.config
    is_white_box, key = config.access == "white_box", context.key("retraining")
    fit = NodeVictims(context, split).fitter(None if is_white_box else models.gcn(context.graph.num_classes))
    pipeline = fit_pipeline(key, fit, seen, context.defense if is_white_box else Defense())
    return pipeline.for_attacker()
