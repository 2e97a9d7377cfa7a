"""How long and how fast to train."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Schedule:
    """Settings of the training loop.

    Attributes:
      max_epochs: the most epochs to run.
      patience: stop after this many epochs without a lower validation loss, and restore the best weights.
        0 runs every epoch and keeps the last weights.
      learning_rate: Adam's step size.
      devices: how many devices share the graph.
    """

    max_epochs: int
    patience: int
    learning_rate: float
    devices: int = 1


LINK_SCHEDULE = Schedule(max_epochs=300, patience=20, learning_rate=0.003)
NODE_SCHEDULE = Schedule(max_epochs=500, patience=50, learning_rate=0.005)
