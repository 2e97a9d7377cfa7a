"""How the node tasks split a graph, and train and score its classifiers."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import numpy as np
from jaxtyping import Float, PRNGKeyArray

from jgraphatk.defenses import Pipeline, fit_pipeline
from jgraphatk.defenses.purifier import Chain
from jgraphatk.errors import SettingError
from jgraphatk.evaluation.metrics import share
from jgraphatk.evaluation.trial import Context, Fitter
from jgraphatk.graph import (
    GraphArrays,
    Injection,
    NodeSplit,
    hide_nodes,
    poison_nodes,
    split_by_class,
    split_nodes,
)
from jgraphatk.models.build import node_model
from jgraphatk.settings.classifiers import INDUCTIVE
from jgraphatk.training import fit_nodes, load_trained
from jgraphatk.training.locality import check_ignores_absent_edges

Logits = Float[np.ndarray, "n classes"]


class NodeVictims(NamedTuple):
    """The classifiers of one trial. They share the split, the first weights and the defence."""

    context: Context
    split: NodeSplit

    @classmethod
    def of(cls, context: Context) -> NodeVictims:
        """Those of a config that has `weights` and `protocol`, on that protocol's split."""
        context = _at_inference(context) if context.config.is_trained else context
        divide = split_by_class if context.config.protocol == INDUCTIVE else split_nodes
        key, graph = context.key("split"), context.graph
        return cls(context, context.stages.run("split", {}, lambda: divide(key, graph, index=context.seed)))

    @property
    def is_inductive(self) -> bool:
        return bool(self.context.config.protocol == INDUCTIVE)

    def visible(self, graph: GraphArrays | None = None) -> GraphArrays:
        """What training sees of a graph, which is by default the clean one."""
        graph = self.context.on_device(self.context.graph) if graph is None else graph
        return hide_nodes(graph, self.split.test) if self.is_inductive else graph

    def fitter(self, model: nn.Module | None = None) -> Fitter:
        """Trains that model, or the config's, on the split. A trained model is returned as it is."""
        graph, config = self.context.graph, self.context.config
        if model is None and getattr(config, "is_trained", False):

            def load() -> Any:
                given = config.bind("model"), graph, config.weights
                return load_trained(*given, normalize_features=config.normalize_features)

            trained = self.context.stages.run("load", config.victim_settings, load)
            return lambda key, seen: trained
        network = model or node_model(config, graph.num_classes)
        return lambda key, seen, **options: fit_nodes(
            key, network, seen, self.split, config.schedule, **options
        )

    def clean(self, score: Callable[[Pipeline], Any]) -> tuple[Pipeline, Any, Any]:
        """The pipeline without any attack, its scores, and those that it would have without its defence."""
        pipeline, defended, plain = self.context.clean(self.fitter(), self.visible(), score)
        if self.is_inductive and "model" in self.context.config.own_methods:
            check_ignores_absent_edges(pipeline.member(0), self.context.on_device(self.context.graph))
        return pipeline, defended, plain

    def poisoned(self, injection: Injection, key: PRNGKeyArray | None = None) -> Pipeline:
        """The pipeline trained on the attacked graph. With a key, it starts from other weights."""
        context = self.context
        injected, split = poison_nodes(context.on_device(context.graph), self.split, injection)
        key, fit = context.root_key if key is None else key, self._replace(split=split).fitter()
        return fit_pipeline(key, fit, self.visible(injected), context.defense)

    def accuracy(self, predicted: Logits | np.ndarray) -> float:
        """The test accuracy of logits, or of a class for each node."""
        test, classes = self.split.test, predicted.argmax(1) if predicted.ndim == 2 else predicted
        return share(classes[test] == self.context.graph.labels[test])

    def clean_columns(self, pipeline: Pipeline, predicted: Logits, undefended: Logits) -> dict[str, Any]:
        """What a row says of the results of `clean`."""
        labels = self.context.graph.labels
        majority = np.full_like(labels, np.bincount(labels[self.split.train]).argmax())
        return {
            "accuracy_clean": self.accuracy(predicted),
            "accuracy_majority": self.accuracy(majority),
            "defense_cost": self.accuracy(undefended) - self.accuracy(predicted),
            "epochs_clean": int(pipeline.member(0).epochs),
        } | getattr(pipeline.members, "columns", {})


def split_arrays(split: NodeSplit) -> dict[str, np.ndarray]:
    """A split as a saved graph holds it."""
    return {f"idx_{name}": nodes for name, nodes in vars(split).items()}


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
