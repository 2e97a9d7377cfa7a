"""The nodes of a graph, ranked by the default detector, each with a verdict and a reason."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from jgraphatk.defenses.detectors.combined import SIGNS, combine, evidence, standard_scores, suspicion
from jgraphatk.defenses.ranks import threshold_at
from jgraphatk.errors import InputError
from jgraphatk.graph import Graph, GraphLike
from jgraphatk.graph.pairs import is_among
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
      trusted: an earlier `Graph` without fake nodes. The threshold is set on it, and only nodes whose ids
        it lacks are flagged. Those come first.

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
    then, now = (each.num_features * each.has_features for each in (trusted, graph))
    if then != now:
        raise InputError(
            f"the `trusted` graph has {then:,} features and this one {now:,}; give `trusted_features`"
        )
    former = pd.Index(trusted.node_names().astype(str)).get_indexer(pd.Index(graph.node_names().astype(str)))
    if (is_new := former < 0).all():
        raise InputError("the `trusted` graph shares no node id with this one; give an earlier state of it")
    is_old = ~is_new[graph.edges].any(1)
    is_old[is_old] = is_among(former[graph.edges[is_old]], trusted.edges)
    new_edges, usual = (
        np.bincount(graph.edges[~is_old].ravel(), minlength=graph.num_nodes),
        suspicion(trusted, model),
    )
    columns = {
        "new": is_new,
        "new_edges": new_edges,
        "trusted_score": np.where(is_new, np.nan, usual[former]),
    }
    return columns, np.asarray(usual)
