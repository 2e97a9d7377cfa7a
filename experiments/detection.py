"""How many fake nodes `detect` finds on Cora at 1% false alarms, also under an attack that is adapted to it.

    python -m experiments.detection --seeds=10

It prints the table of docs/methods/detectors.md.
"""

from typing import Any

import jax
import numpy as np
import pandas as pd
from absl import app, flags

from experiments.papers.layout import pipe_table
from jgraphatk import data, defenses, models
from jgraphatk import graph as jg
from jgraphatk.attacks import injection
from jgraphatk.defenses.ranks import threshold_at
from jgraphatk.defenses.screen import CutOffSuspects
from jgraphatk.evaluation.detection import FALSE_ALARM_RATE
from jgraphatk.settings import InjectConfig
from jgraphatk.sweeps import format_mean_std
from jgraphatk.training import fit_nodes

_SEEDS = flags.DEFINE_integer("seeds", 10, "How many, from 0.", lower_bound=1)
_ATTACKS = flags.DEFINE_list("attacks", "imgia,tdgia,gafnc,greedy,adapted", "Attacks of ours, and `adapted`.")


def trial(graph: jg.Graph, attack: str, seed: int) -> dict[str, float]:
    """The recall with no model, a GCN trained on the attacked graph and the victim, and the harm."""
    split_key, victim_key, surrogate_key, attack_key, detector_key = jax.random.split(jax.random.key(seed), 5)
    split, network, n = jg.split_nodes(split_key, graph), models.gcn(graph.num_classes), graph.num_nodes
    victim, budget = fit_nodes(victim_key, network, graph, split), jg.trial_budget(graph, InjectConfig())
    usual = np.asarray(defenses.suspicion(graph, victim))
    cleaning = CutOffSuspects(threshold_at(FALSE_ALARM_RATE, usual), victim)
    guarded = defenses.Pipeline(victim, defenses.Defense(inference=cleaning), detector_key)
    target: Any = guarded if attack == "adapted" else fit_nodes(surrogate_key, network, graph, split)
    method = injection.worst if attack == "adapted" else getattr(injection, attack)
    attacked = jg.inject(
        jg.to_arrays(graph), method(attack_key, injection.make_problem(target, graph, split, budget))
    )

    def recall(model: Any) -> float:
        real, fake = np.split(defenses.suspicion(attacked, model), [n])
        return float((fake > threshold_at(FALSE_ALARM_RATE, real)).mean())

    def lost(model: Any) -> float:
        before, after = (np.asarray(model(seen)).argmax(1)[split.test] for seen in (graph, attacked))
        return float((before == graph.labels[split.test]).mean() - (after == graph.labels[split.test]).mean())

    return {
        "Found without a model": recall(None),
        "With labels": recall(fit_nodes(detector_key, network, attacked, split)),
        "With the victim": recall(victim),
        "Points lost": lost(victim),
        "Lost after cleaning": lost(guarded),
    }


def main(_: list[str]) -> None:
    graph, rows = data.load("cora", largest_component=True), []
    for attack in _ATTACKS.value:
        trials = pd.DataFrame([trial(graph, attack, seed) for seed in range(_SEEDS.value)])
        rows.append([f"`{attack}`", *map(format_mean_std, trials.mean(), trials.std())])
    print(pipe_table(["Attack", *trials], rows))


if __name__ == "__main__":
    app.run(main)
