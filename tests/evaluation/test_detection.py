import jax
import numpy as np
import pytest
from sklearn.metrics import roc_auc_score, roc_curve

from jgraphatk.attacks.backdoor.homophily import random_bridges
from jgraphatk.defenses.detectors import DETECTORS, feature_count, suspicion
from jgraphatk.evaluation.detection import detection_metrics
from jgraphatk.graph import inject


def test_figures_match_scikit_learn(small_graph):
    graph = inject(small_graph, random_bridges(jax.random.key(0), small_graph, np.arange(20).reshape(10, 2)))
    is_fake, record = np.arange(210) >= 200, detection_metrics(graph)
    false_alarms, recalls, _ = roc_curve(is_fake, suspicion(graph), drop_intermediate=False)
    assert record.keys() == {"detect_auroc", "detect_recall", *(f"detect_auroc_{name}" for name in DETECTORS)}
    assert record["detect_auroc"] == pytest.approx(roc_auc_score(is_fake, suspicion(graph)))
    assert record["detect_recall"] == recalls[false_alarms <= 0.01].max()
    assert record["detect_auroc_feature_count"] == pytest.approx(roc_auc_score(is_fake, feature_count(graph)))


def test_a_graph_without_fake_nodes_has_no_figures(small_graph):
    assert detection_metrics(small_graph) == {}
