"""One trial of the link-backdoor task."""

import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jgraphatk.attacks.backdoor import Backdoor, Victim, make_attacker
from jgraphatk.attacks.portfolio import race_columns
from jgraphatk.defenses import Pipeline, suspicion
from jgraphatk.defenses.pipeline import member_key
from jgraphatk.evaluation.activation import Activation, activate
from jgraphatk.evaluation.detection import backdoor_visibility
from jgraphatk.evaluation.link_scores import LinkScores, backdoor_metrics
from jgraphatk.evaluation.links import fitter, held_out_scores, split_arrays
from jgraphatk.evaluation.metrics import finite
from jgraphatk.evaluation.stages import Stages
from jgraphatk.evaluation.trial import Context, Trial, start
from jgraphatk.graph import (
    Graph,
    GraphArrays,
    Injection,
    LinkSplit,
    check_injection,
    inject,
    poison_links,
    split_links,
    usage,
)
from jgraphatk.graph.graph import digest_of
from jgraphatk.models.build import link_model
from jgraphatk.settings import BackdoorConfig
from jgraphatk.settings.methods import NONE

_KEPT_LOGITS = 5000  # Of each kind, for the figures.


def backdoor_trial(graph: Graph, config: BackdoorConfig, seed: int, stages: Stages | None = None) -> Trial:
    """Trains a clean and a backdoored link predictor, and scores both with the trigger off and on.

    The two share the split, the initialisation and the defence.

    Args:
      graph: the whole graph, before edges are held out.
      config: the model, the attack and the defence. Its data settings are not read.
      seed: decides all that is random.
      stages: shares work with other trials of this graph and seed.

    Returns:
      The trial's row, the poisoned training graph, the split and the triggers.
    """
    with start(graph, config, seed, stages, BackdoorConfig) as context:
        stage = context.stages.run
        split = stage("split", {}, lambda: split_links(context.key("split"), graph))
        visible, arrays = split.train_graph, context.on_device(split.train_graph)

        untriggered = functools.partial(held_out_scores, arrays, split)
        fit_clean = functools.partial(context.clean, fitter(config, split), arrays, untriggered)
        trained: dict[str, Pipeline] = {}  # So the model that an attacker has queried is the one tested.

        def fit_victim(poison: Injection) -> Pipeline:
            if not (poison.num_nodes or len(poison.planted_pairs())):
                return fit_clean()[0]
            if (name := _digest(poison)) not in trained:
                poisoned = poison_links(split.replace(train_graph=arrays), poison)
                trained[name] = context.fit(fitter(config, poisoned), poisoned.train_graph)
            return trained[name]

        attack_settings = config.resolved("attack") | config.surrogate_settings
        attack_settings |= context.pipeline_settings if config.access == "white_box" else {}
        # The attack comes first, so that one that is refused costs no training.
        backdoor = None if config.attack == NONE else _plant(context, split, attack_settings, fit_victim)
        clean, clean_scores, undefended = fit_clean()
        record: dict[str, Any] = {
            "auc_clean": clean_scores.auc,
            "ap_clean": clean_scores.average_precision,
            "defense_cost": undefended.auc - clean_scores.auc,
            "epochs_clean": int(clean.member(0).epochs),
        }
        if backdoor is None:
            return context.finish(split.digest, Trial(record | usage(None), visible, split_arrays(split), {}))

        poison, victim = backdoor.poison, clean
        poisoned = poison_links(split, poison)
        if backdoor.victim is not None:
            victim = clean.replace(members=backdoor.victim)
        elif poison.num_nodes or len(poisoned.flipped_pairs):
            settings = attack_settings | context.training_settings
            victim = clean.replace(members=stage("victim", settings, lambda: fit_victim(poison).members))
        settings, size = attack_settings | config.resolved("activation"), config.trigger_batch
        activation = stage("triggers", settings, lambda: activate(context.root_key, split, backdoor, size))
        first = activation.triggers[0]
        figures, samples = stage("detect", settings, lambda: backdoor_visibility(visible, poison, first))

        def test() -> tuple[LinkScores, np.ndarray]:
            scores = clean_scores if victim is clean else untriggered(victim)
            return scores, _triggered(clean, victim, arrays, activation)

        scores, (clean_on, victim_on) = stage("test", None, test)
        record |= backdoor_metrics(clean_scores, clean_on, scores, victim_on, activation.tested)
        record |= {
            "trigger_batch": activation.batches.shape[1],
            "epochs_backdoored": int(victim.member(0).epochs),
        }
        logits = {
            "edges": scores.edges,
            "trigger_off": scores.non_edges[activation.tested],
            "trigger_on": victim_on,
            "clean_model_trigger_off": clean_scores.non_edges[activation.tested],
            "clean_model_trigger_on": clean_on,
        }
        samples = {name: part[:: -(-len(part) // _KEPT_LOGITS)] for name, part in logits.items()} | samples
        record |= figures | usage(poison) | {"poisoned_pairs": len(poisoned.flipped_pairs)}
        record |= {"adapted": int(config.is_adapted)} | race_columns(poison)
        replay = split_arrays(poisoned) | activation.arrays()
        return context.finish(split.digest, Trial(record, poisoned.train_graph, replay, samples))


def _digest(poison: Injection) -> str:
    rows = poison.sparse_features()
    pairs = poison.used_edges(), poison.used_flips(), poison.planted_pairs()
    return digest_of(rows.indptr, rows.indices, rows.data, *pairs)


def _plant(
    context: Context, split: LinkSplit, settings: dict[str, Any], fit_victim: Callable[[Injection], Pipeline]
) -> Backdoor:
    config, graph, access = context.config, split.train_graph, {}
    if config.access == "white_box":
        defense, fresh = context.defense.for_attacker(), config.negatives == "fresh"
        access = {
            "victim": Victim(member_key(context.root_key), link_model(config), fresh, defense),
            "fit_victim": lambda poison: fit_victim(poison).replace(defense=defense),
        }

    def work() -> Backdoor:
        own = make_attacker(context.key("proxy"), split, config.poison_rate, config.schedule)
        attacker = own.replace(
            proxy=lambda: context.stages.run("proxy", config.surrogate_settings, own.proxy),
            detector=suspicion,
            **access,
        )
        backdoor = config.bind("attack")(context.key("attack"), attacker)
        check_injection(graph, backdoor.poison, backdoor.budget(graph, attacker.num_pairs))
        return backdoor

    return context.stages.run("attack", settings, work)


def _triggered(clean: Pipeline, victim: Pipeline, graph: GraphArrays, activation: Activation) -> np.ndarray:
    """The clean and the backdoored pipeline's logits for the tested pairs, each with its trigger."""
    # As one pipeline, the two purify each triggered graph once.
    both = clean.replace(members=(clean.members,) if victim is clean else (clean.members, victim.members))
    score = clean.defense.score

    def logits(triggered: GraphArrays, pairs: np.ndarray) -> Array:
        return both.mean(
            triggered, lambda models, seen: jnp.stack([score(model, seen, pairs) for model in models])
        )

    parts = [
        logits(inject(graph, trigger), pairs)
        for trigger, pairs in zip(activation.triggers, activation.batches, strict=True)
    ]
    return np.concatenate([*map(finite, parts)], axis=1)[[0, -1], : activation.tested.sum()]
