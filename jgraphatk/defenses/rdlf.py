"""RDLF, randomly dropped link fusion: the defence against which IMGIA was tested."""

import jax
from jaxtyping import PRNGKeyArray

from jgraphatk.defenses.defense import Defense
from jgraphatk.defenses.purifier import Purifier, reweighted
from jgraphatk.defenses.ranks import cutoff, edge_draws
from jgraphatk.graph import GraphArrays
from jgraphatk.settings.defenses import DEFENSES, DefenseConfig
from jgraphatk.tracing import check_given

_DEFAULTS = DEFENSES["rdlf"].defaults


class DropRandomEdges(Purifier):
    """Deletes round(rate · e) random edges."""

    rate: float

    @jax.jit
    def purify(self, key: PRNGKeyArray, graph: GraphArrays) -> GraphArrays:
        draws = edge_draws(key, graph)
        return reweighted(graph, draws >= cutoff(graph, draws, self.rate)[0])


def rdlf(
    *, defense_rate: float = _DEFAULTS["defense_rate"], ensemble_size: int = _DEFAULTS["ensemble_size"]
) -> Defense:
    """Trains several models, each on the graph less some random edges, and averages their logits.

    Args:
      defense_rate: the share of the edges that each model loses.
      ensemble_size: the number of models.

    Returns:
      A defence that acts before training and, with new draws, at inference.
    """
    check_given(DefenseConfig, defense_rate=defense_rate, ensemble_size=ensemble_size)
    return Defense(DropRandomEdges(defense_rate), DropRandomEdges(defense_rate), members=ensemble_size)
