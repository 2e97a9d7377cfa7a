"""The nodes of a graph, ranked by the default detector, each with a reason."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from jgraphatk.defenses.detectors.combined import DETECTORS, combine, evidence, standard_scores
from jgraphatk.graph import Graph

if TYPE_CHECKING:
    import pandas as pd

_NOTABLE = 2.0  # Weaker evidence than this is not worth naming.
_STRUCTURAL = ("degree", "bridge")  # The others would rank the random codes that stand in for features.


def rank_suspects(graph: Graph) -> pd.DataFrame:
    """A row per node, the most suspect first. A graph without features is judged by its edges alone.

    Returns:
      The columns `node` (the user's id), `score` (see `suspicion`) and `reason`: the strongest sign, and the
      second strongest where that is notable too.
    """
    import pandas as pd  # Every trial imports this package, and only this function needs pandas.

    scores = standard_scores(graph, DETECTORS if graph.has_features else _STRUCTURAL)
    total, signs = combine(scores), evidence(scores)
    order = np.argsort(-total, kind="stable")
    reasons = np.array([DETECTORS[name].reason for name in scores], object)
    first, second = np.argsort(-signs, axis=0)[:2]
    also = np.where(np.take_along_axis(signs, second[None], 0)[0] >= _NOTABLE, "; " + reasons[second], "")
    reason = np.where(total >= _NOTABLE, reasons[first] + also, "nothing unusual")
    return pd.DataFrame(
        {"node": np.asarray(graph.node_names())[order], "score": total[order], "reason": reason[order]}
    )
