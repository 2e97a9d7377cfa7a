"""One trial of the node-injection task."""

from jaxtyping import Array

from jgraphatk.attacks.injection import Problem, random_injection
from jgraphatk.attacks.injection.worst import Poisoning
from jgraphatk.defenses import fit_pipeline
from jgraphatk.evaluation.classification import Perturbations, classification_trial, node_fitter
from jgraphatk.evaluation.detection import injection_visibility
from jgraphatk.evaluation.stages import Stages
from jgraphatk.evaluation.trial import Context, Trial, start
from jgraphatk.graph import Graph, Injection, NodeSplit, poison_nodes, trial_budget, usage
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
        retrains = (config.attack, config.access, config.threat) == ("worst", "white_box", "poisoning")
        return classification_trial(context, _INJECTION._replace(pose=_poisoning if retrains else None))


def _poisoning(context: Context, split: NodeSplit, problem: Problem) -> Problem:
    """The attacker runs the victim's training itself, from first weights of its own."""

    def retrained(injection: Injection) -> Array:
        injected, poisoned = poison_nodes(context.on_device(context.graph), split, injection)
        fit = node_fitter(context, poisoned)
        return fit_pipeline(context.key("retraining"), fit, injected, context.defense)(injected)

    return Poisoning(**vars(problem), retrained=retrained)
