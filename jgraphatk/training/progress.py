"""Telling a caller how far a long training is, from inside its compiled loop."""

import contextlib
import threading
from collections.abc import Callable, Iterator

import jax
import numpy as np
from jaxtyping import Array, Int

from jgraphatk.graph import GraphArrays
from jgraphatk.sparse.devices import tile_size

# Smaller graphs train in seconds, and a program that calls back is neither cached on disk nor a CUDA graph.
_LEAST_ENTRIES = 2**21, 2**26

_listeners: dict[int, Callable[[int], None]] = {}


@contextlib.contextmanager
def following(listener: Callable[[int], None]) -> Iterator[None]:
    """Inside, this thread's trainings on large graphs call the listener with each epoch's number."""
    thread = threading.get_native_id()
    outer = _listeners.get(thread)
    _listeners[thread] = listener
    try:
        yield
    finally:
        del _listeners[thread]
        if outer:
            _listeners[thread] = outer


def follower(graph: GraphArrays) -> int | None:
    """The thread that follows a training on this graph, if one does."""
    thread = threading.get_native_id()
    is_large = max(leaf.size for leaf in jax.tree.leaves(graph.adjacency)) >= tile_size(*_LEAST_ENTRIES)
    return thread if is_large and thread in _listeners else None


def report(thread: Int[Array, ""], epoch: Int[Array, ""]) -> None:
    """Calls that thread's listener, under `jit`."""
    jax.debug.callback(_tell, thread, epoch)


def _tell(thread: np.ndarray, epoch: np.ndarray) -> None:
    if listener := _listeners.get(int(thread)):
        listener(int(epoch))
