"""How well the detectors find the nodes that an attack injected."""

import jax
import numpy as np

from jgraphatk.defenses import reweighted
from jgraphatk.defenses.detectors import combine, standard_scores
from jgraphatk.defenses.ranks import threshold_at
from jgraphatk.evaluation.metrics import roc_auc, share, wasserstein
from jgraphatk.evaluation.observations import measured, observe
from jgraphatk.graph import Graph, GraphArrays, GraphLike, Injection, for_scoring, inject
from jgraphatk.graph.homophily import node_homophily

FALSE_ALARM_RATE = 0.01

Figures = dict[str, float]
Samples = dict[str, np.ndarray]


def detection_metrics(attacked: GraphLike, num_real: int) -> tuple[Figures, np.ndarray]:
    """The default detector's AUROC and recall at 1% false positives, each detector's AUROC, and homophily.

    Only this function knows which nodes are fake. A graph that has none gives no figures.
    """
    homophily = node_homophily(attacked)
    if len(homophily) == num_real:
        return {}, np.asarray(homophily)
    singles = standard_scores(attacked, homophily=homophily)
    real, fake = np.split(np.asarray(combine(singles)), [num_real])
    figures = {
        "detect_auroc": roc_auc(fake, real),
        "detect_recall": share(fake > threshold_at(FALSE_ALARM_RATE, real)),
    }
    for name, scores in singles.items():
        figures[f"detect_auroc_{name}"] = roc_auc(*np.split(np.asarray(scores), [num_real])[::-1])
    return figures, np.asarray(homophily)


def injection_visibility(graph: Graph, injection: Injection) -> tuple[Figures, Samples]:
    """What gives the fake nodes away, and samples for the figures."""
    figures, after = detection_metrics(inject(for_scoring(graph), injection), graph.num_nodes)
    before, fake = graph.homophily, after[graph.num_nodes :]
    record = {
        "homophily_shift": wasserstein(before, after),
        "homophily_real": float(before.mean()),
        "homophily_fake": float(fake.mean()) if len(fake) else float("nan"),
    }
    return record | figures, observe(graph, injection, (before, after))


def backdoor_visibility(graph: Graph, poison: Injection, trigger: Injection) -> tuple[Figures, Samples]:
    """How well the detectors find the poison and one batch of triggers, and samples for the figures.

    Without a poison, that batch stands in for it.
    """
    clean, n = for_scoring(graph), graph.num_nodes
    attacked, shown = inject(clean, trigger), poison if poison.num_nodes else trigger
    figures, after = detection_metrics(attacked, n)
    record = {f"trigger_{name}": value for name, value in figures.items()}
    if poison.num_nodes:
        figures, after = detection_metrics(attacked := inject(clean, poison), n)
    # With its fake nodes cut off, the attacked graph is the clean one, and needs no new compilation.
    before = node_homophily(_cut_off(attacked, n), np.isin(np.arange(attacked.num_nodes), measured(n)))
    return figures | record, observe(graph, shown, (np.asarray(before), after))


@jax.jit
def _cut_off(attacked: GraphArrays, num_real: int) -> GraphArrays:
    rows, columns, _ = attacked.adjacency.entries()
    return reweighted(attacked, (rows < num_real) & (columns < num_real))
