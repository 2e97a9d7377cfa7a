"""Telling a caller how far long work is, also from inside the compiled loop of a training."""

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

_listeners: dict[int, Callable[[str], None]] = {}


@contextlib.contextmanager
def following(listener: Callable[[str], None]) -> Iterator[None]:
    """Inside, the listener hears what this thread announces, and the epochs of its large trainings."""
    thread = threading.get_native_id()
    outer = _listeners.get(thread)
    _listeners[thread] = listener
    try:
        yield
    finally:
        del _listeners[thread]
        if outer:
            _listeners[thread] = outer


def announce(step: str) -> None:
    """Tells this thread's listener, if it has one, which step begins."""
    if listener := _listeners.get(threading.get_native_id()):
        listener(step)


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
        listener(f"epoch {epoch}")
