"""The nodes of a graph, ranked by the default detector, each with a reason."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from jgraphatk.defenses.detectors.combined import DETECTORS, combine, evidence, standard_scores
from jgraphatk.graph import Graph, GraphLike

if TYPE_CHECKING:
    import pandas as pd

_NOTABLE = 2.0  # Weaker evidence than this is not worth naming.


def rank_suspects(graph: GraphLike) -> pd.DataFrame:
    """A row per node, the most suspect first. A graph without features is judged by its edges alone.

    The table is made on the host, so this does not work under `jit`.

    Args:
      graph: any graph. Only a `Graph` has ids of its own; the others' nodes go by their numbers.

    Returns:
      The columns `node` (the user's id), `score` (see `suspicion`) and `reason`: the strongest sign, and the
      second strongest where that is notable too.
    """
    import pandas as pd  # Every trial imports this package, and only this function needs pandas.

    scores = {name: np.asarray(z) for name, z in standard_scores(graph).items()}
    total, signs = np.asarray(combine(scores)), np.stack(evidence(scores))
    order = np.argsort(-total, kind="stable")
    reasons = np.array([DETECTORS[name].reason for name in scores], object)
    first, second = np.argsort(-signs, axis=0)[:2]
    also = np.where(np.take_along_axis(signs, second[None], 0)[0] >= _NOTABLE, "; " + reasons[second], "")
    reason = np.where(total >= _NOTABLE, reasons[first] + also, "nothing unusual")
    nodes = graph.node_names()[order] if isinstance(graph, Graph) else order
    return pd.DataFrame({"node": nodes, "score": total[order], "reason": reason[order]})
