"""One trial of the node-injection task."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Int, PRNGKeyArray

from jgraphatk import models
from jgraphatk.attacks.injection import Problem, Victim, make_problem, random_injection
from jgraphatk.defenses import Defense
from jgraphatk.errors import InputError
from jgraphatk.evaluation.detection import detection_metrics
from jgraphatk.evaluation.metrics import finite, share, wasserstein
from jgraphatk.evaluation.observations import observe
from jgraphatk.evaluation.trial import Stages, Trial, describe, environment, member_keys
from jgraphatk.graph import (
    Graph,
    GraphArrays,
    Injection,
    NodeSplit,
    check_injection,
    inject,
    poison_nodes,
    split_nodes,
    usage,
)
from jgraphatk.graph.budget import trial_budget
from jgraphatk.graph.homophily import node_homophily
from jgraphatk.keys import host_rng, stream
from jgraphatk.models.build import node_model
from jgraphatk.settings import InjectConfig
from jgraphatk.settings.methods import NONE
from jgraphatk.training import Classifier, fit_nodes

Members = Sequence[Classifier]  # The models of one defended pipeline.
Classes = Int[np.ndarray, "n"]


def inject_trial(graph: Graph, config: InjectConfig, seed: int, stages: Stages | None = None) -> Trial:
    """Scores a classifier on the clean graph, under the attack, and under a random injection of equal budget.

    The three share the split, the initialisation and the defence.
    """
    stages = stages or Stages()
    stages.start_trial(graph, seed)
    with jax.default_matmul_precision(config.precision):
        key = jax.random.key(seed)
        split = stages.run("split", {"of": "nodes"}, lambda: split_nodes(stream(key, "split"), graph))
        trial = _Run(key, graph, split, config, stages).trial()
    record = describe(graph, config, seed, split.digest) | trial.record | stages.timings() | environment()
    return dataclasses.replace(trial, record=record)


@dataclasses.dataclass(frozen=True)
class _Run:
    key: PRNGKeyArray
    graph: Graph
    split: NodeSplit
    config: InjectConfig
    stages: Stages

    def trial(self) -> Trial:
        config, defense = self.config, self.config.bind("defense")()
        # The attack comes first, so that one that is refused costs no training.
        injection = None if config.attack == NONE else self.attack(defense)
        members, clean = self.clean_model(defense, config.resolved("defense"))
        _, undefended = self.clean_model(Defense(), {"defense": NONE})
        record: dict[str, Any] = {
            "accuracy_clean": self.accuracy(clean),
            "defense_cost": self.accuracy(undefended) - self.accuracy(clean),
            "epochs_clean": int(members[0].epochs),
        } | usage(injection)
        if injection is None:
            return Trial(record, self.graph, _split_arrays(self.split), {})

        attacked = self.stages.run("victim", None, lambda: self.suffer(defense, members, injection))
        random = self.control(defense, members)
        record |= {"accuracy_attacked": self.accuracy(attacked), "accuracy_random": self.accuracy(random)}
        if config.target_class is not None:
            record["target_class_name"] = self.graph.class_name(config.target_class)
            outcomes = {
                "target_success": attacked,
                "target_success_clean": clean,
                "target_success_random": random,
            }
            record |= {
                name: share(classes[self.targets()] == config.target_class)
                for name, classes in outcomes.items()
            }
        seen = self.stages.run("visibility", self.attack_settings(), lambda: self.visibility(injection))
        split = poison_nodes(self.graph, self.split, injection)[1] if self.poisoning else self.split
        arrays = _split_arrays(split) | {"idx_target": self.targets()}
        return Trial(
            record | {"targets": len(self.targets())} | seen.record, seen.graph, arrays, seen.observations
        )

    @property
    def poisoning(self) -> bool:
        return self.config.threat == "poisoning"

    def accuracy(self, predicted: Classes) -> float:
        return share(predicted[self.split.test] == self.graph.labels[self.split.test])

    def targets(self) -> Int[np.ndarray, "targets"]:
        """The test nodes or, in a targeted attack, those of them that belong to another class."""
        wanted, count, nodes = self.config.target_class, self.config.num_targets, self.split.test
        if wanted is None:
            return nodes
        nodes = nodes[self.graph.labels[nodes] != wanted]
        if (count or 1) > len(nodes):
            raise InputError(
                f"only {len(nodes):,} test nodes lie outside class {wanted}; ask for fewer targets"
            )
        return (
            nodes
            if count is None
            else np.sort(host_rng(stream(self.key, "targets")).choice(nodes, count, False))
        )

    def problem_settings(self) -> dict[str, Any]:
        config = self.config
        settings = config.resolved("budget", "knowledge", "goal") | config.surrogate_settings
        if config.access == "white_box":
            settings |= config.victim_settings | config.resolved("defense")
        return settings

    def attack_settings(self) -> dict[str, Any]:
        return self.problem_settings() | self.config.resolved("attack")

    def problem(self, defense: Defense) -> Problem:
        graph, config = self.graph, self.config

        def fit_surrogate() -> Classifier:
            model = models.gcn(graph.num_classes)
            return fit_nodes(stream(self.key, "surrogate"), model, graph, self.split, config.schedule)

        def work() -> Problem:
            budget, targets = trial_budget(graph, config), self.targets()
            surrogate = self.stages.run("surrogate", config.surrogate_settings, fit_surrogate)
            victim: Victim = surrogate
            if config.access == "white_box":
                members, _ = self.clean_model(defense, config.resolved("defense"))
                victim = jax.tree_util.Partial(_mean_logits, tuple(members))
            return make_problem(
                victim,
                graph,
                self.split,
                budget,
                attacker_labels=config.attacker_labels,
                surrogate=surrogate,
                targets=targets,
                target_class=config.target_class,
            )

        return self.stages.run("problem", self.problem_settings(), work)

    def run_attack(self, method: Callable[..., Injection], name: str, defense: Defense) -> Injection:
        problem = self.problem(defense)
        injection = jax.device_get(method(stream(self.key, name), problem))
        check_injection(self.graph, injection, problem.budget)
        return injection

    def attack(self, defense: Defense) -> Injection:
        method = self.config.bind("attack")
        return self.stages.run(
            "attack", self.attack_settings(), lambda: self.run_attack(method, "attack", defense)
        )

    def control(self, defense: Defense, members: Members) -> Classes:
        config = self.config

        def work() -> Classes:
            return self.suffer(defense, members, self.run_attack(random_injection, "control", defense))

        settings = config.resolved("budget", "goal", "threat", "defense") | config.victim_settings
        return self.stages.run("control", settings, work)

    def clean_model(self, defense: Defense, settings: dict[str, Any]) -> tuple[Members, Classes]:
        def work() -> tuple[Members, Classes]:
            members = self.fit(defense, self.graph, self.split)
            return members, self.predict(defense, members, self.graph)

        settings = settings | self.config.victim_settings
        return self.stages.run("clean" if settings["defense"] == NONE else "defended", settings, work)

    def suffer(self, defense: Defense, members: Members, injection: Injection) -> Classes:
        """The pipeline's predictions on the injected graph; under poisoning, after training on it."""
        graph, split = poison_nodes(self.graph, self.split, injection)
        return self.predict(defense, self.fit(defense, graph, split) if self.poisoning else members, graph)

    def fit(self, defense: Defense, graph: Graph, split: NodeSplit) -> Members:
        model = node_model(self.config, self.graph.num_classes)
        keys = (member_keys(self.key, name, defense) for name in ("victim", "training"))
        return [
            fit_nodes(model_key, model, defense.training(graph_key, graph), split, self.config.schedule)
            for model_key, graph_key in zip(*keys, strict=True)
        ]

    def predict(self, defense: Defense, members: Members, graph: Graph) -> Classes:
        keys = member_keys(self.key, "inference", defense)
        logits = [
            model.logits(defense.inference(key, graph)) for key, model in zip(keys, members, strict=True)
        ]
        return finite(np.mean(logits, axis=0)).argmax(1)

    def visibility(self, injection: Injection) -> Trial:
        """What gives the fake nodes away."""
        attacked = inject(self.graph, injection)
        before = self.stages.run("homophily", {}, lambda: node_homophily(self.graph))
        after = node_homophily(attacked)
        fake = after[self.graph.num_nodes :]
        record = {
            "homophily_shift": wasserstein(before, after),
            "homophily_real": float(before.mean()),
            "homophily_fake": float(fake.mean()) if len(fake) else float("nan"),
        }
        return Trial(record | detection_metrics(attacked), attacked, {}, observe(self.graph, attacked))


def _mean_logits(members: Members, graph: GraphArrays) -> jax.Array:
    return jnp.stack([member(graph) for member in members]).mean(0)


def _split_arrays(split: NodeSplit) -> dict[str, np.ndarray]:
    return {f"idx_{name}": nodes for name, nodes in vars(split).items()}
