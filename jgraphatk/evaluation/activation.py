"""The triggers on a split's test non-edges. They depend on neither the victim nor its defence."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from jaxtyping import Bool, Int, PRNGKeyArray

from jgraphatk.attacks.backdoor.interface import Backdoor, usual_batch
from jgraphatk.errors import InputError
from jgraphatk.graph import Injection, LinkSplit, check_injection
from jgraphatk.graph.pairs import is_among
from jgraphatk.keys import stream


class Activation(NamedTuple):
    """Test pairs in equal batches, so that a shared trigger node always has one degree.

    Attributes:
      tested: which of the split's test non-edges are used: those that were never poisoned.
      batches: those pairs in order. The last batch is filled up from the first.
      triggers: one per batch, each for the clean training graph.
    """

    tested: Bool[np.ndarray, "non_edges"]
    batches: Int[np.ndarray, "batches size 2"]
    triggers: list[Injection]

    def arrays(self) -> dict[str, np.ndarray]:
        """All batches end to end. In each, the new nodes' ids start at the number of original nodes."""
        features = sp.vstack([trigger.sparse_features() for trigger in self.triggers], format="csr")
        edges = [trigger.used_edges() for trigger in self.triggers]
        return {
            "test_pairs": self.batches.reshape(-1, 2)[: self.tested.sum()],
            "trigger_pairs": self.batches,
            "trigger_node_counts": np.array([trigger.num_nodes for trigger in self.triggers]),
            "trigger_edge_counts": np.array([len(part) for part in edges]),
            "trigger_edges": np.concatenate(edges),
        } | {
            f"trigger_attr_{part}": np.asarray(getattr(features, part))
            for part in ("data", "indices", "indptr", "shape")
        }


def activate(key: PRNGKeyArray, split: LinkSplit, backdoor: Backdoor, size: int | None = None) -> Activation:
    """Builds and checks a fresh trigger for every test non-edge, `size` pairs at a time.

    Args:
      size: None means as many as were poisoned.
    """
    graph, flipped = split.train_graph, backdoor.poison.planted_pairs()
    tested = ~is_among(split.test_negatives, flipped)
    pairs = split.test_negatives[tested]
    if not len(pairs):
        raise InputError("every test non-edge was poisoned, so none is left to trigger; lower `poison_rate`")
    size = min(size or usual_batch(len(split.train_negatives), len(flipped)), len(pairs))
    grouped = np.resize(pairs, (-(-len(pairs) // size), size, 2))
    triggers = []
    for index, batch in enumerate(grouped):
        triggers.append(backdoor.trigger(stream(key, f"trigger {index}"), graph, batch))
        check_injection(graph, triggers[-1], backdoor.budget(graph, len(batch)))
    return Activation(tested, grouped, triggers)
