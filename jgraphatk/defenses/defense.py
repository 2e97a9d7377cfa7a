"""What a defence is. Each method is a function from its settings to a `Defense`."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Bool, Float, Int, PRNGKeyArray

from jgraphatk.errors import SettingError
from jgraphatk.graph import Graph, for_scoring
from jgraphatk.graph.pairs import Pairs
from jgraphatk.keys import host_rng
from jgraphatk.training import LinkPredictor

Purifier = Callable[[PRNGKeyArray, Graph], Graph]  # It keeps every node, under its id.
LinkScorer = Callable[[Sequence[LinkPredictor], Graph, Pairs], Float[np.ndarray, "models pairs"]]


def unchanged(key: PRNGKeyArray, graph: Graph) -> Graph:
    """The purifier that does nothing."""
    return graph


def edge_lots(key: PRNGKeyArray, graph: Graph) -> Int[np.ndarray, "edges"]:
    """A uniform random number per edge that depends only on the key and the edge's ends.

    A clean and an attacked graph therefore draw the same lots for the edges that they share.
    """
    lots = host_rng(key).integers(2**63, size=(graph.num_nodes, 2))
    return lots[graph.edges[:, 0], 0] ^ lots[graph.edges[:, 1], 1]


def keep_edges(graph: Graph, keep: Bool[np.ndarray, "edges"], cure: str) -> Graph:
    """The graph with the marked edges alone. If none is left, the error suggests `cure`."""
    if len(keep) and not keep.any():
        raise SettingError(f"the defence would delete every edge; {cure}")
    return graph.replace(edges=graph.edges[keep])


def plain_scores(
    models: Sequence[LinkPredictor], graph: Graph, pairs: Pairs
) -> Float[np.ndarray, "models pairs"]:
    """Each model's own logits."""
    arrays = for_scoring(graph)
    return np.stack([model.score(arrays, pairs) for model in models])


@dataclasses.dataclass(frozen=True)
class Defense:
    """A change to the pipeline that knows nothing of the attack. The default changes nothing.

    Attributes:
      training: applied to the training graph.
      inference: applied to every graph on which the model is used.
      members: how many models are trained, each on its own draw of the purifiers. Their logits are averaged.
      score_links: how link predictors score pairs.
    """

    training: Purifier = unchanged
    inference: Purifier = unchanged
    members: int = 1
    score_links: LinkScorer = plain_scores

    @property
    def retrains(self) -> bool:
        """Whether its models differ from the undefended one."""
        return self.training is not unchanged or self.members > 1
