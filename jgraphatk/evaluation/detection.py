"""How well the detectors find the nodes that an attack injected."""

import numpy as np

from jgraphatk.defenses.detectors import combine, standard_scores
from jgraphatk.evaluation.metrics import roc_auc, share, threshold_at
from jgraphatk.graph import Graph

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
