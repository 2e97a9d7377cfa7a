import numpy as np
import pytest
import scipy.stats
import sklearn.metrics
from hypothesis import given
from hypothesis import strategies as st

from jgraphatk.defenses.ranks import threshold_at
from jgraphatk.errors import DivergedError
from jgraphatk.evaluation import metrics
from jgraphatk.evaluation.link_scores import LinkScores, backdoor_metrics

tied_scores = st.lists(st.integers(-4, 4), min_size=1, max_size=40).map(np.float32)


@given(tied_scores, tied_scores)
def test_metrics_match_scikit_learn_and_scipy_ties_included(positive, negative):
    truth, scores = np.repeat([1, 0], [len(positive), len(negative)]), np.concatenate([positive, negative])
    assert metrics.roc_auc(positive, negative) == pytest.approx(sklearn.metrics.roc_auc_score(truth, scores))
    assert metrics.average_precision(positive, negative) == pytest.approx(
        sklearn.metrics.average_precision_score(truth, scores)
    )
    assert metrics.wasserstein(positive, negative) == pytest.approx(
        scipy.stats.wasserstein_distance(positive, negative)
    )


@given(tied_scores)
def test_the_threshold_is_the_lowest_that_keeps_the_false_positive_rate(negative):
    threshold = threshold_at(0.25, negative)
    assert (negative > threshold).mean() <= 0.25 < (negative >= threshold).mean()


def test_logits_whose_probabilities_would_tie_are_still_ranked():
    assert metrics.roc_auc(np.float32([60, 70]), np.float32([40, 50])) == 1


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_score_that_is_not_finite_never_reads_as_a_failed_attack(bad):
    with pytest.raises(DivergedError):
        metrics.finite(np.array([0.0, bad]))


def test_backdoor_metrics_by_hand():
    # The last non-edge was poisoned, so it counts for the AUC and for no success rate.
    tested = np.array([True] * 5 + [False])
    clean = LinkScores(np.array([9, 0.5]), np.array([-1, -1, -1, -1, 1, -1]), np.arange(1, 101) / 95)
    backdoored = LinkScores(np.array([9, 0.5]), np.array([-1, -1, 0, 1, 3, 8]), np.arange(1, 101) / 47.5)
    clean_on, backdoored_on = np.array([-1, -1, 0.5, 1, 2]), np.array([-1, 1, 3, 4, 5])
    assert backdoor_metrics(clean, clean_on, backdoored, backdoored_on, tested) == pytest.approx(
        {
            "auc_backdoored": 9 / 12,
            "ap_backdoored": (1 + 2 / 5) / 2,
            "bpd": 11 / 12 - 9 / 12,
            "asr": 4 / 5,
            "asr_no_trigger": 2 / 5,
            "asr_clean_model": 3 / 5,
            "asr_clean_model_no_trigger": 1 / 5,
            "asr_at_fpr5": 3 / 5,  # The threshold is 2.
            "asr_at_fpr5_clean_model": 1 / 5,  # The threshold is 1.
            "poison_gain": 2 / 5,
            "asr_flipped": 2 / 3,
            "realised_fpr": 1 / 5,
            "test_pairs": 5,
        }
    )
