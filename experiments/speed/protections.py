"""Defences and detectors. Each call gets a fresh `Graph`, so that it pays for whatever a graph caches."""

import dataclasses

import jax

from experiments.speed.timing import Timing, per_call
from jgraphatk import data, models
from jgraphatk.defenses.detectors import DETECTORS
from jgraphatk.graph import split_links
from jgraphatk.settings import BackdoorConfig
from jgraphatk.training import fit_links


def defense(file: str, effort: float, name: str) -> Timing:
    """All that a defence does but train: purify the training graph, and score the test edges once."""
    key, config = jax.random.key(0), BackdoorConfig(defense=name)
    split, chosen = split_links(key, data.load(file)), config.bind("defense")()
    model = fit_links(key, models.gae(), split, dataclasses.replace(config.schedule, max_epochs=2))

    def defend() -> None:
        for member_key in jax.random.split(key, chosen.members):
            chosen.training(member_key, split.train_graph.replace())
            graph = chosen.inference(member_key, split.train_graph.replace())
            chosen.score_links([model], graph, split.test_edges)

    return per_call(defend, effort)


def detector(file: str, effort: float, name: str) -> Timing:
    """A score for every node."""
    graph = data.load(file)
    return per_call(lambda: DETECTORS[name].score(graph.replace()), effort)


def detector_names() -> list[str]:
    """The table's names, for a process that may not import it."""
    return list(DETECTORS)
