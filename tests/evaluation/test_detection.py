import numpy as np
import pytest
from sklearn.metrics import roc_auc_score, roc_curve

from jgraphatk.defenses.detectors import DETECTORS, suspicion
from jgraphatk.evaluation.detection import detection_metrics, injection_visibility
from jgraphatk.graph import Injection, inject, make_graph


def bridges(graph):
    edges = np.stack([np.arange(10), graph.num_nodes + np.arange(10) // 2], 1)
    return Injection((graph.features[:5] + graph.features[100:105]).sign(), edges)


def test_figures_match_scikit_learn(small_graph):
    graph, is_fake = inject(small_graph, bridges(small_graph)), np.arange(205) >= 200
    record, _ = injection_visibility(small_graph, bridges(small_graph))
    false_alarms, recalls, _ = roc_curve(is_fake, suspicion(graph), drop_intermediate=False)
    assert record.keys() >= {f"detect_auroc_{name}" for name in DETECTORS}
    assert record["detect_auroc"] == pytest.approx(roc_auc_score(is_fake, suspicion(graph)))
    assert record["detect_recall"] == recalls[false_alarms <= 0.01].max()
    assert record["detect_auroc_feature_count"] == pytest.approx(roc_auc_score(is_fake, graph.feature_counts))


def test_a_graph_without_fake_nodes_has_no_figures(small_graph):
    assert detection_metrics(small_graph, 200)[0] == {}


def test_the_codes_of_a_graph_without_features_are_not_judged(small_graph):
    graph = make_graph(small_graph.edges)
    record, _ = detection_metrics(inject(graph, bridges(graph)), graph.num_nodes)
    assert record.keys() == {"detect_auroc", "detect_recall", "detect_auroc_degree", "detect_auroc_bridge"}
