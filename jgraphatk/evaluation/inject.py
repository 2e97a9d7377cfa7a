"""One trial of the node-injection task."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Int, PRNGKeyArray

from jgraphatk import models
from jgraphatk.attacks.injection import Problem, Victim, make_problem, random_injection
from jgraphatk.errors import InputError
from jgraphatk.evaluation.detection import detection_metrics
from jgraphatk.evaluation.metrics import finite, share, wasserstein
from jgraphatk.evaluation.observations import observe
from jgraphatk.evaluation.stages import Stages
from jgraphatk.evaluation.trial import Run, Trial
from jgraphatk.graph import (
    Graph,
    GraphArrays,
    Injection,
    NodeSplit,
    check_injection,
    inject,
    poison_nodes,
    split_nodes,
    trial_budget,
    usage,
)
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
    return _Run.execute(graph, config, seed, stages)


class _Run(Run[InjectConfig, NodeSplit, Classifier, Classes]):
    @staticmethod
    def divide(key: PRNGKeyArray, graph: Graph) -> tuple[Graph, NodeSplit]:
        return graph, split_nodes(key, graph)

    def fit_one(self, key: PRNGKeyArray, graph: Graph, split: NodeSplit) -> Classifier:
        return fit_nodes(
            key, node_model(self.config, self.graph.num_classes), graph, split, self.config.schedule
        )

    def clean_scores(self, members: Members) -> Classes:
        return self.predict(members, self.graph)

    def trial(self) -> Trial:
        # The attack comes first, so that one that is refused costs no training.
        injection = None if self.config.attack == NONE else self.attack()
        (members, clean), (_, undefended) = self.clean(), self.undefended.clean()
        record: dict[str, Any] = {
            "accuracy_clean": self.accuracy(clean),
            "defense_cost": self.accuracy(undefended) - self.accuracy(clean),
            "epochs_clean": int(members[0].epochs),
        } | usage(injection)
        if injection is None:
            return Trial(record, self.graph, _split_arrays(self.split), {})

        attacked, random = self.stages.run("victim", None, lambda: self.suffer(injection)), self.control()
        record |= {"accuracy_attacked": self.accuracy(attacked), "accuracy_random": self.accuracy(random)}
        targets, wanted = self.targets(), self.config.target_class
        if wanted is not None:
            record["target_class_name"] = self.graph.class_name(wanted)
            for suffix, classes in (("", attacked), ("_clean", clean), ("_random", random)):
                record[f"target_success{suffix}"] = share(classes[targets] == wanted)
        seen = self.stages.run("visibility", self.attack_settings, lambda: self.visibility(injection))
        split = poison_nodes(self.graph, self.split, injection)[1] if self.poisoning else self.split
        arrays = _split_arrays(split) | {"idx_target": targets}
        return Trial(record | {"targets": len(targets)} | seen.record, seen.graph, arrays, seen.observations)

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
        rng = host_rng(stream(self.key, "targets"))
        return nodes if count is None else np.sort(rng.choice(nodes, count, replace=False))

    @property
    def problem_settings(self) -> dict[str, Any]:
        settings = self.config.resolved("budget", "knowledge", "goal") | self.config.surrogate_settings
        return settings | (self.pipeline_settings if self.config.access == "white_box" else {})

    @property
    def attack_settings(self) -> dict[str, Any]:
        return self.problem_settings | self.config.resolved("attack")

    def problem(self) -> Problem:
        graph, config = self.graph, self.config

        def fit_surrogate() -> Classifier:
            model = models.gcn(graph.num_classes)
            return fit_nodes(stream(self.key, "surrogate"), model, graph, self.split, config.schedule)

        def work() -> Problem:
            budget, targets = trial_budget(graph, config), self.targets()
            surrogate = self.stages.run("surrogate", config.surrogate_settings, fit_surrogate)
            victim: Victim = surrogate
            if config.access == "white_box":
                victim = jax.tree_util.Partial(_mean_logits, tuple(self.clean()[0]))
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

        return self.stages.run("problem", self.problem_settings, work)

    def run_attack(self, method: Callable[..., Injection], name: str) -> Injection:
        problem = self.problem()
        injection = jax.device_get(method(stream(self.key, name), problem))
        check_injection(self.graph, injection, problem.budget)
        return injection

    def attack(self) -> Injection:
        method = self.config.bind("attack")
        return self.stages.run("attack", self.attack_settings, lambda: self.run_attack(method, "attack"))

    def control(self) -> Classes:
        def work() -> Classes:
            return self.suffer(self.run_attack(random_injection, "control"))

        settings = self.config.resolved("budget", "goal", "threat") | self.pipeline_settings
        return self.stages.run("control", settings, work)

    def suffer(self, injection: Injection) -> Classes:
        """The pipeline's predictions on the injected graph; under poisoning, after training on it."""
        graph, split = poison_nodes(self.graph, self.split, injection)
        return self.predict(self.fit(graph, split) if self.poisoning else self.clean()[0], graph)

    def predict(self, members: Members, graph: Graph) -> Classes:
        logits = [model.logits(seen) for model, seen in zip(members, self.at_inference(graph), strict=True)]
        return finite(np.mean(logits, axis=0)).argmax(1)

    def visibility(self, injection: Injection) -> Trial:
        """What gives the fake nodes away."""
        attacked = inject(self.graph, injection)
        before, after = self.graph.homophily, attacked.homophily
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
