"""One trial of the node-injection task."""

from jgraphatk.attacks.injection import random_injection
from jgraphatk.evaluation.classification import Perturbations, classification_trial
from jgraphatk.evaluation.detection import injection_visibility
from jgraphatk.evaluation.stages import Stages
from jgraphatk.evaluation.trial import Trial, start
from jgraphatk.graph import Graph, trial_budget, usage
from jgraphatk.settings import InjectConfig

_INJECTION = Perturbations(trial_budget, random_injection, usage, injection_visibility)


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
        return classification_trial(context, _INJECTION)
