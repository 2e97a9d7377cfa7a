"""How long and how fast to train."""

import dataclasses
import math
from numbers import Integral

from jgraphatk.errors import InputError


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

    def __post_init__(self) -> None:
        for name, least in ("max_epochs", 1), ("patience", 0), ("devices", 1):
            if not isinstance(value := getattr(self, name), Integral) or int(value) < least:
                raise InputError(f"`{name}` must be a whole number from {least} up, not {value!r}")
        if not 0 <= self.learning_rate < math.inf:
            raise InputError(f"`learning_rate` must be finite and not negative, not {self.learning_rate!r}")


LINK_SCHEDULE = Schedule(max_epochs=300, patience=20, learning_rate=0.003)
NODE_SCHEDULE = Schedule(max_epochs=500, patience=50, learning_rate=0.005)
