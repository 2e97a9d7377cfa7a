"""How well the detectors find the nodes that an attack injected."""

import numpy as np

from jgraphatk.defenses.detectors import combine, standard_scores
from jgraphatk.evaluation.metrics import roc_auc, share, threshold_at, wasserstein
from jgraphatk.evaluation.observations import observe
from jgraphatk.graph import Graph, Injection, inject

FALSE_ALARM_RATE = 0.01


def detection_metrics(attacked: Graph) -> dict[str, float]:
    """The default detector's AUROC and its recall at 1% false positives, and each single detector's AUROC.

    Only this function knows which nodes are fake. A graph that has none gives no figures.
    """
    if not attacked.num_fake_nodes:
        return {}

    def fake_and_real(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return scores[attacked.num_original_nodes :], scores[: attacked.num_original_nodes]

    singles = standard_scores(attacked)
    fake, real = fake_and_real(combine(singles))
    return {
        "detect_auroc": roc_auc(fake, real),
        "detect_recall": share(fake > threshold_at(FALSE_ALARM_RATE, real)),
    } | {f"detect_auroc_{name}": roc_auc(*fake_and_real(scores)) for name, scores in singles.items()}


def injection_visibility(
    graph: Graph, injection: Injection
) -> tuple[dict[str, float], dict[str, np.ndarray]]:
    """What gives the fake nodes away, and samples for the figures."""
    attacked = inject(graph, injection)
    before, after = graph.homophily, attacked.homophily
    fake = after[graph.num_nodes :]
    record = {
        "homophily_shift": wasserstein(before, after),
        "homophily_real": float(before.mean()),
        "homophily_fake": float(fake.mean()) if len(fake) else float("nan"),
    }
    return record | detection_metrics(attacked), observe(graph, attacked)


def backdoor_visibility(
    graph: Graph, poison: Injection, trigger: Injection
) -> tuple[dict[str, float], dict[str, np.ndarray]]:
    """How well the detectors find the poison and one batch of triggers, and samples for the figures.

    Without a poison, that batch stands in for it.
    """
    triggered = inject(graph, trigger)
    at_test = detection_metrics(triggered)
    record = {f"trigger_{name}": value for name, value in at_test.items()}
    if not poison.num_nodes:
        return at_test | record, observe(graph, triggered)
    attacked = inject(graph, poison)
    return detection_metrics(attacked) | record, observe(graph, attacked, poison.planted_pairs())
