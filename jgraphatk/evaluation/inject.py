"""One trial of the node-injection task."""

from jaxtyping import Array

from jgraphatk.attacks.injection import Problem, random_injection
from jgraphatk.attacks.injection.worst import Poisoning
from jgraphatk.evaluation.classification import Perturbations, classification_trial
from jgraphatk.evaluation.detection import injection_visibility
from jgraphatk.evaluation.node_victims import NodeVictims
from jgraphatk.evaluation.stages import Stages
from jgraphatk.evaluation.trial import Trial, start
from jgraphatk.graph import Budget, Graph, Injection, inject, trial_budget, usage
from jgraphatk.settings import InjectConfig


def inject_trial(graph: Graph, config: InjectConfig, seed: int, stages: Stages | None = None) -> Trial:
    """Scores a classifier on the clean graph, under the attack, and under a random injection of equal budget.

    The three share the split, the initialisation and the defence.

    Args:
      graph: the clean graph, with labels.
      config: the model, the attack and the defence. Its data settings are not read.
      seed: decides all that is random.
      stages: shares work with other trials of this graph and seed.

    Returns:
      The trial's row, the injected graph and the split.
    """
    with start(graph, config, seed, stages, InjectConfig) as context:
        retrains = (config.attack, config.access, config.threat) == ("worst", "white_box", "poisoning")
        kind = Perturbations(_budget, random_injection, usage, injection_visibility)
        return classification_trial(context, kind._replace(pose=_poisoning if retrains else None))


def _budget(victims: NodeVictims) -> Budget:
    return trial_budget(victims.context.graph, victims.context.config)


def _poisoning(victims: NodeVictims, problem: Problem) -> Problem:
    """The attacker runs the victim's training itself, from first weights of its own."""

    def retrained(injection: Injection) -> Array:
        pipeline = victims.poisoned(injection, victims.context.key("retraining"))
        return pipeline(inject(problem.graph, injection))

    return Poisoning(**vars(problem), retrained=retrained)
