"""Freeing compiled programs, which JAX keeps for as long as their functions live: for ours, for good."""

import contextlib
import dataclasses
import gc
import threading
from pathlib import Path
from typing import Any

import jax

# A model or an attack is a few programs and, on a CPU, 300 to 700 maps. Linux allows 65,530.
MOST_PROGRAMS, MOST_MAPS = 600, 25_000


@dataclasses.dataclass
class _Usage:
    """Programs compiled since the last freeing, how many at the last look, and the maps that it left."""

    programs: int = 0
    looked_at: int = 0
    maps: int = 0


_usage, _lock = _Usage(), threading.Lock()


def free_programs() -> None:
    """Drops JAX's compiled programs if too many have piled up. Call it before a piece of work, in any thread.

    It costs nothing unless something was compiled since the last call. A program that is running is freed
    when it ends, and one that is needed again is compiled again.
    """
    with _lock:
        if _usage.programs == _usage.looked_at:
            return
        if _usage.programs > MOST_PROGRAMS or _count_maps() - _usage.maps > MOST_MAPS:
            jax.clear_caches()
            gc.collect()
            _usage.programs, _usage.maps = 0, _count_maps()
        _usage.looked_at = _usage.programs


def _count_maps() -> int:
    """On a CPU each kernel of a program takes a few memory maps, and Linux kills a process with too many."""
    with contextlib.suppress(OSError):
        return Path("/proc/self/maps").read_bytes().count(b"\n")
    return 0


def _count_program(event: str, duration_secs: float, **kwargs: Any) -> None:
    _usage.programs += event == "/jax/core/compile/backend_compile_duration"


jax.monitoring.register_event_duration_secs_listener(_count_program)
