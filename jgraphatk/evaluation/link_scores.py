"""From a link predictor's logits to the figures of a backdoor trial."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool

from jgraphatk.attacks.backdoor.interface import FALSE_POSITIVE_RATE
from jgraphatk.defenses.ranks import threshold_at
from jgraphatk.evaluation.metrics import Scores, average_precision, roc_auc, share


class LinkScores(NamedTuple):
    """One model's logits on the clean message graph."""

    edges: Scores
    non_edges: Scores
    calibration: Scores

    @property
    def auc(self) -> float:
        """The ROC AUC of the test edges against the test non-edges."""
        return roc_auc(self.edges, self.non_edges)

    @property
    def average_precision(self) -> float:
        """Of the same two sets."""
        return average_precision(self.edges, self.non_edges)

    @property
    def threshold(self) -> float:
        """The logit that 5% of the calibration non-edges exceed."""
        return threshold_at(FALSE_POSITIVE_RATE, self.calibration)


def backdoor_metrics(
    clean: LinkScores,
    clean_on: Scores,
    backdoored: LinkScores,
    backdoored_on: Scores,
    tested: Bool[np.ndarray, "_"],
) -> dict[str, float]:
    """The attack's success beside its controls. A pair counts as a link if its logit is above 0.

    Args:
      clean_on: the clean model's logits for the tested non-edges, each with its trigger.
      backdoored_on: the backdoored model's.
      tested: which of the test non-edges those are: the ones that were never poisoned.
    """
    off = backdoored.non_edges[tested]
    calibrated = share(backdoored_on > backdoored.threshold)
    clean_calibrated = share(clean_on > clean.threshold)
    return {
        "auc_backdoored": backdoored.auc,
        "ap_backdoored": backdoored.average_precision,
        "bpd": clean.auc - backdoored.auc,
        "asr": share(backdoored_on > 0),
        "asr_no_trigger": share(off > 0),
        "asr_clean_model": share(clean_on > 0),
        "asr_clean_model_no_trigger": share(clean.non_edges[tested] > 0),
        "asr_at_fpr5": calibrated,
        "asr_at_fpr5_clean_model": clean_calibrated,
        "poison_gain": calibrated - clean_calibrated,
        "asr_flipped": share(backdoored_on[off <= 0] > 0),
        "realised_fpr": share(off > backdoored.threshold),
        "test_pairs": len(off),
    }
