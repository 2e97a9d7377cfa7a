"""One trial of the link-backdoor task."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Float, PRNGKeyArray

from jgraphatk.attacks.backdoor import Backdoor, Victim, make_attacker
from jgraphatk.defenses import Defense
from jgraphatk.defenses.detectors import suspicion
from jgraphatk.errors import InputError
from jgraphatk.evaluation.activation import Activation, activate
from jgraphatk.evaluation.detection import detection_metrics
from jgraphatk.evaluation.link_scores import LinkScores, backdoor_metrics
from jgraphatk.evaluation.metrics import finite
from jgraphatk.evaluation.observations import observe
from jgraphatk.evaluation.trial import Stages, Trial, describe, environment, member_keys
from jgraphatk.graph import Graph, LinkSplit, check_injection, inject, poison_links, split_links, usage
from jgraphatk.graph.pairs import Pairs
from jgraphatk.keys import stream
from jgraphatk.models.build import link_model
from jgraphatk.settings import BackdoorConfig
from jgraphatk.settings.methods import NONE
from jgraphatk.training import LinkPredictor, fit_links

Members = Sequence[LinkPredictor]  # The models of one defended pipeline.

_KEPT_LOGITS = 5000  # Of each kind, for the figures.


def backdoor_trial(graph: Graph, config: BackdoorConfig, seed: int, stages: Stages | None = None) -> Trial:
    """Trains a clean and a backdoored model, and scores both with the trigger off and on.

    The two share the split, the negatives, the initialisation and the defence.
    """
    stages = stages or Stages()
    stages.start_trial(graph, seed)
    with jax.default_matmul_precision(config.precision):
        key = jax.random.key(seed)
        split = stages.run("split", {}, lambda: split_links(stream(key, "split"), graph))
        trial = _Run(key, split, config, stages).trial()
    record = describe(graph, config, seed, split.digest) | trial.record | stages.timings() | environment()
    return dataclasses.replace(trial, record=record)


@dataclasses.dataclass(frozen=True)
class _Run:
    key: PRNGKeyArray
    split: LinkSplit
    config: BackdoorConfig
    stages: Stages

    def trial(self) -> Trial:
        defense = self.config.bind("defense")()
        # The attack comes first, so that one that is refused costs no training.
        backdoor = None if self.config.attack == NONE else self.plant(defense)
        clean, scores = self.clean_model(defense, self.config.resolved("defense"))
        _, undefended = self.clean_model(Defense(), {"defense": NONE})
        record: dict[str, Any] = {
            "auc_clean": scores.auc,
            "ap_clean": scores.average_precision,
            "defense_cost": undefended.auc - scores.auc,
            "epochs_clean": int(clean[0].epochs),
        }
        if backdoor is None:
            return Trial(record | usage(None), self.split.train_graph, _split_arrays(self.split), {})

        poisoned = poison_links(self.split, backdoor.poison)
        victim = clean
        if backdoor.victim is not None:
            victim = [backdoor.victim]
        elif backdoor.poison.num_nodes or len(poisoned.flipped_pairs):
            settings = self.attack_settings | self.training_settings(defense)
            victim = self.stages.run("victim", settings, lambda: self.fit(defense, poisoned))

        settings = self.attack_settings | self.config.resolved("activation")
        activation = self.stages.run(
            "triggers", settings, lambda: activate(self.key, self.split, backdoor, self.config.trigger_batch)
        )
        metrics, logits = self.stages.run(
            "test", None, lambda: self.test(defense, activation, clean, scores, victim)
        )
        detection, samples = self.stages.run("detect", settings, lambda: self.inspect(poisoned, activation))
        record |= (
            metrics | detection | usage(backdoor.poison) | {"poisoned_pairs": len(poisoned.flipped_pairs)}
        )
        return Trial(
            record, poisoned.train_graph, _split_arrays(poisoned) | activation.arrays(), logits | samples
        )

    @property
    def white_box(self) -> bool:
        return self.config.access == "white_box"

    @property
    def attack_settings(self) -> dict[str, Any]:
        """All that the backdoor depends on."""
        settings = self.config.resolved("attack") | self.config.surrogate_settings
        return settings | (self.config.victim_settings if self.white_box else {})

    def training_settings(self, defense: Defense) -> dict[str, Any]:
        """What a trained model depends on. A defence that acts at inference alone is no part of it."""
        return self.config.victim_settings | (self.config.resolved("defense") if _retrains(defense) else {})

    def plant(self, defense: Defense) -> Backdoor:
        config, graph, victim = self.config, self.split.train_graph, None
        if self.white_box:
            if _retrains(defense):
                raise InputError(
                    f"--defense={config.defense} changes the training, which --access=white_box hands to "
                    "the attacker; use --access=surrogate"
                )
            (model_key,) = member_keys(self.key, "victim", defense)
            victim = Victim(model_key, link_model(config), config.negatives == "fresh")

        def work() -> Backdoor:
            own = make_attacker(stream(self.key, "proxy"), self.split, config.poison_rate, config.schedule)
            attacker = dataclasses.replace(
                own,
                proxy=lambda: self.stages.run("proxy", config.surrogate_settings, own.proxy),
                victim=victim,
                detector=suspicion,
            )
            backdoor = config.bind("attack")(stream(self.key, "attack"), attacker)
            check_injection(graph, backdoor.poison, backdoor.budget(graph, attacker.num_pairs))
            return backdoor

        return self.stages.run("attack", self.attack_settings, work)

    def clean_model(self, defense: Defense, settings: dict[str, Any]) -> tuple[Members, LinkScores]:
        def work() -> tuple[Members, LinkScores]:
            if settings["defense"] == NONE or _retrains(defense):
                members = self.fit(defense, self.split)
            else:
                members, _ = self.clean_model(Defense(), {"defense": NONE})
            return members, self.untriggered(defense, members)

        settings = settings | self.config.victim_settings
        return self.stages.run("clean" if settings["defense"] == NONE else "defended", settings, work)

    def fit(self, defense: Defense, split: LinkSplit) -> Members:
        config = self.config
        keys = zip(
            member_keys(self.key, "victim", defense), member_keys(self.key, "training", defense), strict=True
        )
        return [
            fit_links(
                model_key,
                link_model(config),
                dataclasses.replace(split, train_graph=defense.training(graph_key, split.train_graph)),
                config.schedule,
                fresh_negatives=config.negatives == "fresh",
            )
            for model_key, graph_key in keys
        ]

    def score(
        self, defense: Defense, pipelines: Sequence[Members], graph: Graph, pairs: Pairs
    ) -> Float[np.ndarray, "pipelines pairs"]:
        members = zip(member_keys(self.key, "inference", defense), zip(*pipelines, strict=True), strict=True)
        logits = [
            defense.score_links(models, defense.inference(key, graph), pairs) for key, models in members
        ]
        return finite(np.mean(logits, axis=0))

    def untriggered(self, defense: Defense, members: Members) -> LinkScores:
        parts = self.split.test_edges, self.split.test_negatives, self.split.calibration_negatives
        (logits,) = self.score(defense, [members], self.split.train_graph, np.concatenate(parts))
        return LinkScores(*np.split(logits, np.cumsum([len(part) for part in parts[:2]])))

    def test(
        self,
        defense: Defense,
        activation: Activation,
        clean: Members,
        clean_scores: LinkScores,
        victim: Members,
    ) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """The attack's figures, and a sample of the logits behind them."""
        tested, batches, triggers = activation
        batch_logits = [
            self.score(defense, [clean, victim], inject(self.split.train_graph, trigger), batch)
            for trigger, batch in zip(triggers, batches, strict=True)
        ]
        clean_on, victim_on = np.concatenate(batch_logits, axis=1)[:, : tested.sum()]
        scores = self.untriggered(defense, victim)
        record = backdoor_metrics(clean_scores, clean_on, scores, victim_on, tested)
        record |= {"trigger_batch": batches.shape[1], "epochs_backdoored": int(victim[0].epochs)}
        logits = {
            "edges": scores.edges,
            "trigger_off": scores.non_edges[tested],
            "trigger_on": victim_on,
            "clean_model_trigger_off": clean_scores.non_edges[tested],
            "clean_model_trigger_on": clean_on,
        }
        return record, {name: part[:: -(-len(part) // _KEPT_LOGITS)] for name, part in logits.items()}

    def inspect(
        self, poisoned: LinkSplit, activation: Activation
    ) -> tuple[dict[str, float], dict[str, np.ndarray]]:
        """How well the detectors find the poison and the first batch of triggers, and samples for figures.

        Without a poison, that batch stands in for it.
        """
        graph = self.split.train_graph
        triggered = inject(graph, activation.triggers[0])
        at_test = detection_metrics(triggered)
        record = {f"trigger_{name}": value for name, value in at_test.items()}
        if poisoned.train_graph.num_nodes == graph.num_nodes:
            return at_test | record, observe(graph, triggered)
        attacked = poisoned.train_graph
        return detection_metrics(attacked) | record, observe(graph, attacked, poisoned.flipped_pairs)


def _retrains(defense: Defense) -> bool:
    return defense.training is not Defense.training or defense.members > 1


def _split_arrays(split: LinkSplit) -> dict[str, np.ndarray]:
    return {name: pairs for name, pairs in vars(split).items() if name != "train_graph"}
