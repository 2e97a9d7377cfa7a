"""One trial of the link-backdoor task."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import scipy.sparse as sp
from jaxtyping import Float, PRNGKeyArray

from jgraphatk.attacks.backdoor import Backdoor, make_attacker
from jgraphatk.attacks.backdoor.interface import Victim, usual_batch
from jgraphatk.defenses import Defense
from jgraphatk.errors import InputError
from jgraphatk.evaluation.link_scores import LinkScores, backdoor_metrics
from jgraphatk.evaluation.metrics import finite
from jgraphatk.evaluation.trial import Stages, Trial, describe, environment, member_keys
from jgraphatk.graph import (
    Graph,
    Injection,
    LinkSplit,
    check_injection,
    inject,
    poison_links,
    split_links,
    usage,
)
from jgraphatk.graph.pairs import Pairs, is_among
from jgraphatk.keys import stream
from jgraphatk.models.build import link_model
from jgraphatk.settings import BackdoorConfig
from jgraphatk.settings.methods import NONE
from jgraphatk.training import LinkPredictor, fit_links

Members = Sequence[LinkPredictor]  # The models of one defended pipeline.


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
            victim = self.stages.run("victim", None, lambda: self.fit(defense, poisoned))
        tested = self.stages.run("test", None, lambda: self.test(defense, backdoor, clean, scores, victim))
        record |= tested.record | usage(backdoor.poison) | {"poisoned_pairs": len(poisoned.flipped_pairs)}
        return Trial(
            record, poisoned.train_graph, _split_arrays(poisoned) | tested.arrays, tested.observations
        )

    def plant(self, defense: Defense) -> Backdoor:
        config, graph = self.config, self.split.train_graph
        settings, victim = config.resolved("attack") | config.surrogate_settings, None
        if settings.get("access") == "white_box":
            if defense.training is not Defense.training or defense.members > 1:
                raise InputError(
                    f"--defense={config.defense} changes the training, which --access=white_box hands to "
                    "the attacker; use --access=surrogate"
                )
            settings |= config.victim_settings
            (model_key,) = member_keys(self.key, "victim", defense)
            victim = Victim(model_key, link_model(config), config.negatives == "fresh")

        def work() -> Backdoor:
            own = make_attacker(stream(self.key, "proxy"), self.split, config.poison_rate, config.schedule)
            attacker = dataclasses.replace(
                own,
                victim=victim,
                proxy=lambda: self.stages.run("proxy", config.surrogate_settings, own.proxy),
            )
            backdoor = config.bind("attack")(stream(self.key, "attack"), attacker)
            check_injection(graph, backdoor.poison, backdoor.budget(graph, attacker.num_pairs))
            return backdoor

        return self.stages.run("attack", settings, work)

    def clean_model(self, defense: Defense, settings: dict[str, Any]) -> tuple[Members, LinkScores]:
        def work() -> tuple[Members, LinkScores]:
            members = self.fit(defense, self.split)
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
        self, defense: Defense, backdoor: Backdoor, clean: Members, clean_scores: LinkScores, victim: Members
    ) -> Trial:
        graph, flipped = self.split.train_graph, backdoor.poison.planted_pairs()
        fresh = ~is_among(self.split.test_negatives, flipped)
        pairs = self.split.test_negatives[fresh]
        size = min(self.config.trigger_batch or usual_batch(graph, len(flipped)), len(pairs))
        # The last batch is filled up from the first, so that a shared trigger node always has one degree.
        batches = np.resize(pairs, (-(-len(pairs) // size), size, 2))

        triggers, logits = [], []
        for index, batch in enumerate(batches):
            triggers.append(backdoor.trigger(stream(self.key, f"trigger {index}"), graph, batch))
            check_injection(graph, triggers[-1], backdoor.budget(graph, size))
            logits.append(self.score(defense, [clean, victim], inject(graph, triggers[-1]), batch))
        clean_on, victim_on = np.concatenate(logits, axis=1)[:, : len(pairs)]

        scores = self.untriggered(defense, victim)
        record = backdoor_metrics(clean_scores, clean_on, scores, victim_on, fresh)
        record |= {"trigger_batch": size, "epochs_backdoored": int(victim[0].epochs)}
        observations = {
            "edges": scores.edges,
            "trigger_off": scores.non_edges[fresh],
            "trigger_on": victim_on,
            "clean_model_trigger_off": clean_scores.non_edges[fresh],
            "clean_model_trigger_on": clean_on,
        }
        arrays = {"test_pairs": pairs, "trigger_pairs": batches} | _trigger_arrays(triggers)
        return Trial(record, graph, arrays, observations)


def _split_arrays(split: LinkSplit) -> dict[str, np.ndarray]:
    return {name: pairs for name, pairs in vars(split).items() if name != "train_graph"}


def _trigger_arrays(triggers: Sequence[Injection]) -> dict[str, np.ndarray]:
    """All batches end to end. In each, the new nodes' ids start at the number of original nodes."""
    features = sp.vstack([trigger.sparse_features() for trigger in triggers], format="csr")
    edges = [trigger.used_edges() for trigger in triggers]
    return {
        "trigger_node_counts": np.array([trigger.num_nodes for trigger in triggers]),
        "trigger_edge_counts": np.array([len(part) for part in edges]),
        "trigger_edges": np.concatenate(edges),
    } | {
        f"trigger_attr_{part}": np.asarray(getattr(features, part))
        for part in ("data", "indices", "indptr", "shape")
    }
