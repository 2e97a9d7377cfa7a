"""A whole task in one file: neighbours vote on a node's class, and the attacker falsifies some labels."""

import dataclasses

from jgraphatk.settings.config import method_setting, setting
from jgraphatk.settings.methods import Method
from jgraphatk.settings.tasks import MAJORITY_CLASS, Ladder, Measure, Task
from jgraphatk.settings.trial import TrialConfig


@dataclasses.dataclass(frozen=True, kw_only=True)
class VoteConfig(TrialConfig):
    task = "vote"

    model: str = method_setting(
        {"vote": Method("", "the neighbours' commonest class")}, "the victim", "model"
    )
    attack: str = method_setting(
        dict.fromkeys(["hubs", "worst"], Method("", "the nodes of highest degree lie")),
        "the attack",
        "attack",
    )
    max_epochs: int = setting(1, "unused", "training")
    patience: int = setting(0, "unused", "training")
    learning_rate: float = setting(0.0, "unused", "training")
    liars: int = setting(20, "nodes whose label is falsified", "budget", low=1)


def vote_trial(graph, config, seed, stages):
    import numpy as np

    from jgraphatk.evaluation import Trial

    rng = np.random.default_rng(seed)

    def accuracy(liars):
        votes = np.eye(graph.num_classes)[graph.labels]
        votes[liars] = np.roll(votes[liars], 1, axis=1)
        return np.mean((graph.adjacency @ votes).argmax(1) == graph.labels)

    record = {
        "accuracy_clean": accuracy([]),
        "accuracy_attacked": accuracy(np.argsort(-graph.degrees)[: config.liars]),
        "accuracy_random": accuracy(rng.permutation(graph.num_nodes)[: config.liars]),
        "accuracy_majority": np.bincount(graph.labels).max() / graph.num_nodes,
    }
    return Trial(record, graph, {}, {})


_CLAIM = "sways the vote", "steadies the vote"
_ACCURACY = Measure("Right votes", -1, "accuracy_attacked", "accuracy_random", "accuracy_clean", claim=_CLAIM)

VOTE = Task(
    VoteConfig,
    Method("vote_task:vote_trial", "falsify labels against a vote"),
    "Swayed votes",
    measures=(_ACCURACY,),
    tables=(_ACCURACY.table("votes"),),
    chance=MAJORITY_CLASS,
    ladder=Ladder("liars", (30, 60), "falsified labels"),
)
