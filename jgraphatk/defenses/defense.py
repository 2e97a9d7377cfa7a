"""What a defence is. Each method is a function from its settings to a `Defense`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jgraphatk.defenses.purifier import Chain, HostPurifier, Purifier
from jgraphatk.errors import SettingError
from jgraphatk.graph import Graph, GraphArrays
from jgraphatk.training import LinkPredictor
from jgraphatk.training.nodes import NodeData, Perturb

LinkScorer = Callable[[LinkPredictor, GraphArrays, Int[Any, "pairs 2"]], Float[Array, "pairs"]]
LabelJudge = Callable[[PRNGKeyArray, GraphArrays, NodeData, int], Int[Array, "train"]]


class Defense(struct.PyTreeNode):
    """A change to the pipeline that knows nothing of the attack, and a pytree. The default changes nothing.

    Attributes:
      training: applied to the training graph: a `Purifier`, or a function (key, `Graph`) -> `Graph`.
      inference: likewise, applied to every graph on which the model is used.
      members: how many models are trained, each on its own draw of the purifiers. Their logits are averaged.
      score_links: a callable pytree with which link predictors score pairs, in place of `score`.
      trust: a callable pytree that judges a classifier's training labels. It is given a key, the graph before
        it was purified, the training data and the number of classes. For each label it returns 1 to learn
        it, 0 to drop it, or −1 to unlearn it.
      perturb: a callable pytree that changes a classifier's graph in each epoch; see `fit_nodes`.
      self_training: whether a teacher first labels the nodes outside the split; see `fit_nodes`.
    """

    training: Any = None
    inference: Any = None
    members: int = struct.field(pytree_node=False, default=1)
    score_links: LinkScorer | None = None
    trust: LabelJudge | None = None
    perturb: Perturb | None = None
    self_training: bool = struct.field(pytree_node=False, default=False)

    def __post_init__(self) -> None:
        if self.members < 1:
            raise SettingError(f"a defence needs at least one member, not {self.members}")
        for name in "training", "inference":
            if callable(purifier := getattr(self, name)) and not isinstance(purifier, Purifier):
                object.__setattr__(self, name, HostPurifier(purifier))

    @property
    def retrains(self) -> bool:
        """Whether its models differ from the undefended one."""
        return self.training is not None or bool(self.fit_options) or self.members > 1

    @property
    def fit_options(self) -> dict[str, Any]:
        """Those of its fields that are keywords of `fit_nodes`, where they are set."""
        options = {"trust": self.trust, "perturb": self.perturb, "self_training": self.self_training or None}
        return {name: option for name, option in options.items() if option is not None}

    @property
    def score(self) -> LinkScorer:
        """How a link predictor behind it scores pairs."""
        return self.score_links or LinkPredictor.score

    def for_attacker(self) -> Defense:
        """The defence as compiled attacks run it: of a purifier on the host, they see the deletions alone."""
        return self._with_host_purifiers(deletions_only=True)

    def for_graph(self, graph: Graph) -> Defense:
        """The defence whose purifiers on the host are shown that graph's ids, class names and notes."""
        return self._with_host_purifiers(source=graph)

    def _with_host_purifiers(self, **changes: Any) -> Defense:
        def on_host(part: Any) -> bool:
            return isinstance(part, HostPurifier)

        return jax.tree.map(
            lambda part: part.replace(**changes) if on_host(part) else part, self, is_leaf=on_host
        )


def chain(*defenses: Defense) -> Defense:
    """Joins defences, as `--defense=prune+screen` does.

    Args:
      *defenses: in the order in which their purifiers act. At most one may change how links are scored,
        and one the graph of each epoch.

    Returns:
      One defence, with as many members as the largest ensemble among them. It trusts a label as little as
      any of them does.
    """
    if strays := [type(part).__name__ for part in defenses if not isinstance(part, Defense)]:
        raise SettingError(f"a chain joins Defenses, as in chain(prune(), screen()), and not a {strays[0]}")

    def single(name: str, action: str) -> Any:
        first, *others = [part for each in defenses if (part := getattr(each, name)) is not None] or [None]
        if others:
            raise SettingError(f"only one defence of a chain can {action}")
        return first

    def joined(name: str) -> Chain | None:
        links = tuple(purifier for defense in defenses if (purifier := getattr(defense, name)) is not None)
        return Chain(links) if links else None

    members = max((defense.members for defense in defenses), default=1)
    judges = [defense.trust for defense in defenses if defense.trust is not None]
    trust = jax.tree_util.Partial(_least_trust, judges) if judges else None
    scorer, perturb = (
        single("score_links", "change how links are scored"),
        single("perturb", "perturb epochs"),
    )
    self_training = any(defense.self_training for defense in defenses)
    return Defense(joined("training"), joined("inference"), members, scorer, trust, perturb, self_training)


def _least_trust(judges: list[LabelJudge], *given: Any) -> Array:
    return jnp.stack([judge(*given) for judge in judges]).min(0)
