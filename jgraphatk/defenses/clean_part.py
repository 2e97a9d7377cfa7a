"""What purifiers know of the matrices that were laid out, which all attacked graphs share."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np
from jaxtyping import Array, Bool

from jgraphatk.sparse import Operator
from jgraphatk.tracing import is_traced

Value = TypeVar("Value")


@jax.jit
def is_binary(features: Operator) -> Bool[Array, ""]:
    """Whether all entries are 0 or 1. Ask it of the clean rows, as an attack's may be relaxed."""
    values = features.entries().values
    return ((values == 0) | (values == 1)).all()


def once(owner: object, work: Callable[[], Value], features: Operator, *settings: Any) -> Value:
    """work(), which its owner keeps while plain calls bring the same features and equal settings."""
    if is_traced():
        return work()
    kept = vars(owner).setdefault("kept", {})
    identity = id(features), *(np.asarray(setting).tobytes() for setting in settings)
    if (found := kept.get(identity)) is None:  # It is read once, as another thread may clear it.
        kept.clear()  # Two results at once would double the memory.
        kept[identity] = found = work(), features  # While they are held, no other object takes their id.
    return found[0]
