"""One trial of the link-backdoor task."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float, PRNGKeyArray

from jgraphatk.attacks.backdoor import Backdoor, Victim, make_attacker
from jgraphatk.defenses.detectors import suspicion
from jgraphatk.errors import InputError
from jgraphatk.evaluation.activation import Activation, activate
from jgraphatk.evaluation.detection import detection_metrics
from jgraphatk.evaluation.link_scores import LinkScores, backdoor_metrics
from jgraphatk.evaluation.metrics import finite
from jgraphatk.evaluation.observations import observe
from jgraphatk.evaluation.stages import Stages
from jgraphatk.evaluation.trial import Run, Trial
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
    return _Run.execute(graph, config, seed, stages)


class _Run(Run[BackdoorConfig, LinkSplit, LinkPredictor, LinkScores]):
    @staticmethod
    def divide(key: PRNGKeyArray, graph: Graph) -> tuple[Graph, LinkSplit]:
        split = split_links(key, graph)
        return split.train_graph, split

    def fit_one(self, key: PRNGKeyArray, graph: Graph, split: LinkSplit) -> LinkPredictor:
        config, split = self.config, dataclasses.replace(split, train_graph=graph)
        fresh = config.negatives == "fresh"
        return fit_links(key, link_model(config), split, config.schedule, fresh_negatives=fresh)

    def clean_scores(self, members: Members) -> LinkScores:
        parts = self.split.test_edges, self.split.test_negatives, self.split.calibration_negatives
        (logits,) = self.score([members], self.graph, np.concatenate(parts))
        return LinkScores(*np.split(logits, np.cumsum([len(part) for part in parts[:2]])))

    def trial(self) -> Trial:
        # The attack comes first, so that one that is refused costs no training.
        backdoor = None if self.config.attack == NONE else self.plant()
        (clean, scores), (_, undefended) = self.clean(), self.undefended.clean()
        record: dict[str, Any] = {
            "auc_clean": scores.auc,
            "ap_clean": scores.average_precision,
            "defense_cost": undefended.auc - scores.auc,
            "epochs_clean": int(clean[0].epochs),
        }
        if backdoor is None:
            return Trial(record | usage(None), self.graph, _split_arrays(self.split), {})

        poisoned = poison_links(self.split, backdoor.poison)
        victim = clean
        if backdoor.victim is not None:
            victim = [backdoor.victim]
        elif backdoor.poison.num_nodes or len(poisoned.flipped_pairs):
            settings = self.attack_settings | self.training_settings
            victim = self.stages.run("victim", settings, lambda: self.fit(poisoned.train_graph, poisoned))

        settings = self.attack_settings | self.config.resolved("activation")
        activation = self.stages.run(
            "triggers", settings, lambda: activate(self.key, self.split, backdoor, self.config.trigger_batch)
        )
        metrics, logits = self.stages.run("test", None, lambda: self.test(activation, victim))
        detection, samples = self.stages.run("detect", settings, lambda: self.inspect(poisoned, activation))
        sizes = usage(backdoor.poison) | {"poisoned_pairs": len(poisoned.flipped_pairs)}
        arrays = _split_arrays(poisoned) | activation.arrays()
        return Trial(record | metrics | detection | sizes, poisoned.train_graph, arrays, logits | samples)

    @property
    def white_box(self) -> bool:
        return self.config.access == "white_box"

    @property
    def attack_settings(self) -> dict[str, Any]:
        """All that the backdoor depends on."""
        settings = self.config.resolved("attack") | self.config.surrogate_settings
        return settings | (self.config.victim_settings if self.white_box else {})

    def plant(self) -> Backdoor:
        config, graph, victim = self.config, self.graph, None
        if self.white_box:
            if self.defense.retrains:
                raise InputError(
                    f"--defense={config.defense} changes the training, which --access=white_box hands to "
                    "the attacker; use --access=surrogate"
                )
            (model_key,) = self.member_keys("victim")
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

    def score(
        self, pipelines: Sequence[Members], graph: Graph, pairs: Pairs
    ) -> Float[np.ndarray, "pipelines pairs"]:
        members = zip(zip(*pipelines, strict=True), self.at_inference(graph), strict=True)
        return finite(np.mean([self.defense.score_links(*member, pairs) for member in members], axis=0))

    def test(self, activation: Activation, victim: Members) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """The attack's figures, and a sample of the logits behind them."""
        (tested, batches, triggers), (clean, clean_scores) = activation, self.clean()
        pipelines = [clean] if victim is clean else [clean, victim]
        batch_logits = [
            self.score(pipelines, inject(self.graph, trigger), batch)
            for trigger, batch in zip(triggers, batches, strict=True)
        ]
        clean_on, victim_on = np.concatenate(batch_logits, axis=1)[[0, -1], : tested.sum()]
        scores = clean_scores if victim is clean else self.clean_scores(victim)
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
        graph = self.graph
        triggered = inject(graph, activation.triggers[0])
        at_test = detection_metrics(triggered)
        record = {f"trigger_{name}": value for name, value in at_test.items()}
        if poisoned.train_graph.num_nodes == graph.num_nodes:
            return at_test | record, observe(graph, triggered)
        attacked = poisoned.train_graph
        return detection_metrics(attacked) | record, observe(graph, attacked, poisoned.flipped_pairs)


def _split_arrays(split: LinkSplit) -> dict[str, np.ndarray]:
    return {name: pairs for name, pairs in vars(split).items() if name != "train_graph"}
