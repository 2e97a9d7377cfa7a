"""The nodes of a graph, ranked by the default detector, each with a verdict and a reason."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from jgraphatk.defenses.detectors.combined import SIGNS, combine, evidence, standard_scores, suspicion
from jgraphatk.defenses.ranks import threshold_at
from jgraphatk.errors import InputError
from jgraphatk.graph import Graph, GraphLike, hide_nodes
from jgraphatk.graph.pairs import is_among, unique_pairs
from jgraphatk.settings.detect import DetectConfig

if TYPE_CHECKING:
    import pandas as pd

_NOTABLE = 2.0  # Weaker evidence than this is not worth naming.


def rank_suspects(
    graph: GraphLike,
    model: Any = None,
    *,
    false_alarm_rate: float = DetectConfig.false_alarm_rate,
    trusted: Graph | None = None,
) -> pd.DataFrame:
    """A row per node, the most suspect first. A graph without features is judged by its edges alone.

    The table is made on the host, so this does not work under `jit`.

    Args:
      graph: any graph. Only a `Graph` has ids of its own; the others' nodes go by their numbers.
      model: a trained node classifier, with which a node is also judged by how it moves its neighbours.
      false_alarm_rate: the share of the real nodes that may be flagged. Without `trusted`, the threshold is
        set on this graph, so that share of the nodes is flagged even if none is fake.
      trusted: an earlier `Graph` without fake nodes. Its ids and edges are read. The threshold is set on
        it, and only nodes that it lacks are flagged. Those come first.

    Returns:
      The columns `node` (the user's id), `score` (see `suspicion`), `reason` (the strongest sign, and the
      second where that is notable too), `flagged`, `row` (the node's number) and each detector's standard
      score. With `trusted` there are also `new`, `new_edges` and `trusted_score`.
    """
    import pandas as pd  # Every trial imports this package, and only this function needs pandas.

    DetectConfig.check_value("false_alarm_rate", false_alarm_rate)
    scores = {name: np.asarray(z) for name, z in standard_scores(graph, model=model).items()}
    total, signs = np.asarray(combine(scores)), np.stack(evidence(scores))
    reasons = np.array([SIGNS[name].reason for name in scores], object)
    first, second = np.argsort(-signs, axis=0)[:2]
    also = np.where(np.take_along_axis(signs, second[None], 0)[0] >= _NOTABLE, "; " + reasons[second], "")
    reason = np.where(total >= _NOTABLE, reasons[first] + also, "nothing unusual")

    changes, usual = ({}, total) if trusted is None else _since(trusted, graph, model)
    rows, is_new = np.arange(len(total)), changes.get("new", np.ones(len(total), bool))
    flagged = is_new & (total > threshold_at(false_alarm_rate, usual))
    nodes = graph.node_names() if isinstance(graph, Graph) else rows
    columns = {"node": nodes, "score": total, "reason": reason, "flagged": flagged, "row": rows}
    return pd.DataFrame(columns | scores | changes).iloc[np.lexsort((-total, ~is_new))].reset_index(drop=True)


def _since(trusted: Graph, graph: GraphLike, model: Any) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The columns that compare each node with its former self, and the scores of the trusted graph."""
    import pandas as pd

    if not (isinstance(graph, Graph) and isinstance(trusted, Graph)):
        raise InputError("a comparison matches nodes by their ids, so both graphs must be of the type Graph")
    rows = pd.Index(graph.node_names().astype(str)).get_indexer(pd.Index(trusted.node_names().astype(str)))
    if (is_new := ~np.isin(np.arange(graph.num_nodes), rows)).all():
        raise InputError("the `trusted` graph shares no node id with this one; give an earlier state of it")
    # Features are scaled as each file is read, so the former graph takes those of the present one.
    edges = unique_pairs(rows[trusted.edges][(rows[trusted.edges] >= 0).all(1)].astype(np.int32))
    usual = np.asarray(suspicion(hide_nodes(graph.replace(edges=edges), np.flatnonzero(is_new)), model))
    new_edges = np.bincount(graph.edges[~is_among(graph.edges, edges)].ravel(), minlength=graph.num_nodes)
    columns = {"new": is_new, "new_edges": new_edges, "trusted_score": np.where(is_new, np.nan, usual)}
    return columns, usual[~is_new]
